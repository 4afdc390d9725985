/* What each peer did between two readings of .info.json. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum figure {
	FIGURE_READ_RATE, /* bytes a second */
	FIGURE_WRITE_RATE,
	FIGURE_TRANSFER_RATE,
	/* The bound of the percentile's bucket, in seconds. INFINITY for the bucket with none. */
	FIGURE_READ_MEDIAN,
	FIGURE_READ_TAIL,
	FIGURE_WRITE_MEDIAN,
	FIGURE_WRITE_TAIL,
	FIGURE_ERRORS, /* since the peer was added */
	FIGURE_RECONNECTS,
	FIGURE_COUNT,
};

struct peer_rates {
	const char *name, *state, *last_error; /* borrowed from the later reading */
	bool up;
	const char *repair; /* the state of a volume's, or NULL if there is none */
	double to_repair, repair_rate;
	size_t position;
	double figures[FIGURE_COUNT]; /* NAN where there is nothing to tell */
};

/* Returns an array for the caller to free, or NULL if memory is short. `before` may be NULL. */
struct peer_rates *top_rates(const json_t *before, const json_t *now, double seconds,
                             size_t *count);

struct lane_rates {
	const char *name, *domain; /* borrowed likewise */
	double paths, paths_up;
	double read_rate, write_rate, load; /* the last in processors. NAN as above */
};

/* Fills in at most `room`, and returns how many. */
size_t top_lane_rates(const json_t *before, const json_t *now, double seconds,
                      struct lane_rates *lanes, size_t room);
