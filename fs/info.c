/* A description as the lines of .info, and as the same keys in JSON. */
#include "fs/description.h"

#include "fabric/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>

/* No text is longer than an error's. */
#define TEXT_SIZE ESCAPED_SIZE(sizeof(struct error))

void write_lines(FILE *out, const char *prefix, const struct subject *subject)
{
	char text[TEXT_SIZE];

	for (const struct fact *fact = subject->facts; fact->key; fact++) {
		if (fact->type == FACT_ABSENT || fact->type == FACT_LATENCY)
			continue;
		fputs(prefix, out);
		if (subject->name)
			fprintf(out, "%s.", text_escape(text, sizeof(text), subject->name));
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
	for (size_t i = 0; i < description->peer_count; i++)
		write_lines(out, "peer.", &description->peers[i]);
	return 0;
}

/* Both take `whole` and `part`, either of which may be NULL, and give NULL on any failure. */
static json_t *with_member(json_t *whole, const char *key, json_t *part)
{
	if (!json_object_set_new(whole, key, part))
		return whole;
	json_decref(whole);
	return NULL;
}

static json_t *with_element(json_t *whole, json_t *part)
{
	if (!json_array_append_new(whole, part))
		return whole;
	json_decref(whole);
	return NULL;
}

static json_t *encode_latency(const struct histogram *latency)
{
	json_t *buckets = json_array();
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		json_t *bound = i < HISTOGRAM_BUCKETS - 1
		                        ? json_real((double)histogram_bound(i) / SECOND)
		                        : json_null();

		buckets = with_element(buckets,
		                       json_pack("[oI]", bound, (json_int_t)latency->counts[i]));
		count += latency->counts[i];
	}
	return json_pack("{sIsfso}", "count", (json_int_t)count, "sum_seconds",
	                 (double)latency->sum / SECOND, "buckets", buckets);
}

static json_t *encode_fact(const struct fact *fact)
{
	char text[TEXT_SIZE];

	/* An error may quote a path that is not UTF-8, which JSON cannot hold. */
	if (fact->text && text_check(fact->text))
		return json_string(text_escape(text, sizeof(text), fact->text));
	if (fact->text)
		return json_string(fact->text);
	if (fact->type == FACT_LATENCY)
		return encode_latency(fact->latency);
	return fact->type == FACT_FLAG ? json_boolean(fact->number)
	                               : json_integer((json_int_t)fact->number);
}

json_t *encode_subject(const struct subject *subject)
{
	json_t *object = json_pack("{ss*}", "name", subject->name);

	for (const struct fact *fact = subject->facts; fact->key; fact++)
		if (fact->type != FACT_ABSENT)
			object = with_member(object, fact->key, encode_fact(fact));
	return object;
}

int write_info_json(FILE *out, const struct description *description)
{
	json_t *all = encode_subject(&description->mount), *peers = json_array();
	int failed;

	for (size_t i = 0; i < description->peer_count; i++)
		peers = with_element(peers, encode_subject(&description->peers[i]));
	all = with_member(all, "staging", encode_subject(&description->staging));
	all = with_member(all, "peers", peers);
	failed = json_dumpf(all, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
	json_decref(all);
	putc('\n', out);
	return failed ? -ENOMEM : 0;
}
