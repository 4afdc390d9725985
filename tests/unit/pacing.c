/* Holding the results of large writes back, on a fake clock. */
#include "fabric/client/pacing.h"
#include "tests/unit/fakes/clock.h"

#define WRITERS 3

static struct loop loop;
static struct pacing pacing;
static struct waiter writers[WRITERS];
static unsigned under_way;
static unsigned given; /* the sizes of the results, as decimal digits in their order */

static unsigned count(void *context UNUSED)
{
	return under_way;
}

/* Like a real writer, each sends its next write at once. */
static void on_result(struct waiter *waiter UNUSED, const struct result *result)
{
	given = given * 10 + (unsigned)result->size;
	under_way++;
}

static void finish_all(unsigned others)
{
	under_way = others;
	for (size_t i = 0; i < WRITERS; i++) {
		writers[i] = (struct waiter){ .done = on_result };
		pacing_finish(&pacing, &writers[i], i + 1);
	}
}

static int set_up(void **state UNUSED)
{
	given = 0;
	assert_int_equal(loop_init(&loop, (struct log){ 0 }), 0);
	pacing_init(&pacing, &loop, count, NULL);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	pacing_flush(&pacing);
	loop_destroy(&loop);
	return 0;
}

static void a_few_writers_get_their_results_at_once(void **state UNUSED)
{
	finish_all(0);
	assert_int_equal(given, 123);
}

static void the_oldest_result_goes_when_there_is_room(void **state UNUSED)
{
	static struct waiter later = { .done = on_result };

	finish_all(PACED_WRITES);
	assert_int_equal(given, 0);
	under_way--;
	pacing_finish(&pacing, &later, 4);
	time_passes(&loop, PACING_PATIENCE / 2);
	assert_int_equal(given, 1);
}

static void stalled_writes_hold_no_result_for_long(void **state UNUSED)
{
	finish_all(PACED_WRITES);
	waiter_abandon(&writers[1]);
	time_passes(&loop, PACING_PATIENCE);
	assert_int_equal(given, 13);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_few_writers_get_their_results_at_once),
		TEST(the_oldest_result_goes_when_there_is_room),
		TEST(stalled_writes_hold_no_result_for_long),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
