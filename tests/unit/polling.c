/* When a loop polls, against a made-up clock. */
#include "fabric/base/polling.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define ITERATION MICROSECOND

struct run {
	struct polling polling;
	uint64_t now, polled;
};

/* Iterates from an event on, until the loop sleeps or `limit` has passed. */
static uint64_t poll_after_event(struct run *run, uint64_t limit)
{
	uint64_t time = 0;

	while (time < limit && polling_goes_on(&run->polling, run->now + time, !time))
		time += ITERATION;
	run->polled += time;
	return time;
}

static uint64_t pause_after_event(struct run *run, uint64_t pause)
{
	uint64_t time = poll_after_event(run, pause);

	run->now += pause;
	return time;
}

/* Two events close together, and then none until we have slept for `wake_up`. */
static void wait_for_our_sleep(struct run *run, uint64_t wake_up)
{
	pause_after_event(run, 20 * MICROSECOND);
	run->now += poll_after_event(run, SECOND) + wake_up;
}

static void a_stream_is_polled_for_and_a_lone_event_hardly(void **state UNUSED)
{
	struct run run = { .now = SECOND };

	assert_int_equal(pause_after_event(&run, POLL_TIME / 2), POLL_TIME_ALONE);
	for (unsigned i = 0; i < 100; i++)
		assert_int_equal(pause_after_event(&run, POLL_TIME - ITERATION),
		                 POLL_TIME - ITERATION);
	assert_int_equal(pause_after_event(&run, SECOND), POLL_TIME);
	assert_int_equal(pause_after_event(&run, SECOND), POLL_TIME_ALONE);
}

static void polling_that_keeps_events_away_stops(void **state UNUSED)
{
	struct run run = { .now = SECOND };

	while (run.now < 2 * SECOND)
		wait_for_our_sleep(&run, 100 * MICROSECOND);
	assert_in_range(run.polled, SECOND / 100, SECOND / 10);

	/* And it comes back. */
	while (run.now < 2 * SECOND + 20 * MILLISECOND)
		pause_after_event(&run, 100 * MICROSECOND);
	assert_int_equal(pause_after_event(&run, SECOND), POLL_TIME);
}

static void bursts_and_rare_delays_do_not_stop_it(void **state UNUSED)
{
	struct run run = { .now = SECOND };

	for (unsigned i = 0; i < 100; i++) {
		run.polled = 0;
		wait_for_our_sleep(&run, 2 * POLL_TIME);
		assert_true(run.polled > POLL_TIME);
	}
	for (unsigned i = 0; i < 10; i++) {
		wait_for_our_sleep(&run, 100 * MICROSECOND);
		for (unsigned j = 0; j < 500; j++)
			assert_int_equal(pause_after_event(&run, 20 * ITERATION), 20 * ITERATION);
	}
}

static void a_lost_time_slice_stops_it(void **state UNUSED)
{
	struct run run = { .now = SECOND };

	polling_gave_way(&run.polling, run.now - 100 * MICROSECOND, run.now);
	assert_int_equal(pause_after_event(&run, 4 * MILLISECOND), POLL_TIME_ALONE);
	polling_gave_way(&run.polling, run.now - 4 * MILLISECOND, run.now);
	assert_int_equal(pause_after_event(&run, 30 * MILLISECOND), 0);
	assert_int_equal(pause_after_event(&run, 10 * MILLISECOND), 0);
	assert_int_equal(pause_after_event(&run, SECOND), POLL_TIME_ALONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stream_is_polled_for_and_a_lone_event_hardly),
		cmocka_unit_test(polling_that_keeps_events_away_stops),
		cmocka_unit_test(bursts_and_rare_delays_do_not_stop_it),
		cmocka_unit_test(a_lost_time_slice_stops_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
