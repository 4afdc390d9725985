#include "fabric/base/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int fold(char letter)
{
	return letter == '-' ? '_' : tolower((unsigned char)letter);
}

static bool key_matches(const char *name, const char *key)
{
	while (*name && *name != '*' && fold(*name) == fold(*key)) {
		name++;
		key++;
	}
	return *name == '*' || (!*name && !*key);
}

const struct option_row *options_find(const struct option_group *groups, const char *key,
                                      size_t *offset)
{
	for (const struct option_group *group = groups; group->rows; group++) {
		for (const struct option_row *row = group->rows; row->name; row++) {
			if (key_matches(row->name, key)) {
				*offset = group->offset + row->offset;
				return row;
			}
		}
	}
	return NULL;
}

int option_set(const struct option_row *row, void *field, const char *value, struct error *error)
{
	const char *placeholder = row->type->placeholder;
	int result;

	if (!row->type->parse)
		return 0;
	if (!value && !placeholder)
		value = "yes";
	if (!value || !*value)
		return fail(error, -EINVAL, "%s needs a value: %s=%s", row->name, row->name,
		            placeholder ? placeholder : "yes|no");
	result = row->type->parse(value, field, error);
	return result ? fail(error, result, "%s: %s", row->name, error->text) : 0;
}

int options_init(const struct option_group *groups, void *settings, struct error *error)
{
	int result = 0;

	for (const struct option_group *group = groups; group->rows; group++)
		for (const struct option_row *row = group->rows; row->name && !result; row++)
			if (row->initial)
				result = option_set(row,
				                    (char *)settings + group->offset + row->offset,
				                    row->initial, error);
	return result;
}

void options_free(const struct option_group *groups, void *settings)
{
	for (const struct option_group *group = groups; group->rows; group++) {
		for (const struct option_row *row = group->rows; row->name; row++) {
			void *field = (char *)settings + group->offset + row->offset;

			if (row->type->allocates) {
				free(*(char **)field);
				*(char **)field = NULL;
			}
		}
	}
}

void options_offer(const struct option_group *groups, struct nearest *nearest)
{
	for (const struct option_group *group = groups; group->rows; group++)
		for (const struct option_row *row = group->rows; row->name; row++)
			if (!strchr(row->name, '*'))
				nearest_offer(nearest, row->name);
}

int options_unknown(const struct nearest *nearest, struct error *error)
{
	return fail(error, -EINVAL, "unknown option \"%.80s\"; the nearest known name is %s",
	            nearest->typed, nearest->name);
}

/* Ends the key and the value of the item at *cursor in place, and moves to the next item. */
static int cut_item(char **cursor, char **value, struct error *error)
{
	const char *key = *cursor;
	char *end = *cursor + strcspn(key, "=,");

	*value = NULL;
	if (*end == '=') {
		*end++ = '\0';
		*value = end;
		if (*end != '"') {
			end = strchrnul(end, ',');
		} else {
			end = strchr(++*value, '"');
			if (!end || (end[1] && end[1] != ','))
				return fail(
					error, -EINVAL,
					"%.80s: a value that starts with a quote must end with one",
					key);
			*end++ = '\0';
		}
	}
	*cursor = *end ? end + 1 : end;
	*end = '\0';
	return 0;
}

int options_split(const char *list, option_visitor *visit, void *context, struct error *error)
{
	char *copy = strdup(list), *cursor = copy;
	int result = 0;

	if (!copy)
		return fail(error, -ENOMEM, "out of memory");
	while (!result && *(cursor += strspn(cursor, ", "))) {
		char *key = cursor, *value;

		result = cut_item(&cursor, &value, error);
		if (!result)
			result = visit(context, key, value, error);
	}
	free(copy);
	return result;
}

struct target {
	const struct option_group *groups;
	char *settings;
};

static int set_in_target(void *context, const char *key, const char *value, struct error *error)
{
	const struct target *target = context;
	struct nearest nearest = { .typed = key };
	size_t offset;
	const struct option_row *row = options_find(target->groups, key, &offset);

	if (row)
		return option_set(row, target->settings + offset, value, error);
	options_offer(target->groups, &nearest);
	return options_unknown(&nearest, error);
}

int options_parse(const struct option_group *groups, void *settings, const char *list,
                  struct error *error)
{
	struct target target = { groups, settings };

	return options_split(list, set_in_target, &target, error);
}
