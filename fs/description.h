/* What the status files say of a mount: one list of facts, which each file writes its own way. */
#pragma once

#include "fabric/client/client.h"
#include "fs/settings.h"

#include <jansson.h>
#include <stdio.h>

#define FACTS_MAX 32

enum fact_type {
	FACT_ABSENT,
	FACT_TEXT,
	FACT_STATE, /* a peer's: its name in `text`, and its value in `number` */
	FACT_FLAG,
	FACT_GAUGE,
	FACT_COUNTER,
	FACT_TIME, /* a counter of microseconds, whose metric is in seconds */
	FACT_LATENCY,
};

struct fact {
	const char *key;
	enum fact_type type;
	bool label; /* of its section's info metric */
	const char *text;
	uint64_t number;
	const struct histogram *latency;
	/* Both are NULL for what is not a metric. The name follows its section's prefix. */
	const char *metric, *help;
};

struct section {
	const char *name; /* of a peer or a lane, else NULL */

	struct fact facts[FACTS_MAX]; /* up to one with no key; in the same places for every peer */
};

struct description {
	struct section mount, staging;
	size_t lane_count; /* 0 with one card and one lane */
	struct section *lanes;
	struct lane_text {
		char name[8];
		struct lane_status status;
	} lane_texts[RAILS_MAX];
	size_t peer_count;
	struct section peers[];
};

/* It points into the client, so free it before the loop runs. NULL: out of memory. */
struct description *describe_mount(const struct client *client,
                                   const struct mount_settings *settings);
/* The six facts that .info starts with. It points into `transport`. */
struct section describe_transport(const struct transport_info *transport);
/* A bucket's upper bound in seconds, or `endless` for the last. */
const char *bound_text(unsigned bucket, const char *endless);

/* info.c */
void write_lines(FILE *out, const char *prefix, const struct section *section);
/* Without its latencies. NULL: out of memory. */
json_t *encode_section(const struct section *section);
int write_info(FILE *out, const struct description *description);
int write_info_json(FILE *out, const struct description *description);

/* metrics.c */
int write_metrics(FILE *out, const struct description *description);
