/* A description as the lines of .info, and as the same keys in JSON. */
#include "fs/description.h"

#include "fabric/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>

/* No text is longer than a path. */
#define TEXT_SIZE ESCAPED_SIZE(PATH_MAX)

static bool is_plain(const struct fact *fact)
{
	return fact->type != FACT_ABSENT && fact->type != FACT_LATENCY;
}

void write_lines(FILE *out, const char *prefix, const struct section *section)
{
	char text[TEXT_SIZE];

	for (const struct fact *fact = section->facts; fact->key; fact++) {
		if (!is_plain(fact))
			continue;
		fputs(prefix, out);
		if (section->name)
			fprintf(out, "%s.", text_escape(text, sizeof(text), section->name));
		fprintf(out, "%s: ", fact->key);
		if (fact->text)
			fprintf(out, "%s\n", text_escape(text, sizeof(text), fact->text));
		else if (fact->type == FACT_FLAG)
			fputs(fact->number ? "true\n" : "false\n", out);
		else
			fprintf(out, "%" PRIu64 "\n", fact->number);
	}
}

int write_info(FILE *out, const struct description *description)
{
	write_lines(out, "", &description->mount);
	write_lines(out, "staging.", &description->staging);
	for (size_t i = 0; i < description->lane_count; i++)
		write_lines(out, "lane.", &description->lanes[i]);
	for (size_t i = 0; i < description->peer_count; i++)
		write_lines(out, "peer.", &description->peers[i]);
	return 0;
}

/* A name, or an error that quotes one, may not be UTF-8, which JSON cannot hold. */
static json_t *encode_text(const char *text)
{
	char escaped[TEXT_SIZE];

	return json_string(text_check(text) ? text_escape(escaped, sizeof(escaped), text) : text);
}

static json_t *encode_fact(const struct fact *fact)
{
	if (fact->text)
		return encode_text(fact->text);
	return fact->type == FACT_FLAG ? json_boolean(fact->number)
	                               : json_integer((json_int_t)fact->number);
}

json_t *encode_section(const struct section *section)
{
	json_t *object = section->name ? json_pack("{so}", "name", encode_text(section->name))
	                               : json_object();

	for (const struct fact *fact = section->facts; fact->key; fact++)
		if (is_plain(fact) && json_object_set_new(object, fact->key, encode_fact(fact))) {
			json_decref(object);
			return NULL;
		}
	return object;
}

/* These are only numbers, and so many that a tree of them would hold up the loop. */
static void put_latency(FILE *out, const struct fact *fact)
{
	uint64_t count = 0;

	fprintf(out, ",\"%s\":{\"buckets\":[", fact->key);
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		fprintf(out, "%s[%s,%" PRIu64 "]", i ? "," : "", bound_text(i, "null"),
		        fact->latency->counts[i]);
		count += fact->latency->counts[i];
	}
	fprintf(out, "],\"count\":%" PRIu64 ",\"sum_seconds\":%.9f}", count,
	        (double)fact->latency->sum / SECOND);
}

/* Writes an object's members between `before` and `after`. Returns whether it could. */
static bool put_members(FILE *out, const char *before, const struct section *section,
                        const char *after)
{
	json_t *object = encode_section(section);
	bool written;

	fputs(before, out);
	written = !json_dumpf(object, out, JSON_COMPACT | JSON_EMBED);
	json_decref(object);
	for (const struct fact *fact = section->facts; fact->key; fact++)
		if (fact->type == FACT_LATENCY)
			put_latency(out, fact);
	fputs(after, out);
	return written;
}

int write_info_json(FILE *out, const struct description *description)
{
	bool written = put_members(out, "{", &description->mount, ",") &&
	               put_members(out, "\"staging\":{", &description->staging, "},\"lanes\":[");

	for (size_t i = 0; i < description->lane_count && written; i++)
		written = put_members(out, i ? ",{" : "{", &description->lanes[i], "}");
	fputs("],\"peers\":[", out);
	for (size_t i = 0; i < description->peer_count && written; i++)
		written = put_members(out, i ? ",{" : "{", &description->peers[i], "}");
	fputs("]}\n", out);
	return written ? 0 : -ENOMEM;
}
