/* The ways that a read or write can take, and the counts that `dmafs run --stats` shares. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* What `dmafs run` tells the preload. They are not public. */
#define EAGER_VARIABLE "DMAFS_RUN_EAGER"
#define STATS_VARIABLE "DMAFS_RUN_STATS" /* the path of a struct stats */

/* All but the first two go through FUSE. */
enum route {
	ROUTE_ELSEWHERE, /* the file is not on a mount */
	ROUTE_DIRECT,
	ROUTE_EARLY,
	ROUTE_STARTING,
	ROUTE_READ_AHEAD,
	ROUTE_CACHED,
	ROUTE_PAGED,
	ROUTE_APPEND,
	ROUTE_EXTENDS,
	ROUTE_WATCHED,
	ROUTE_UNUSUAL,
	ROUTE_SMALL_STACK,
	ROUTE_NO_GUESTS,
	ROUTE_NO_LEDGER,
	ROUTE_NO_KEY,
	ROUTE_NO_FABRIC,
	ROUTE_UNREACHABLE,
	ROUTE_FAILED,
	ROUTE_COUNT,
};

struct stats {
	struct route_stats {
		_Atomic uint64_t read, written;
		atomic_flag explained;
		char detail[400]; /* from the first process that had any */
	} routes[ROUTE_COUNT];
};
