/* A count of a file's versions, from 1, and the clients that wait for it to rise. */
#pragma once

#include "fabric/server/wait.h"

struct generation {
	struct scheduler *scheduler;
	uint64_t value;
	struct wait_queue watchers;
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
