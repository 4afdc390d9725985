#include "tests/unit/fakes/clock.h"

/* Enough for any chain of timers with no delay. */
#define ITERATIONS 16

static uint64_t now = 1000 * SECOND;

/* With no names, because the C library's declaration has reserved ones. */
int clock_gettime(clockid_t, struct timespec *) __attribute__((alias("read_fake_clock")));

__attribute__((used)) static int read_fake_clock(clockid_t clock UNUSED, struct timespec *time)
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
