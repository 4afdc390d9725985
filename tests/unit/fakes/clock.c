#include "tests/unit/fakes/clock.h"

/* Enough for any chain of timers with no delay. */
#define ITERATIONS 16

static uint64_t now = 1000 * SECOND;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
 */
int clock_gettime(clockid_t clock UNUSED, struct timespec *time)
{
	*time = timespec_of(now);
	return 0;
}

void time_passes(struct loop *loop, uint64_t time)
{
	struct poller *poller;

	now += time;
	for (unsigned i = 0; i < ITERATIONS; i++) {
		event_base_loop(loop->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
		LIST_FOREACH(poller, &loop->pollers, link)
			poller->poll(poller);
	}
}
