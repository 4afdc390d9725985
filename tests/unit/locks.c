/* The peer's locks, against a model that knows each byte's, and the client's record of their
 * owners. */
#include "fabric/server/locks.h"
#include "fabric/client/lock_owners.h"
#include "tests/unit/fakes/clock.h"

#include <errno.h>
#include <stdlib.h>

#define NODE 5
#define BYTES 24
#define OWNERS 4 /* two for each client */

struct test_waiter {
	struct wait_entry entry;
	struct lock_waiter waiter;
	bool woken;
};

static struct loop loop;
static struct scheduler *scheduler;
static struct locks *locks;
static struct lock_client *clients[2];

static int set_up(void **state UNUSED)
{
	assert_int_equal(loop_init(&loop, (struct log){ 0 }), 0);
	scheduler = scheduler_create(&loop);
	locks = locks_create(scheduler);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = lock_client_create(locks);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
		lock_release_all(clients[i], NODE);
		lock_client_destroy(clients[i]);
	}
	locks_destroy(locks);
	scheduler_destroy(scheduler);
	loop_destroy(&loop);
	return 0;
}

static struct lock_range bytes(enum lock_type type, uint64_t first, uint64_t last)
{
	return (struct lock_range){ .type = type, .first = first, .last = last, .pid = 9 };
}

static int set(size_t client, struct lock_range range)
{
	return lock_set(clients[client], NODE, &range);
}

static bool model_conflicts(enum lock_type model[OWNERS][BYTES], unsigned owner,
                            const struct lock_range *range)
{
	for (unsigned other = 0; other < OWNERS && range->type; other++)
		for (uint64_t at = range->first; at <= range->last && other != owner; at++)
			if (model[other][at] &&
			    MAX(model[other][at], range->type) == LOCK_TYPE_EXCLUSIVE)
				return true;
	return false;
}

static void random_ranges_match_the_model(void **state UNUSED)
{
	enum lock_type model[OWNERS][BYTES] = { 0 };
	unsigned seed = 1, refused = 0;

	for (unsigned round = 0; round < 50000; round++) {
		unsigned owner = rand_r(&seed) % OWNERS, first = rand_r(&seed) % BYTES;
		struct lock_range range =
			bytes(rand_r(&seed) % 3, first, first + rand_r(&seed) % (BYTES - first));
		bool conflicts = model_conflicts(model, owner, &range), held = false;
		struct lock_client *client = clients[owner / 2];

		range.owner = owner % 2;
		assert_int_equal(lock_test(client, NODE, &range).type != LOCK_TYPE_NONE, conflicts);
		assert_int_equal(lock_set(client, NODE, &range), conflicts ? -EAGAIN : 0);
		for (uint64_t at = 0; at < BYTES; at++) {
			if (!conflicts && at >= range.first && at <= range.last)
				model[owner][at] = range.type;
			held |= model[owner][at];
		}
		assert_int_equal(lock_is_held(client, NODE, &range), held);
		refused += conflicts;
	}
	assert_in_range(refused, 5000, 45000);
}

static void a_flock_is_apart_and_its_conversion_gives_it_up(void **state UNUSED)
{
	struct lock_range whole = { LOCK_TYPE_SHARED, true, 0, OFFSET_MAX, .owner = 0 };

	assert_int_equal(set(0, bytes(LOCK_TYPE_EXCLUSIVE, 0, 10)), 0);
	assert_int_equal(set(0, whole), 0);
	assert_int_equal(set(1, whole), 0);
	whole.type = LOCK_TYPE_EXCLUSIVE;
	assert_int_equal(set(0, whole), -EAGAIN);
	assert_int_equal(set(1, whole), 0);
}

static void a_process_id_is_told_only_to_its_own_client(void **state UNUSED)
{
	struct lock_range other_owner = bytes(LOCK_TYPE_SHARED, 0, 0);

	other_owner.owner = 1;
	assert_int_equal(set(0, bytes(LOCK_TYPE_EXCLUSIVE, 0, 10)), 0);
	assert_int_equal(lock_test(clients[0], NODE, &other_owner).pid, 9);
	assert_int_equal(lock_test(clients[1], NODE, &other_owner).pid, 0);
}

static void on_woken(struct wait_entry *entry)
{
	struct test_waiter *waiter = CONTAINER_OF(entry, struct test_waiter, entry);

	waiter->woken = true;
	lock_wait_end(&waiter->waiter);
}

static int wait_for(size_t client, uint64_t byte, struct test_waiter *waiter)
{
	struct lock_range range = bytes(LOCK_TYPE_EXCLUSIVE, byte, byte);

	*waiter = (struct test_waiter){ .entry.resume = on_woken };
	assert_int_equal(set(client, range), -EAGAIN);
	return lock_wait(clients[client], NODE, &range, &waiter->waiter, &waiter->entry);
}

static void a_cycle_is_refused_and_a_release_wakes(void **state UNUSED)
{
	struct test_waiter first, second;

	assert_int_equal(set(0, bytes(LOCK_TYPE_EXCLUSIVE, 0, 0)), 0);
	assert_int_equal(set(1, bytes(LOCK_TYPE_EXCLUSIVE, 1, 1)), 0);
	assert_int_equal(wait_for(0, 1, &first), 0);
	assert_int_equal(wait_for(1, 0, &second), -EDEADLK);
	time_passes(&loop, SECOND);
	assert_false(first.woken);
	lock_release_all(clients[1], NODE);
	time_passes(&loop, 0);
	assert_true(first.woken);
}

static void at_the_limit_only_what_adds_a_lock_is_refused(void **state UNUSED)
{
	for (uint64_t i = 0; i < LOCKS_MAX; i++)
		assert_int_equal(set(0, bytes(LOCK_TYPE_SHARED, 4 * i, 4 * i + 2)), 0);
	assert_int_equal(set(1, bytes(LOCK_TYPE_SHARED, 0, 0)), -ENOLCK);
	assert_int_equal(set(0, bytes(LOCK_TYPE_NONE, 1, 1)), -ENOLCK);
	assert_int_equal(set(0, bytes(LOCK_TYPE_SHARED, 3, 3)), 0);
	assert_int_equal(set(1, bytes(LOCK_TYPE_SHARED, 0, 0)), 0);
}

static void take(struct lock_owners *owners, uint64_t id, const void *handle)
{
	struct lock_owner *owner;

	assert_int_equal(
		lock_owners_begin_lock(owners, &(struct lock_range){ .owner = id }, handle, &owner),
		0);
	lock_owner_end_call(owner, (struct optional_flag){ true, true });
}

static void a_lost_lock_stays_lost_until_its_owner_unlocks(void **state UNUSED)
{
	struct lock_range leaving = { .last = OFFSET_MAX, .owner = 1 }, staying = { .owner = 2 };
	struct lock_owners owners = { 0 };
	struct lock_owner *owner;

	take(&owners, 1, NULL);
	take(&owners, 2, NULL);
	owner = lock_owners_begin_unlock(&owners, &leaving);
	assert_true(lock_owners_lose(&owners));
	lock_owner_end_call(owner, (struct optional_flag){ 0 });
	assert_int_equal(owners.lost, 1);
	assert_int_equal(lock_owners_begin_lock(&owners, &staying, NULL, &owner), -EIO);
	assert_null(lock_owners_begin_unlock(&owners, &staying));
	assert_int_equal(owners.lost, 0);
	assert_null(owners.first);
}

static void closing_unlocks_only_what_was_locked_through_that_handle(void **state UNUSED)
{
	struct lock_owners owners = { 0 };
	struct lock_range all;
	char handles[2] = { 0 };

	take(&owners, 1, &handles[0]);
	take(&owners, 2, &handles[1]);
	assert_true(lock_owners_take_closed(&owners, &handles[1], &all));
	assert_int_equal(all.owner, 2);
	assert_false(lock_owners_take_closed(&owners, &handles[1], &all));
	lock_owners_free(&owners);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(random_ranges_match_the_model),
		TEST(a_flock_is_apart_and_its_conversion_gives_it_up),
		TEST(a_process_id_is_told_only_to_its_own_client),
		TEST(a_cycle_is_refused_and_a_release_wakes),
		TEST(at_the_limit_only_what_adds_a_lock_is_refused),
		TEST(a_lost_lock_stays_lost_until_its_owner_unlocks),
		TEST(closing_unlocks_only_what_was_locked_through_that_handle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
