#include "tools/info/output.h"

#include <inttypes.h>

const char *number_text(char text[NUMBER_SIZE], uint64_t number)
{
	snprintf(text, NUMBER_SIZE, "%" PRIu64, number);
	return text;
}

void output_facts(struct output *output, const struct section *section)
{
	if (output->object)
		*output->short_of_memory |=
			json_object_update_new(output->object, encode_section(section));
	else
		write_lines(stdout, output->prefix, section);
}

static void write_under(const struct output *output, const char *key, const struct section *section)
{
	char prefix[2 * sizeof(output->prefix)];

	snprintf(prefix, sizeof(prefix), "%s%s.", output->prefix, key);
	write_lines(stdout, prefix, section);
}

void output_group(struct output *output, const char *key, const struct section *section)
{
	if (output->object)
		*output->short_of_memory |=
			json_object_set_new(output->object, key, encode_section(section));
	else
		write_under(output, key, section);
}

void output_list(struct output *output, const char *list)
{
	if (output->object)
		*output->short_of_memory |= json_object_set_new(output->object, list, json_array());
}

struct output output_item(struct output *output, const char *list, const char *key,
                          const struct section *section)
{
	struct output item = { .short_of_memory = output->short_of_memory };

	if (!output->object) {
		write_under(output, key, section);
		snprintf(item.prefix, sizeof(item.prefix), "%.80s%s.%.20s.", output->prefix, key,
		         section->name);
		return item;
	}
	item.object = encode_section(section);
	if (json_array_append_new(json_object_get(output->object, list), item.object)) {
		*output->short_of_memory = true;
		item.object = output->object;
	}
	return item;
}
