/*
 * When a loop polls, and when it sleeps. It is told the time, and makes no system call.
 *
 * After activity it polls for a moment, because the next event usually comes sooner than a wake-up
 * would. That does harm while whoever would cause the event needs our processor, so then it stops.
 */
#pragma once

#include "fabric/base/util.h"

#include <stdbool.h>

/* Outlasts the pauses in a stream of 1 MiB requests over tcp. */
#define POLL_TIME (600 * MICROSECOND)
/* After an event that came alone. Many such peers on one host must not all be polling. */
#define POLL_TIME_ALONE (50 * MICROSECOND)

/* Starts zeroed. */
struct polling {
	uint64_t last_active;
	uint64_t until;         /* or 0 */
	uint64_t ran_out;       /* when a whole POLL_TIME last brought nothing, or 0 */
	uint64_t last_in_way;   /* when an event last came only after that */
	uint64_t crowded_until; /* there is no polling before it */
};

/* Whether the iteration that begins `now` polls. `active`: something happened on the one before. */
bool polling_goes_on(struct polling *polling, uint64_t now, bool active);
/* We offered our core to other threads, and were without it between these times. */
void polling_gave_way(struct polling *polling, uint64_t from, uint64_t to);
