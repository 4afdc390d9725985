/* Measuring the library's client on one file, for dmafs bench and dmafs doctor --full. */
#pragma once

#include "tools/common/link.h"

#define SMALL_REQUEST (4 * KIB)
#define IN_FLIGHT_MAX 16
#define LOADS_MAX 8
#define RUN_TIME (400 * MILLISECOND)
#define SAMPLES_MAX ((size_t)1 << 20)

struct measured_file {
	struct dmafs_file *file;
	uint64_t node;
	uint64_t size;   /* of the part to use */
	bool is_own;     /* it is new and has no name, so it may be written */
	char name[256];  /* of one that is not our own */
	const char *why; /* it is not our own */
};

/*
 * Makes a file in the peer's pool or, failing that, opens the largest there is for reading. Gives
 * -ENOENT, with `why` set, if there is none.
 */
int measured_file_open(struct dmafs_peer *peer, const char *peer_name,
                       struct measured_file *measured, struct error *error);

struct bench {
	struct link link;
	struct measured_file measured;
	uint64_t *latencies; /* SAMPLES_MAX of them */
	struct error *error;
};

/* Requests of one size, which go round the file in order. */
struct load {
	bool writes;
	size_t size, in_flight;
};

/*
 * Goes through the file once, so that no run pays for connecting or for first touching its pages.
 * On a slow link it lowers the size to use.
 */
int bench_warm_up(struct bench *bench);
/* Lists the loads that the file and the memory allow, reads first. Returns how many. */
size_t bench_loads(const struct bench *bench, size_t largest, struct load loads[LOADS_MAX]);
/* Runs for RUN_TIME, and fills `*completed` of the latencies. `*rate` is in requests a second. */
int bench_run(struct bench *bench, struct load load, size_t *completed, double *rate);
