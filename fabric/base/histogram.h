/* How long things took, in buckets that double. */
#pragma once

#include "fabric/base/util.h"

#define HISTOGRAM_BUCKETS 26

/* Starts out zeroed. Each duration counts in one bucket: the first whose bound holds it. */
struct histogram {
	uint64_t counts[HISTOGRAM_BUCKETS];
	uint64_t sum;
};

/* From 1 µs to nearly 17 s. The last bucket has no bound. */
static inline uint64_t histogram_bound(unsigned bucket)
{
	return MICROSECOND << bucket;
}

static inline void histogram_add(struct histogram *histogram, uint64_t duration)
{
	unsigned bucket = 0;

	while (bucket < HISTOGRAM_BUCKETS - 1 && duration > histogram_bound(bucket))
		bucket++;
	histogram->counts[bucket]++;
	histogram->sum += duration;
}
