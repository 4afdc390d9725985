/* A count of a file's versions, from 1, and the clients that wait for it to rise. */
#pragma once

#include "fabric/server/wait.h"

struct generation {
	struct scheduler *scheduler;
	uint64_t value;
	struct wait_queue watchers;
	uint64_t updates;  /* that the owner has ended */
	uint64_t updating; /* how many it has under way */
};

/* Does nothing unless `value` is higher. */
static inline void generation_raise(struct generation *generation, uint64_t value)
{
	if (value <= generation->value)
		return;
	generation->value = value;
	scheduler_wake_all(generation->scheduler, &generation->watchers);
}

static inline void generation_next(struct generation *generation)
{
	generation_raise(generation, generation->value + 1);
}

/* Updates that overlap count as one. Returns false if none was under way. */
static inline bool generation_end_update(struct generation *generation)
{
	if (!generation->updating)
		return false;
	if (!--generation->updating) {
		generation->updates++;
		generation_next(generation);
	}
	return true;
}
