#include "fabric/base/polling.h"

#define CROWDED_AFTER (1500 * MICROSECOND)
/* Finding out that polling does harm may take this share of the time, inverted. */
#define CROWDED_FACTOR 10

static void stop_after_losing(struct polling *polling, uint64_t now, uint64_t lost)
{
	polling->crowded_until = now + MIN(lost * CROWDED_FACTOR, SECOND);
}

/* A long job has cost us a whole time slice, where a sleeper would have been woken at once. */
void polling_gave_way(struct polling *polling, uint64_t from, uint64_t to)
{
	if (to - from > CROWDED_AFTER)
		stop_after_losing(polling, from, to - from);
}

/*
 * A busy host may run two virtual processors on one core. The thread that we have woken then gets
 * to run only when we sleep, and no yield tells of it. The sign is that events keep coming just
 * after we have given them up.
 */
static void note_in_way(struct polling *polling, uint64_t now)
{
	if (now < MAX(polling->last_in_way, polling->crowded_until) + CROWDED_FACTOR * POLL_TIME)
		stop_after_losing(polling, now, 2 * POLL_TIME);
	polling->last_in_way = now;
}

bool polling_goes_on(struct polling *polling, uint64_t now, bool active)
{
	if (active) {
		bool alone = now - polling->last_active > POLL_TIME;

		if (now < polling->ran_out + POLL_TIME)
			note_in_way(polling, now);
		polling->ran_out = 0;
		polling->last_active = now;
		polling->until = now + (alone ? POLL_TIME_ALONE : POLL_TIME);
	}
	if (now < polling->crowded_until) {
		polling->until = 0;
	} else if (polling->until && now >= polling->until) {
		polling->ran_out = polling->until - polling->last_active == POLL_TIME ? now : 0;
		polling->until = 0;
	}
	return polling->until;
}
