/* Leases on a fake clock: a peer's request handlers, and two clients' caches of what they reply. */
#include "fabric/server/leases.h"
#include "fabric/client/lease.h"
#include "fabric/server/dispatch.h"
#include "tests/unit/fakes/clock.h"

#include <errno.h>
#include <jansson.h>

#define UNANSWERED 1

struct test_client {
	struct lease *lease;
	struct lock_client *locks;
	struct open_files *files;
	struct dispatcher *dispatcher;
	bool paused;
	struct request request; /* the last one, and its reply */
	uint64_t sent_at, node;
	int status;
	bool leased;
};

static struct loop loop;
static struct store store;
static struct test_client one, other, third;
static uint64_t folder, file;

static void on_reply(void *context, message_t *message)
{
	struct test_client *client = context;
	struct reply reply;

	assert_int_equal(reply_decode(message, client->request.operation, &reply), 0);
	client->status = reply.status;
	client->node = reply.attributes.node;
	client->leased = reply.lease.set;
	lease_take(client->lease, &client->request, &reply, client->sent_at);
	reply_release(&reply);
	json_decref(message);
}

static void on_pause(void *client, bool paused)
{
	((struct test_client *)client)->paused = paused;
}

static void on_end(void *client UNUSED, const char *why)
{
	fail_msg("the session has ended: %s", why);
}

/* Returns the reply's status, or UNANSWERED. */
static int ask(struct test_client *client, struct request request)
{
	message_t *message;

	request.id = 1;
	client->request = request;
	client->sent_at = clock_now();
	client->status = UNANSWERED;
	message = request_encode(&request);
	dispatcher_receive(client->dispatcher, message);
	json_decref(message);
	return client->status;
}

static int look_up(struct test_client *client, uint64_t parent, const char *name)
{
	return ask(client,
	           (struct request){
			   OP_LOOKUP,
			   .lookup = { parent, name, lease_names_wanted(client->lease, parent) } });
}

static int make(struct test_client *client, uint64_t parent, const char *name, uint32_t mode)
{
	return ask(client,
	           (struct request){ OP_MAKE,
	                             .make = { .node = parent, .name = name, .mode = mode } });
}

static int change_mode(struct test_client *client, uint32_t mode)
{
	return ask(client,
	           (struct request){ OP_SET, .set = { .node = file, .mode = some_number(mode) } });
}

/* What the client can say by itself: the permissions, -ENOENT, or -EAGAIN for nothing. */
static int cached(struct test_client *client, const char *name)
{
	struct attributes found;

	return lease_lookup(client->lease, folder, name, clock_now(), &found)
	               ?: (int)(found.mode & ALLPERMS);
}

static void join(struct test_client *client)
{
	static const struct dispatcher_events events = { on_reply, on_pause, on_end };
	static const struct client_info info = { PROTOCOL_VERSION, .shown.may_write = true };
	static struct callers callers;

	*client = (struct test_client){ .lease = lease_create(),
		                        .locks = lock_client_create(store.locks) };
	client->files = open_files_create(&(struct open_files_settings){
		.loop = &loop, .locks = client->locks, .may_write = true });
	client->dispatcher = dispatcher_create(&(struct dispatcher_settings){
		&store, &info, &callers, client->files, client->locks, &events, client });
}

static void leave(struct test_client *client)
{
	dispatcher_destroy(client->dispatcher);
	open_files_destroy(client->files);
	lock_client_destroy(client->locks);
	lease_destroy(client->lease);
}

static int set_up(void **state UNUSED)
{
	assert_int_equal(loop_init(&loop, (struct log){ 0 }), 0);
	store = (struct store){ &loop, scheduler_create(&loop), .leases = leases_create() };
	store.buffers = buffers_create(&loop, store.scheduler, pool_create(MIB, false), false);
	store.tree = tree_create(&loop, store.buffers, 100);
	store.locks = locks_create(store.scheduler);
	join(&one);
	join(&other);
	join(&third);
	assert_int_equal(make(&third, ROOT_NODE, "folder", S_IFDIR | 0755), 0);
	folder = third.node;
	assert_int_equal(make(&third, folder, "file", S_IFREG | 0600), 0);
	file = third.node;
	time_passes(&loop, LEASE_QUIET_TIME);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	leave(&one);
	leave(&other);
	leave(&third);
	tree_destroy(store.tree);
	buffers_destroy(store.buffers);
	locks_destroy(store.locks);
	leases_destroy(store.leases);
	scheduler_destroy(store.scheduler);
	loop_destroy(&loop);
	return 0;
}

static void a_lease_answers_until_it_runs_out(void **state UNUSED)
{
	look_up(&one, folder, "file");
	time_passes(&loop, LEASE_TIME - 1);
	assert_int_equal(cached(&one, "file"), 0600);
	time_passes(&loop, 1);
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	look_up(&one, ROOT_NODE, "folder");
	assert_int_equal(cached(&one, "file"), 0600);
}

/* Each kind of change, against a lease that is as fresh as can be. */
static void a_change_is_parked_until_others_leases_end(void **state UNUSED)
{
	const struct request changes[] = {
		{ OP_SET, .set = { .node = file, .mode = some_number(0) } },
		{ OP_SET, .set = { .node = file, .length = some_number(1) } },
		{ OP_OPEN, .open = { .node = file, .write = true, .truncate = true } },
		{ OP_ALLOCATE, .allocate = { .node = file, .size = 1, .reserve = true } },
		{ OP_MAKE, .make = { .node = folder, .name = "new", .mode = S_IFREG } },
		{ OP_RENAME, .rename = { .node = folder,
		                         .name = "new",
		                         .to_node = folder,
		                         .to_name = "newer" } },
		{ OP_REMOVE, .remove = { .node = folder, .name = "newer" } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		uint64_t before = tree_changes(store.tree);

		look_up(&one, folder, "file");
		assert_true(one.leased);
		assert_int_equal(ask(&other, changes[i]), UNANSWERED);
		assert_true(other.paused);
		time_passes(&loop, LEASE_TIME);
		/* Others are served meanwhile, but get no lease that would make it wait longer. */
		assert_int_equal(look_up(&third, folder, "file"), 0);
		assert_false(third.leased);
		assert_int_equal(tree_changes(store.tree), before);
		time_passes(&loop, LEASE_TIME / 10);
		assert_int_equal(other.status, 0);
		assert_false(other.paused);
		time_passes(&loop, LEASE_QUIET_TIME);
	}
}

static void anothers_change_empties_the_cache_and_ones_own_does_not(void **state UNUSED)
{
	look_up(&one, folder, "file");
	assert_int_equal(change_mode(&one, 0640), 0);
	assert_int_equal(cached(&one, "file"), 0640);
	time_passes(&loop, LEASE_QUIET_TIME);
	assert_int_equal(change_mode(&other, 0644), 0);
	time_passes(&loop, LEASE_QUIET_TIME);
	look_up(&one, ROOT_NODE, "folder");
	assert_true(one.leased);
	assert_int_equal(cached(&one, "file"), -EAGAIN);
}

static void nothing_is_answered_while_a_change_of_ours_is_on_its_way(void **state UNUSED)
{
	look_up(&one, folder, "file");
	lease_begin_change(one.lease);
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	lease_end_change(one.lease);
	assert_int_equal(cached(&one, "file"), -EAGAIN);

	/* A change with no reply leaves just after the request. */
	lease_interrupt(one.lease, clock_now() + 1);
	look_up(&one, folder, "file");
	assert_int_equal(cached(&one, "file"), -EAGAIN);
}

static void a_name_is_missing_only_once_the_whole_directory_is_known(void **state UNUSED)
{
	look_up(&one, ROOT_NODE, "folder");
	assert_int_equal(look_up(&one, folder, "first"), -ENOENT);
	assert_int_equal(cached(&one, "absent"), -EAGAIN);
	assert_int_equal(look_up(&one, folder, "second"), -ENOENT);
	assert_int_equal(cached(&one, "absent"), -ENOENT);
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	make(&one, folder, "absent", S_IFREG | 0400);
	assert_int_equal(cached(&one, "absent"), 0400);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_lease_answers_until_it_runs_out),
		TEST(a_change_is_parked_until_others_leases_end),
		TEST(anothers_change_empties_the_cache_and_ones_own_does_not),
		TEST(nothing_is_answered_while_a_change_of_ours_is_on_its_way),
		TEST(a_name_is_missing_only_once_the_whole_directory_is_known),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
