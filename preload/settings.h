/* What `dmafs run` has asked for. */
#pragma once

#include "preload/routes.h"

#include <stdbool.h>
#include <sys/types.h>

extern struct settings {
	bool eager;
	struct stats *stats; /* or NULL */
} settings;

static inline void stats_count(enum route route, bool write, ssize_t size)
{
	if (settings.stats && size > 0) {
		struct route_stats *counts = &settings.stats->routes[route];

		atomic_fetch_add(write ? &counts->written : &counts->read, (uint64_t)size);
	}
}

void stats_explain(enum route route, const char *detail);
