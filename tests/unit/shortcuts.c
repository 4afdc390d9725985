/* When a lane may answer a read or a write by itself. The test steps both loops by turns. */
#include "fabric/transport/driver.h"
#include "tests/unit/fakes/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define LENGTH (4 * MIB)
#define WAITING 1

static struct job {
	struct waiter waiter;
	struct errand answer;
	unsigned offers, retractions, answers;
	int status;
	struct handle *handle;
} job;

static void on_done(struct waiter *waiter UNUSED, const struct result *result)
{
	assert_int_equal(job.status, WAITING);
	job.status = result->status;
	job.handle = job.handle ?: result->handle;
}

static void on_answer(struct errand *errand UNUSED)
{
	assert_int_equal(job.status, WAITING);
	assert_int_equal(fake.transfer_count, 0);
	job.answers++;
}

static struct errand *offer(struct waiter *waiter UNUSED, const struct result *result UNUSED)
{
	job.offers++;
	return &job.answer;
}

static void retract(struct waiter *waiter UNUSED)
{
	job.retractions++;
}

static struct waiter *prepare(void)
{
	static const struct shortcut shortcut = { offer, retract };

	job = (struct job){ .waiter = { .done = on_done, .shortcut = &shortcut },
		            .answer.run = on_answer,
		            .status = WAITING,
		            .handle = job.handle };
	return &job.waiter;
}

/* The file is two extents, which meet at 1 MiB. Its owner learns of writes from their tags. */
static void grant(enum operation operation, uint64_t number)
{
	struct wire_extent extents[] = { { MIB, 0, .key.size = 1 },
		                         { 2 * LENGTH - MIB, 2 * MIB, .key.size = 1 } };
	struct wire_layout layout = { true,
		                      number,
		                      LENGTH,
		                      2 * LENGTH,
		                      .writable = true,
		                      .watched = true,
		                      .tag = 9,
		                      .extent_count = 2,
		                      .extents = extents };
	struct request request = fake_take(operation);

	fake_reply(&request, operation == OP_OPEN ? &(struct reply){ .open.layout = layout }
	                                          : &(struct reply){ .map.layout = layout });
}

static void step_lane(void)
{
	time_passes(&fake.lane->loop, 0);
}

static void step_control(void)
{
	time_passes(&fake.loop, 0);
}

static int set_up(void **state)
{
	struct error error;

	fake_set_up_with_lane(state);
	assert_int_equal(staging_init(&fake.staging, 0, 8 * MIB, &fake.loop.log, &error), 0);
	fake.transport->info.carries_tags = true;
	job.handle = NULL;
	peer_open(fake.peer, 77, O_RDWR, prepare());
	grant(OP_OPEN, 1);
	return 0;
}

static void start_write(uint64_t offset, size_t size)
{
	handle_write(job.handle, WRITE_AT, offset, shares_take_slot(fake.context.shares), size,
	             prepare());
	step_lane();
}

static void the_last_transfer_answers_before_the_control_loop_runs(void **state UNUSED)
{
	handle_read(job.handle, MIB - 5, 10, prepare());
	step_lane();
	assert_int_equal(fake.transfer_count, 2);
	fake_complete(1, 0);
	assert_int_equal(job.answers, 0);
	fake_complete(0, 0);
	assert_int_equal(job.answers, 1);
	assert_false(waiter_take_back(&job.waiter));
	step_control();
	assert_int_equal(job.status, 0);
	assert_int_equal(job.retractions, 0);
}

static void a_failed_transfer_is_never_answered(void **state UNUSED)
{
	start_write(MIB - 5, 10);
	fake_complete(0, -EIO);
	fake_complete(0, 0);
	step_control();
	assert_int_equal(job.answers, 0);
	assert_int_equal(job.retractions, 1);
	assert_int_equal(job.status, WAITING);
}

/* Another mount may have written the same bytes since. */
static void an_answered_write_is_not_repeated_on_a_new_connection(void **state UNUSED)
{
	start_write(0, 10);
	fake_complete(0, 0);
	assert_int_equal(job.answers, 1);
	link_fail(fake.peer->link, -EIO, "cut");
	assert_int_equal(job.status, 0);
	fake_reconnect();
	step_control();
	step_lane();
	assert_int_equal(fake.transfer_count, 0);
}

static void an_interrupted_write_is_left_to_the_control_loop(void **state UNUSED)
{
	start_write(0, 10);
	link_fail(fake.peer->link, -EIO, "cut");
	assert_int_equal(job.retractions, 1);
	fake_reconnect();
	grant(OP_MAP, 2);
	step_lane();
	fake_complete(0, 0);
	step_control();
	assert_int_equal(job.answers, 0);
	assert_int_equal(job.status, 0);
}

static void what_is_taken_back_is_not_answered(void **state UNUSED)
{
	start_write(0, 10);
	assert_true(waiter_take_back(&job.waiter));
	assert_int_equal(job.retractions, 1);
	fake_complete(0, 0);
	step_control();
	assert_int_equal(job.answers, 0);
	assert_int_equal(job.status, 0);
}

static void a_write_past_the_length_waits_for_the_peer(void **state UNUSED)
{
	struct request extend;

	start_write(LENGTH - 5, 10);
	fake_complete(0, 0);
	step_control();
	assert_int_equal(job.offers, 0);
	assert_int_equal(job.status, WAITING);
	extend = fake_take(OP_EXTEND);
	fake_reply(&extend, &(struct reply){ 0 });
	assert_int_equal(job.status, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, fake_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_last_transfer_answers_before_the_control_loop_runs),
		TEST(a_failed_transfer_is_never_answered),
		TEST(an_answered_write_is_not_repeated_on_a_new_connection),
		TEST(an_interrupted_write_is_left_to_the_control_loop),
		TEST(what_is_taken_back_is_not_answered),
		TEST(a_write_past_the_length_waits_for_the_peer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
