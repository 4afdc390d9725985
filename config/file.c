/* What the sections and keys of an INI file mean. */
#include "config/ini_reader.h"
#include "config/loader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct file {
	struct loader *loader;
	const char *path;
	const struct section_kind *kind; /* of the open section, or NULL */
	char *name;                      /* of the last named section */
	/* The line that set each field of the loader. By field, so that rw counts as ro again. */
	unsigned set_on[sizeof(struct loader)];
};

static int open_section(void *context, const char *word, const char *name, unsigned line,
                        struct error *error)
{
	struct file *file = context;
	struct nearest nearest = { .typed = word };
	const struct section_kind *kind = section_kinds;

	for (; kind->name && strcasecmp(word, kind->name) != 0; kind++)
		nearest_offer(&nearest, kind->name);
	if (!kind->name)
		return fail(error, -EINVAL,
		            "unknown section \"%.80s\"; the nearest known name is %s", word,
		            nearest.name);
	if (kind->add && !*name)
		return fail(error, -EINVAL, "this section needs a name: [%s NAME]", kind->name);
	if (!kind->add && *name)
		return fail(error, -EINVAL, "this section takes no name: [%s]", kind->name);
	file->kind = kind;
	file->loader->line = line;
	for (size_t i = 0; i < sizeof(struct draft); i++)
		file->set_on[offsetof(struct loader, draft) + i] = 0;
	return option_text.parse(name, &file->name, error);
}

static int close_section(void *context, struct error *error)
{
	struct file *file = context;
	struct loader *loader = file->loader;
	int result;

	if (!file->kind->add)
		return 0;
	result = file->kind->add(loader, file->name, error);
	options_free(file->kind->groups, loader);
	loader->draft = (struct draft){ 0 };
	return result;
}

static int refuse_key(const struct file *file, const char *key, struct error *error)
{
	struct nearest nearest = { .typed = key };
	const struct option_row *row;
	size_t offset;
	const struct section_kind *home = section_of_key(key, &row, &offset);

	if (home)
		return fail(error, -EINVAL, "%.80s belongs in a [%s%s] section", key, home->name,
		            home->add ? " NAME" : "");
	if (file->kind)
		options_offer(file->kind->groups, &nearest);
	for (const struct section_kind *kind = section_kinds; kind->name; kind++)
		options_offer(kind->groups, &nearest);
	options_unknown(&nearest, error);
	if (file->kind && options_find(file->kind->groups, nearest.name, &offset))
		return -EINVAL;
	home = section_of_key(nearest.name, &row, &offset);
	return fail(error, -EINVAL, "%s, in [%s%s]", error->text, home->name,
	            home->add ? " NAME" : "");
}

/* A relative path starts at the file, so that it means the same from every directory. */
static int set_path(const struct file *file, const struct option_row *row, void *field,
                    const char *value, struct error *error)
{
	const char *slash = strrchr(file->path, '/');
	char *joined;
	int result;

	if (*value == '~' || *value == '$')
		return fail(error, -EINVAL, "%s: %c is not expanded here; write the path in full",
		            row->name, *value);
	if (!*value || *value == '/' || !slash)
		return option_set(row, field, value, error);
	if (asprintf(&joined, "%.*s/%s", (int)(slash - file->path), file->path, value) < 0)
		return fail(error, -ENOMEM, "out of memory");
	result = option_set(row, field, joined, error);
	free(joined);
	return result;
}

static int set_key(void *context, const char *key, const char *value, unsigned line,
                   struct error *error)
{
	struct file *file = context;
	size_t offset;
	const struct option_row *row =
		file->kind ? options_find(file->kind->groups, key, &offset) : NULL;
	void *field;

	if (!row)
		return refuse_key(file, key, error);
	if (!row->type->parse)
		return 0;
	if (file->set_on[offset])
		return fail(error, -EINVAL, "%s is already set by line %u; remove one of the two",
		            row->name, file->set_on[offset]);
	file->set_on[offset] = line;
	field = (char *)file->loader + offset;
	if (row->type == &option_path)
		return set_path(file, row, field, value, error);
	return option_set(row, field, value, error);
}

int file_load(struct loader *loader, const char *path, struct error *error)
{
	static const struct ini_visitor visitor = { open_section, set_key, close_section };
	struct file file = { .loader = loader, .path = path };
	int result = ini_read(path, &visitor, &file, error);

	loader->line = 0;
	free(file.name);
	return result;
}
