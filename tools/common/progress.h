/* The progress of a copy. */
#pragma once

#include "fabric/base/util.h"

#include <stdbool.h>

#define SIZE_UNKNOWN UINT64_MAX

/* A bar on standard error. It appears only on a terminal, and only if the copy takes a while. */
struct progress {
	uint64_t total; /* or SIZE_UNKNOWN */
	uint64_t started, drawn_at;
	bool wanted, drawn;
};

#define PROGRESS_PERIOD_MS 200

/* Without `wanted`, it never appears. */
void progress_start(struct progress *progress, uint64_t total, bool wanted);
void progress_update(struct progress *progress, uint64_t done);
/* Leaves the last state on a line of its own. */
void progress_finish(struct progress *progress, uint64_t done);
