/* The states of a read or a write, on a fake link, driver and clock. */
#include "tests/unit/fakes/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define NODE 77
#define CAPACITY (20 * MIB)
#define BOUNCE_AT CAPACITY
#define WAITING 1

struct job {
	struct waiter waiter;
	struct io_vector vector;
	struct result result; /* its status is WAITING until it is done */
};

static char local[CAPACITY];
static struct area local_area = { .memory = local, .size = sizeof(local) };
static struct handle *handle;
static bool bounced;

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct job *job = CONTAINER_OF(waiter, struct job, waiter);

	assert_int_equal(job->result.status, WAITING);
	job->result = *result;
}

static struct waiter *prepare(struct job *job)
{
	*job = (struct job){ .waiter.done = on_done, .result.status = WAITING };
	return &job->waiter;
}

/* Answers the oldest request, an `open` or a `map`, with the whole file. */
static struct request grant(enum operation operation, uint64_t number, uint64_t length,
                            uint64_t capacity)
{
	struct wire_extent extent = { bounced ? BOUNCE_SIZE : capacity, bounced ? BOUNCE_AT : 0,
		                      .key.size = 1 };
	struct wire_layout layout = { true,
		                      number,
		                      length,
		                      capacity,
		                      .writable = true,
		                      .bounced = bounced,
		                      .extent_count = 1,
		                      .extents = &extent };
	struct request request = fake_take(operation);

	fake_reply(&request, operation == OP_OPEN ? &(struct reply){ .open.layout = layout }
	                                          : &(struct reply){ .map.layout = layout });
	return request;
}

static struct request answer(enum operation operation, int status)
{
	struct request request = fake_take(operation);

	fake_reply(&request, &(struct reply){ .status = status });
	return request;
}

static void open_file(uint64_t length, uint64_t capacity, bool through_bounce)
{
	struct job job;

	bounced = through_bounce;
	memset(local, 'w', sizeof(local));
	peer_open(fake.peer, NODE, O_RDWR, prepare(&job));
	grant(OP_OPEN, 1, length, capacity);
	handle = job.result.handle;
}

static void start(struct job *job, bool write, uint64_t offset, size_t size)
{
	prepare(job);
	job->vector = (struct io_vector){ &local_area, local + offset, size };
	handle_transfer(handle, &(struct direct){ write, offset, &job->vector, .size = size },
	                &job->waiter);
}

static void complete_all(void)
{
	while (fake.transfer_count)
		fake_complete(fake.transfer_count - 1, 0);
}

static void assert_gave(const struct job *job, size_t size)
{
	assert_int_equal(job->result.status, 0);
	assert_int_equal(job->result.size, size);
}

static void inside_the_length_nothing_is_asked(void **state UNUSED)
{
	struct job read;

	open_file(4 * MIB, CAPACITY, false);
	memset(fake.memory, 'r', 4 * MIB);
	start(&read, false, 5, 3 * MIB);
	assert_int_equal(fake.transfer_count, 3);
	complete_all();
	assert_gave(&read, 3 * MIB);
	assert_int_equal(fake.request_count, 0);
	assert_memory_equal(local + 4, "wr", 2);
	assert_memory_equal(local + 3 * MIB + 4, "rw", 2);
}

static void a_read_past_the_length_asks_and_is_short(void **state UNUSED)
{
	struct job read;

	open_file(100, CAPACITY, false);
	start(&read, false, 50, 1000);
	assert_int_equal(fake.transfer_count, 0);
	grant(OP_MAP, 1, 300, CAPACITY);
	complete_all();
	assert_gave(&read, 250);
}

static void the_length_rises_only_when_a_whole_chunk_has_landed(void **state UNUSED)
{
	struct job write;

	open_file(0, CAPACITY, false);
	start(&write, true, 0, IO_CHUNK_MAX + 10);
	while (fake.transfer_count > 1)
		fake_complete(1, 0);
	assert_int_equal(fake.request_count, 0);
	fake_complete(0, 0);
	assert_int_equal(answer(OP_EXTEND, 0).extend.length, IO_CHUNK_MAX);
	complete_all();
	assert_int_equal(write.result.status, WAITING);
	assert_int_equal(answer(OP_EXTEND, 0).extend.length, IO_CHUNK_MAX + 10);
	assert_gave(&write, IO_CHUNK_MAX + 10);
	assert_memory_equal(fake.memory, local, IO_CHUNK_MAX + 10);
}

static void writes_raise_the_length_in_order(void **state UNUSED)
{
	struct job first, second;

	open_file(0, CAPACITY, false);
	start(&first, true, 0, 100);
	start(&second, true, 100, 100);
	fake_complete(1, 0);
	assert_int_equal(fake.request_count, 0);
	fake_complete(0, 0);
	assert_int_equal(answer(OP_EXTEND, 0).extend.length, 100);
	assert_int_equal(answer(OP_EXTEND, 0).extend.length, 200);
	assert_gave(&second, 100);
}

/* Had it started, it could neither raise the length nor answer a recall. */
static void a_write_does_not_start_while_an_earlier_one_is_mapping(void **state UNUSED)
{
	struct job first, second;

	open_file(0, 4096, false);
	start(&first, true, 100, 8000);
	start(&second, true, 0, 100);
	assert_int_equal(fake.transfer_count, 0);
	grant(OP_MAP, 1, 0, CAPACITY);
	assert_int_equal(fake.transfer_count, 2);
	complete_all();
	answer(OP_EXTEND, 0);
	answer(OP_EXTEND, 0);
}

static void a_full_pool_gives_a_short_write_and_then_enospc(void **state UNUSED)
{
	struct job write;

	open_file(0, 4096, false);
	start(&write, true, 0, 5000);
	grant(OP_MAP, 1, 0, 4096);
	complete_all();
	assert_int_equal(answer(OP_EXTEND, 0).extend.length, 4096);
	assert_gave(&write, 4096);
	start(&write, true, 4096, 904);
	grant(OP_MAP, 1, 4096, 4096);
	assert_int_equal(write.result.status, -ENOSPC);
}

static void a_recall_is_answered_after_the_extend_and_holds_new_io_back(void **state UNUSED)
{
	struct job write, read;

	open_file(10, CAPACITY, false);
	start(&write, true, 10, 10);
	fake_recall(NODE, 1);
	assert_int_equal(fake.request_count, 0);
	start(&read, false, 0, 5);
	assert_int_equal(fake.transfer_count, 1);
	fake_take(OP_MAP);
	complete_all();
	answer(OP_EXTEND, 0);
	assert_int_equal(fake_take(OP_RECALLED).recalled.grant, 1);
	assert_gave(&write, 10);
	peer_leave(fake.peer, -ESHUTDOWN);
	assert_int_equal(read.result.status, -ESHUTDOWN);
}

static void a_refused_extend_repeats_the_transfer(void **state UNUSED)
{
	struct job write;

	open_file(0, CAPACITY, false);
	start(&write, true, 0, 10);
	complete_all();
	fake_recall(NODE, 1);
	answer(OP_EXTEND, -EAGAIN);
	fake_take(OP_RECALLED);
	grant(OP_MAP, 2, 0, CAPACITY);
	assert_int_equal(fake.transfer_count, 1);
	complete_all();
	assert_int_equal(answer(OP_EXTEND, 0).extend.grant, 2);
	assert_gave(&write, 10);
}

static void a_failed_write_is_scrubbed_and_tried_again_but_not_for_ever(void **state UNUSED)
{
	struct job write;
	uint64_t tries = 0;

	open_file(0, CAPACITY, false);
	start(&write, true, 0, 10);
	for (;;) {
		fake_complete(0, -EIO);
		assert_int_equal(fake_take(OP_SCRUB).scrub.grant, ++tries);
		if (write.result.status != WAITING || tries > 10)
			break;
		fake_reconnect();
		grant(OP_MAP, tries + 1, 0, CAPACITY);
	}
	assert_int_equal(write.result.status, -EIO);
	assert_int_equal(tries, 4);
}

static void a_refused_post_is_made_again(void **state UNUSED)
{
	struct job read;

	open_file(100, CAPACITY, false);
	fake.post_status = -EAGAIN;
	start(&read, false, 0, 10);
	time_passes(&fake.loop, 5 * MILLISECOND);
	fake.post_status = 0;
	time_passes(&fake.loop, 5 * MILLISECOND);
	complete_all();
	assert_gave(&read, 10);
}

static void the_deadline_is_for_each_chunk(void **state UNUSED)
{
	struct job read;

	open_file(CAPACITY, CAPACITY, false);
	start(&read, false, 0, CAPACITY);
	time_passes(&fake.loop, FAKE_TIMEOUT - SECOND);
	for (unsigned i = 0; i < IO_CHUNK_MAX / MIB; i++)
		fake_complete(0, 0);
	time_passes(&fake.loop, FAKE_TIMEOUT - SECOND);
	assert_int_equal(read.result.status, WAITING);
	time_passes(&fake.loop, SECOND);
	assert_int_equal(read.result.status, -ETIMEDOUT);
	assert_int_equal(peer_status(fake.peer)->state, PEER_DOWN);
	assert_int_equal(fake.transfer_count, 0);
}

static struct slot *take_slot(void)
{
	struct error error;

	if (!fake.staging.count)
		assert_int_equal(staging_init(&fake.staging, 0, 8 * MIB, &fake.loop.log, &error),
		                 0);
	return shares_take_slot(fake.context.shares);
}

static void nothing_overtakes_an_abandoned_write(void **state UNUSED)
{
	struct job killed, later, lock;

	open_file(100, CAPACITY, false);
	handle_write(handle, WRITE_AT, 0, take_slot(), 10, prepare(&killed));
	waiter_abandon(&killed.waiter);
	handle_write(handle, WRITE_AT, 0, take_slot(), 10, prepare(&later));
	handle_lock(handle, &(struct lock_range){ .type = LOCK_TYPE_SHARED }, false,
	            prepare(&lock));
	assert_int_equal(fake.transfer_count, 1);
	assert_int_equal(fake.request_count, 0);
	complete_all();
	assert_gave(&later, 10);
	assert_int_equal(killed.result.status, WAITING);
	answer(OP_LOCK, 0);
}

static void an_append_lands_where_the_peer_says(void **state UNUSED)
{
	struct job append;

	open_file(0, CAPACITY, false);
	handle_write(handle, WRITE_APPEND, 3, take_slot(), 10, prepare(&append));
	assert_true(grant(OP_MAP, 1, 500, CAPACITY).map.append);
	assert_int_equal(fake.transfers[0]->remote.address, 500);
	complete_all();
	assert_true(answer(OP_EXTEND, 0).extend.append);
	assert_gave(&append, 10);
	assert_int_equal(fake.request_count, 0);
}

static void one_io_at_a_time_has_the_bounce_buffer(void **state UNUSED)
{
	struct job write, read;

	open_file(4 * MIB, CAPACITY, true);
	start(&write, true, 7, 10);
	start(&read, false, 2 * MIB, BOUNCE_SIZE + 1);
	assert_int_equal(fake.transfer_count, 1);
	assert_int_equal(fake.transfers[0]->remote.address, BOUNCE_AT);
	complete_all();
	assert_int_equal(fake.request_count, 1);
	assert_true(answer(OP_COPY, 0).copy.write);
	assert_gave(&write, 10);

	fake_take(OP_SET);
	assert_int_equal(fake.transfer_count, 0);
	assert_int_equal(answer(OP_COPY, 0).copy.size, BOUNCE_SIZE);
	complete_all();
	assert_int_equal(answer(OP_COPY, 0).copy.offset, 2 * MIB + BOUNCE_SIZE);
	complete_all();
	assert_gave(&read, BOUNCE_SIZE + 1);
}

/* The bounce buffer that it filled has ended with its connection. */
static void a_long_io_shares_the_bounce_buffer(void **state UNUSED)
{
	struct job large, small;

	open_file(CAPACITY, CAPACITY, true);
	start(&large, false, 0, 3 * MIB);
	start(&small, false, 18 * MIB, 10);
	for (size_t i = 0; i < 4; i++) {
		static const uint64_t order[] = { 0, 18 * MIB, MIB, 2 * MIB };

		assert_int_equal(answer(OP_COPY, 0).copy.offset, order[i]);
		complete_all();
	}
	assert_gave(&small, 10);
	assert_gave(&large, 3 * MIB);
}

static void an_append_takes_the_lock_again_on_a_new_connection(void **state UNUSED)
{
	struct job append;

	open_file(0, CAPACITY, false);
	handle_write(handle, WRITE_APPEND, 3, take_slot(), 10, prepare(&append));
	grant(OP_MAP, 1, 500, CAPACITY);
	link_fail(fake.peer->link, -EIO, "cut");
	fake_reconnect();
	fake_take(OP_SCRUB);
	assert_true(grant(OP_MAP, 1, 900, CAPACITY).map.append);
	assert_int_equal(fake.transfers[0]->remote.address, 900);
	complete_all();
	answer(OP_EXTEND, 0);
	assert_gave(&append, 10);
}

static void a_copy_from_an_earlier_connection_is_made_again(void **state UNUSED)
{
	struct job read;

	open_file(100, CAPACITY, true);
	start(&read, false, 0, 10);
	link_fail(fake.peer->link, -EIO, "cut");
	fake_reconnect();
	answer(OP_COPY, 0);
	assert_int_equal(fake.transfer_count, 0);
	grant(OP_MAP, 2, 100, CAPACITY);
	assert_int_equal(answer(OP_COPY, 0).copy.grant, 2);
	complete_all();
	assert_gave(&read, 10);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, fake_set_up, fake_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(inside_the_length_nothing_is_asked),
		TEST(a_read_past_the_length_asks_and_is_short),
		TEST(the_length_rises_only_when_a_whole_chunk_has_landed),
		TEST(writes_raise_the_length_in_order),
		TEST(a_write_does_not_start_while_an_earlier_one_is_mapping),
		TEST(a_full_pool_gives_a_short_write_and_then_enospc),
		TEST(a_recall_is_answered_after_the_extend_and_holds_new_io_back),
		TEST(a_refused_extend_repeats_the_transfer),
		TEST(a_failed_write_is_scrubbed_and_tried_again_but_not_for_ever),
		TEST(a_refused_post_is_made_again),
		TEST(the_deadline_is_for_each_chunk),
		TEST(nothing_overtakes_an_abandoned_write),
		TEST(an_append_lands_where_the_peer_says),
		TEST(one_io_at_a_time_has_the_bounce_buffer),
		TEST(a_long_io_shares_the_bounce_buffer),
		TEST(an_append_takes_the_lock_again_on_a_new_connection),
		TEST(a_copy_from_an_earlier_connection_is_made_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
