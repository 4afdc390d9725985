/* The sharing of staging slots between peers, on a fake clock. */
#include "fabric/client/share.h"
#include "tests/unit/fakes/clock.h"

#include <string.h>

#define SLOTS 7
#define PEERS 4
#define TICKETS 80

struct test_peer {
	struct share *share;
	size_t used, ticket_count;
	bool down;
	unsigned evictions;
	uint64_t last_progress;
	struct ticket tickets[TICKETS];
};

static struct loop loop;
static struct staging staging;
static struct shares *shares;
static struct test_peer peers[PEERS];
static const struct ticket *forbidden;
static unsigned slot_notices;

static bool is_up(const void *peer)
{
	return !((const struct test_peer *)peer)->down;
}

static bool may_start(const struct ticket *ticket)
{
	return ticket != forbidden;
}

static void on_admitted(struct ticket *ticket)
{
	assert_true(!ticket->staged || ticket->data);
}

static uint64_t last_progress(const void *peer)
{
	return ((const struct test_peer *)peer)->last_progress;
}

static void evict(void *context)
{
	struct test_peer *peer = context;

	peer->evictions++;
	peer->down = true;
	share_withdraw(peer->share);
}

static void on_slot_free(void *context UNUSED)
{
	slot_notices++;
}

static int set_up(void **state UNUSED)
{
	static const struct share_events events = { is_up, may_start, on_admitted, last_progress,
		                                    evict };
	struct error error;

	memset(peers, 0, sizeof(peers));
	staging = (struct staging){ 0 };
	forbidden = NULL;
	slot_notices = 0;
	assert_int_equal(loop_init(&loop, (struct log){ 0 }), 0);
	assert_int_equal(staging_init(&staging, 0, (SLOTS + 1) * MIB, &loop.log, &error), 0);
	assert_int_equal(staging.count, SLOTS);
	shares = shares_create(&loop, &staging, on_slot_free, NULL);
	for (size_t i = 0; i < PEERS; i++)
		peers[i].share = share_create(shares, &events, &peers[i], &peers[i].used);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	for (struct test_peer *peer = peers; peer < peers + PEERS; peer++) {
		for (size_t i = 0; i < peer->ticket_count; i++)
			ticket_end(&peer->tickets[i]);
		assert_int_equal(peer->used, 0);
		share_destroy(peer->share);
	}
	assert_int_equal(staging.free_count, staging.count);
	shares_destroy(shares);
	staging_destroy(&staging);
	loop_destroy(&loop);
	return 0;
}

static struct ticket *submit(struct test_peer *peer, struct ticket wanted)
{
	struct ticket *ticket = &peer->tickets[peer->ticket_count++];

	*ticket = wanted;
	ticket_init(ticket, peer->share);
	ticket_enqueue(ticket);
	shares_admit(shares);
	return ticket;
}

static void submit_reads(struct test_peer *peer, unsigned count)
{
	while (count--)
		submit(peer, (struct ticket){ .staged = true, .size = 1 });
}

static struct ticket *submit_write(struct test_peer *peer, char byte)
{
	struct slot *slot = shares_take_slot(shares);

	assert_non_null(slot);
	*slot->payload = byte;
	return submit(peer,
	              (struct ticket){ .write = true, .staged = true, .size = 1, .slot = slot });
}

static void a_peer_takes_no_more_than_it_leaves(void **state UNUSED)
{
	for (size_t i = 0; i < 3; i++)
		submit_reads(&peers[i], 10);
	assert_int_equal(peers[0].used, 3);
	assert_int_equal(peers[1].used, 2);
	assert_int_equal(peers[2].used, 1);
	assert_int_equal(staging.free_count, 1);
}

static void a_ticket_that_may_not_start_is_passed(void **state UNUSED)
{
	forbidden = &peers[0].tickets[0];
	submit_reads(&peers[0], 2);
	assert_int_equal(peers[0].tickets[0].state, TICKET_QUEUED);
	assert_int_equal(peers[0].tickets[1].state, TICKET_ADMITTED);
}

static void small_tickets_pass_large_ones_only_every_other_time(void **state UNUSED)
{
	static const size_t order[] = { 5, 3, 6, 4 };
	struct test_peer *peer = &peers[0];

	for (size_t i = 0; i < 5; i++)
		submit(peer, (struct ticket){ .staged = true, .size = SHARE_SMALL_MAX + 1 });
	submit_reads(peer, 3);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		ticket_suspend(share_admitted(peer->share));
		shares_admit(shares);
		assert_ptr_equal(share_admitted(peer->share)->prev, &peer->tickets[order[i]]);
	}
}

static void a_withdrawn_share_keeps_its_order_and_its_data(void **state UNUSED)
{
	struct test_peer *peer = &peers[0];

	submit_reads(peer, 1);
	submit_write(peer, 'w');
	submit_reads(peer, 3);
	share_withdraw(peer->share);
	assert_int_equal(peer->used, 0);
	assert_int_equal(staging.free_count, SLOTS - 1);
	shares_admit(shares);
	assert_ptr_equal(share_admitted(peer->share), &peer->tickets[0]);
	assert_int_equal(*share_admitted(peer->share)->next->data, 'w');
	assert_int_equal(peer->tickets[3].state, TICKET_QUEUED);
}

static void only_a_stalled_peers_writes_are_spilled(void **state UNUSED)
{
	struct test_peer *peer = &peers[0];
	struct ticket *last = NULL;

	for (char byte = 0; byte < SLOTS; byte++)
		last = submit_write(peer, byte);
	ticket_suspend(last);
	peer->last_progress = clock_now();
	assert_null(shares_take_slot(shares));
	time_passes(&loop, SHARE_STALL_TIME / 2);
	assert_int_equal(staging.free_count, 0);
	time_passes(&loop, SHARE_STALL_TIME);
	assert_int_equal(staging.free_count, SLOTS - peer->used);
	assert_int_equal(slot_notices, 1);

	for (size_t i = 0; i < SLOTS - 1; i++)
		ticket_suspend(&peer->tickets[i]);
	ticket_enqueue(last);
	shares_admit(shares);
	assert_int_equal(*last->data, SLOTS - 1);
}

static void stalled_peers_are_evicted_only_when_another_starves(void **state UNUSED)
{
	for (size_t i = 0; i < 3; i++)
		submit_reads(&peers[i], 10);
	time_passes(&loop, SECOND);
	assert_int_equal(peers[0].evictions, 0);
	submit_reads(&peers[3], 1);
	assert_int_equal(peers[3].used, 0);
	peers[1].last_progress = clock_now() + SHARE_STALL_TIME;
	time_passes(&loop, SHARE_STALL_TIME);
	assert_int_equal(peers[0].evictions, 1);
	assert_int_equal(peers[1].evictions, 0);
	assert_int_equal(peers[3].used, 1);
}

static void without_staging_each_peer_has_its_own_share(void **state UNUSED)
{
	staging_destroy(&staging);
	staging = (struct staging){ 0 };
	for (struct test_peer *peer = peers; peer < peers + PEERS; peer++) {
		for (size_t i = 0; i < TICKETS; i++)
			submit(peer, (struct ticket){ .size = 8 * MIB });
		assert_int_equal(peer->used, SHARE_WITHOUT_STAGING);
		assert_int_equal(peer->tickets[SHARE_WITHOUT_STAGING / 8].state, TICKET_QUEUED);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_peer_takes_no_more_than_it_leaves),
		TEST(a_ticket_that_may_not_start_is_passed),
		TEST(small_tickets_pass_large_ones_only_every_other_time),
		TEST(a_withdrawn_share_keeps_its_order_and_its_data),
		TEST(only_a_stalled_peers_writes_are_spilled),
		TEST(stalled_peers_are_evicted_only_when_another_starves),
		TEST(without_staging_each_peer_has_its_own_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
