/* A description in Prometheus's text format, which wants each metric's samples side by side. */
#include "fs/description.h"

#include <inttypes.h>
#include <string.h>

struct metric {
	FILE *out;
	const char *subject, *name;
};

static void put_heading(const struct metric *metric, const char *type, const char *help)
{
	fprintf(metric->out, "# HELP dmafs_%s_%s %s\n# TYPE dmafs_%s_%s %s\n", metric->subject,
	        metric->name, help, metric->subject, metric->name, type);
}

/* The format has these three escapes, and takes every other character as it is. */
static void put_label(FILE *out, size_t *count, const char *name, const char *value)
{
	fprintf(out, "%c%s=\"", (*count)++ ? ',' : '{', name);
	for (const char *at = value; *at; at++) {
		if (strchr("\\\"\n", *at))
			putc('\\', out);
		putc(*at == '\n' ? 'n' : *at, out);
	}
	putc('"', out);
}

/* Returns how many labels it has begun with. */
static size_t start_sample(const struct metric *metric, const char *suffix,
                           const struct section *section)
{
	size_t labels = 0;

	fprintf(metric->out, "dmafs_%s_%s%s", metric->subject, metric->name, suffix);
	if (section->name)
		put_label(metric->out, &labels, metric->subject, section->name);
	return labels;
}

static void end_sample(const struct metric *metric, size_t labels, uint64_t value)
{
	fprintf(metric->out, "%s %" PRIu64 "\n", labels ? "}" : "", value);
}

static void put_states(const struct metric *metric, const struct section *peer, uint64_t present)
{
	for (enum peer_state state = PEER_CONNECTING; state <= PEER_DOWN; state++) {
		size_t labels = start_sample(metric, "", peer);

		put_label(metric->out, &labels, "state", peer_state_name(state));
		end_sample(metric, labels, state == present);
	}
}

static void put_latency(const struct metric *metric, const struct section *peer,
                        const struct histogram *latency)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		size_t labels = start_sample(metric, "_bucket", peer);

		put_label(metric->out, &labels, "le", bound_text(i, "+Inf"));
		count += latency->counts[i];
		end_sample(metric, labels, count);
	}
	start_sample(metric, "_sum", peer);
	fprintf(metric->out, "} %.9f\n", (double)latency->sum / SECOND);
	end_sample(metric, start_sample(metric, "_count", peer), count);
}

static void put_seconds(const struct metric *metric, const struct section *section,
                        uint64_t microseconds)
{
	size_t labels = start_sample(metric, "", section);

	fprintf(metric->out, "%s %.6f\n", labels ? "}" : "", (double)microseconds / 1e6);
}

static const char *type_of(const struct fact *fact)
{
	if (fact->type == FACT_LATENCY)
		return "histogram";
	return strstr(fact->metric, "_total") ? "counter" : "gauge";
}

static void put_metrics(FILE *out, const char *subject, const struct section *sections,
                        size_t count)
{
	for (size_t place = 0; count && sections->facts[place].key; place++) {
		const struct fact *first = &sections->facts[place];
		const struct metric metric = { out, subject, first->metric };

		if (!first->metric)
			continue;
		put_heading(&metric, type_of(first), first->help);
		for (const struct section *at = sections; at < sections + count; at++) {
			const struct fact *fact = &at->facts[place];

			if (fact->type == FACT_STATE)
				put_states(&metric, at, fact->number);
			else if (fact->type == FACT_LATENCY)
				put_latency(&metric, at, fact->latency);
			else if (fact->type == FACT_TIME)
				put_seconds(&metric, at, fact->number);
			else if (fact->type != FACT_ABSENT)
				end_sample(&metric, start_sample(&metric, "", at), fact->number);
		}
	}
}

static void put_info(FILE *out, const char *subject, const struct section *sections, size_t count)
{
	const struct metric metric = { out, subject, "info" };

	put_heading(&metric, "gauge", "Always 1. The labels are what it says.");
	for (const struct section *at = sections; at < sections + count; at++) {
		size_t labels = start_sample(&metric, "", at);

		for (const struct fact *fact = at->facts; fact->key; fact++)
			if (fact->label && fact->type == FACT_TEXT)
				put_label(out, &labels, fact->key, fact->text);
		end_sample(&metric, labels, 1);
	}
}

int write_metrics(FILE *out, const struct description *description)
{
	put_info(out, "mount", &description->mount, 1);
	put_metrics(out, "staging", &description->staging, 1);
	if (description->lane_count)
		put_info(out, "lane", description->lanes, description->lane_count);
	put_metrics(out, "lane", description->lanes, description->lane_count);
	put_info(out, "peer", description->peers, description->peer_count);
	put_metrics(out, "peer", description->peers, description->peer_count);
	return 0;
}
