/* Leases on a fake clock: a peer's request handlers, and its clients' tables of what they reply. */
#include "fabric/server/leases.h"
#include "fabric/client/lease.h"
#include "fabric/server/custody.h"
#include "fabric/server/declared.h"
#include "fabric/server/dispatch.h"
#include "tests/unit/fakes/clock.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

#define UNANSWERED 1
#define RECALLS_MAX 8

struct test_client {
	struct lease_table *leases;
	struct lock_client *locks;
	struct open_files *files;
	struct dispatcher *dispatcher;
	struct request request; /* the last one, and its reply */
	uint64_t sent_at, node;
	int status;
	uint64_t recalls[RECALLS_MAX]; /* which it has yet to read */
	size_t recall_count;
};

static struct loop loop;
static struct store store;
static struct test_client one, other, third;
static uint64_t folder, file;

static void take_reply(struct test_client *client, const message_t *message)
{
	struct reply reply;

	assert_int_equal(reply_decode(message, client->request.operation, &reply), 0);
	client->status = reply.status;
	client->node = reply.attributes.node;
	leases_take(client->leases,
	            &(struct lease_news){ &client->request, &reply, .sent_at = client->sent_at });
	reply_release(&reply);
}

static void on_message(void *context, message_t *message)
{
	struct test_client *client = context;
	struct request request;

	if (json_object_get(message, "re")) {
		take_reply(client, message);
	} else {
		assert_int_equal(request_decode(message, &request), 0);
		assert_in_range(client->recall_count, 0, RECALLS_MAX - 1);
		if (request.operation == OP_RELEASE)
			client->recalls[client->recall_count++] = request.node;
	}
	json_decref(message);
}

static void on_end(void *client UNUSED, const char *why)
{
	fail_msg("the session has ended: %s", why);
}

static void send_request(struct test_client *client, struct request request)
{
	message_t *message = request_encode(&request);

	dispatcher_receive(client->dispatcher, message);
	json_decref(message);
}

/* Returns the reply's status, or UNANSWERED. */
static int ask(struct test_client *client, struct request request)
{
	request.id = 1;
	client->request = request;
	client->sent_at = clock_now();
	client->status = UNANSWERED;
	send_request(client, request);
	return client->status;
}

static void answer_recalls(struct test_client *client)
{
	while (client->recall_count) {
		uint64_t node = client->recalls[--client->recall_count];

		leases_drop(client->leases, node);
		send_request(client, (struct request){ OP_RELEASED, .released = { node } });
	}
	time_passes(&loop, 0);
}

static int look_up(struct test_client *client, uint64_t parent, const char *name)
{
	return ask(client, (struct request){ OP_LOOKUP, .lookup = { parent, name } });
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
	const struct lease *found;

	return lease_look_up(client->leases, folder, name, clock_now(), &found)
	               ?: (int)(found->attributes.mode & ALLPERMS);
}

static void join(struct test_client *client, bool takes_leases)
{
	static const struct dispatcher_events events = { on_message, on_end, NULL };
	static const struct client_info info = { PROTOCOL_VERSION, .shown.may_write = true };
	static struct callers callers;

	*client = (struct test_client){ .leases = lease_table_create(NULL, NULL),
		                        .locks = lock_client_create(store.locks) };
	client->files = open_files_create(&(struct open_files_settings){
		.loop = &loop, .locks = client->locks, .may_write = true });
	client->dispatcher = dispatcher_create(&(struct dispatcher_settings){
		&store, &info, &callers, client->files, client->locks, &events, client });
	if (takes_leases)
		assert_int_equal(ask(client, (struct request){ .operation = OP_RENEW }), 0);
}

static void leave(struct test_client *client)
{
	dispatcher_destroy(client->dispatcher);
	open_files_destroy(client->files);
	lock_client_destroy(client->locks);
	lease_table_destroy(client->leases);
}

static int set_up(void **state UNUSED)
{
	assert_int_equal(loop_init(&loop, (struct log){ 0 }), 0);
	store = (struct store){ &loop, .scheduler = scheduler_create(&loop) };
	store.leases = leases_create(&loop, store.scheduler, true);
	store.buffers = buffers_create(&loop, store.scheduler, pool_create(8 * GIB, false), false);
	store.tree = tree_create(&loop, store.buffers, 100);
	store.locks = locks_create(store.scheduler);
	store.custody = custody_create();
	store.declared = declared_create(&store, NULL, 0);
	join(&one, true);
	join(&other, true);
	join(&third, false);
	assert_int_equal(make(&third, ROOT_NODE, "folder", S_IFDIR | 0755), 0);
	folder = third.node;
	assert_int_equal(make(&third, folder, "file", S_IFREG | 0600), 0);
	file = third.node;
	return 0;
}

static int tear_down(void **state UNUSED)
{
	leave(&one);
	leave(&other);
	leave(&third);
	leases_destroy(store.leases);
	declared_destroy(store.declared);
	tree_destroy(store.tree);
	buffers_destroy(store.buffers);
	locks_destroy(store.locks);
	custody_destroy(store.custody);
	scheduler_destroy(store.scheduler);
	loop_destroy(&loop);
	return 0;
}

static void a_lease_answers_until_it_runs_out_and_any_reply_renews_it(void **state UNUSED)
{
	look_up(&one, folder, "file");
	time_passes(&loop, LEASE_TIME / 2);
	assert_int_equal(cached(&one, "file"), 0600);
	time_passes(&loop, LEASE_TIME / 2);
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	ask(&one, (struct request){ .operation = OP_PING });
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	ask(&one, (struct request){ .operation = OP_RENEW });
	assert_int_equal(cached(&one, "file"), 0600);
}

static void a_client_that_has_not_asked_for_leases_gets_none(void **state UNUSED)
{
	look_up(&third, folder, "file");
	assert_int_equal(cached(&third, "file"), -EAGAIN);
	assert_int_equal(change_mode(&one, 0), 0);
}

static void each_change_waits_for_the_holders_answer(void **state UNUSED)
{
	const struct request changes[] = {
		{ OP_SET, .set = { .node = file, .mode = some_number(0) } },
		{ OP_SET, .set = { .node = file, .length = some_number(1) } },
		{ OP_SETXATTR, .setxattr = { .node = file, .name = "user.a", .value = { "", 0 } } },
		{ OP_MAKE, .make = { .node = folder, .name = "new", .mode = S_IFREG } },
		{ OP_LINK, .link = { file, ROOT_NODE, "link" } },
		{ OP_REMOVE, .remove = { .node = ROOT_NODE, .name = "link" } },
		{ OP_RENAME, .rename = { .node = folder,
		                         .name = "new",
		                         .to_node = ROOT_NODE,
		                         .to_name = "a" } },
		{ OP_RENAME,
		  .rename = { .node = ROOT_NODE, .name = "a", .to_node = folder, .to_name = "b" } },
		{ OP_REMOVE, .remove = { .node = folder, .name = "b" } },
		{ OP_OPEN, .open = { .node = file, .write = true } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		look_up(&one, folder, "file");
		assert_true(cached(&one, "file") >= 0);
		assert_int_equal(ask(&third, changes[i]), UNANSWERED);
		answer_recalls(&one);
		assert_int_equal(third.status, 0);
		assert_int_equal(cached(&one, "file"), -EAGAIN);
		time_passes(&loop, LEASE_QUIET_TIME);
	}
}

static void
a_silent_holder_delays_a_change_until_it_has_stopped_using_its_lease(void **state UNUSED)
{
	look_up(&one, folder, "file");
	assert_int_equal(change_mode(&third, 0), UNANSWERED);
	time_passes(&loop, LEASE_TIME - 1);
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	/* Others are served meanwhile, but get no lease that would make it wait longer. */
	assert_int_equal(look_up(&other, folder, "file"), 0);
	assert_int_equal(cached(&other, "file"), -EAGAIN);
	assert_int_equal(third.status, UNANSWERED);
	time_passes(&loop, 1);
	assert_int_equal(third.status, 0);
}

static void a_holder_that_has_gone_without_a_word_is_waited_out(void **state UNUSED)
{
	look_up(&one, folder, "file");
	leave(&one);
	join(&one, false);
	assert_int_equal(change_mode(&third, 0), UNANSWERED);
	time_passes(&loop, LEASE_TIME);
	assert_int_equal(third.status, 0);
}

static void an_idle_holder_delays_nobody(void **state UNUSED)
{
	look_up(&one, folder, "file");
	time_passes(&loop, LEASE_TIME);
	assert_int_equal(change_mode(&third, 0), 0);
	assert_int_equal(one.recall_count, 1);
}

static void work_in_another_directory_recalls_nothing(void **state UNUSED)
{
	assert_int_equal(make(&other, ROOT_NODE, "elsewhere", S_IFDIR | 0755), 0);
	look_up(&one, folder, "file");
	assert_int_equal(make(&other, other.node, "file", S_IFREG), 0);
	assert_int_equal(one.recall_count, 0);
	assert_int_equal(cached(&one, "file"), 0600);
}

static void a_holder_follows_its_own_changes(void **state UNUSED)
{
	look_up(&one, folder, "file");
	assert_int_equal(change_mode(&one, 0640), 0);
	assert_int_equal(cached(&one, "file"), 0640);
	assert_int_equal(ask(&one, (struct request){ OP_RENAME, .rename = { folder, "file", folder,
	                                                                    .to_name = "new" } }),
	                 0);
	assert_int_equal(cached(&one, "new"), 0640);
	assert_true(cached(&one, "file") < 0);
	assert_int_equal(
		ask(&one, (struct request){ OP_REMOVE, .remove = { folder, .name = "new" } }), 0);
	assert_true(cached(&one, "new") < 0);
	assert_null(lease_find(one.leases, file, clock_now()));
}

static void a_node_is_not_leased_while_others_change_it_or_may(void **state UNUSED)
{
	look_up(&one, folder, "file");
	change_mode(&other, 0640);
	answer_recalls(&one);
	look_up(&one, folder, "file");
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	time_passes(&loop, LEASE_QUIET_TIME);
	look_up(&one, folder, "file");
	assert_int_equal(cached(&one, "file"), 0640);

	ask(&other, (struct request){ OP_OPEN, .open = { .node = file, .write = true } });
	answer_recalls(&one);
	time_passes(&loop, LEASE_QUIET_TIME);
	look_up(&one, folder, "file");
	assert_int_equal(cached(&one, "file"), -EAGAIN);
}

static void a_name_is_missing_only_once_the_whole_directory_is_known(void **state UNUSED)
{
	assert_int_equal(look_up(&one, folder, "absent"), -ENOENT);
	assert_int_equal(cached(&one, "file"), -EAGAIN);
	make(&one, ROOT_NODE, "empty", S_IFDIR | 0755);
	folder = one.node;
	assert_int_equal(cached(&one, "file"), -ENOENT);
	make(&one, folder, "file", S_IFREG | 0400);
	assert_int_equal(cached(&one, "file"), 0400);
	assert_int_equal(cached(&one, "absent"), -ENOENT);
}

static void count_recall(void *count, uint64_t node UNUSED)
{
	++*(size_t *)count;
}

/* These holders answer no recall, so only the limits stop them. */
static void leases_stop_at_the_limits_of_a_session_and_of_a_peer(void **state UNUSED)
{
	struct node **nodes = calloc(LEASES_MAX + 1, sizeof(struct node *));
	size_t total = 0, recalls = 0;

	for (size_t i = 0; i <= LEASES_MAX; i++)
		nodes[i] = node_new(store.tree, &(struct new_entry){ .mode = S_IFIFO });
	for (size_t round = 0; round <= LEASES_OF_PEER_MAX / LEASES_MAX; round++) {
		struct holder *holder = holder_create(store.leases, count_recall, &recalls);

		for (size_t i = 0; i <= LEASES_MAX; i++) {
			holder_make_room(holder, 1);
			total += lease_grant(holder, nodes[i]);
		}
		assert_int_equal(total, MIN((round + 1) * LEASES_MAX, LEASES_OF_PEER_MAX));
		assert_true(recalls);
		/* The oldest was recalled, and its release makes room. */
		if (!round) {
			lease_release(holder, nodes[0]);
			assert_true(lease_grant(holder, nodes[LEASES_MAX]));
		}
	}
	free(nodes);
}

static void no_lease_is_recalled_before_its_reply(void **state UNUSED)
{
	size_t recalls = 0;
	struct holder *holder = NULL;
	struct node **nodes = calloc(LEASES_MAX, sizeof(struct node *));

	for (size_t i = 0; i < LEASES_OF_PEER_MAX - 2; i++) {
		struct node **node = &nodes[i % LEASES_MAX];

		if (node == nodes)
			holder = holder_create(store.leases, count_recall, &recalls);
		*node = *node ?: node_new(store.tree, &(struct new_entry){ .mode = S_IFIFO });
		assert_true(lease_grant(holder, *node));
	}
	free(nodes);
	look_up(&one, folder, "file");
	assert_int_equal(cached(&one, "file"), 0600);
	assert_int_equal(one.recall_count, 0);
}

/* A new session takes a writer over with no recall, and any open then gets keys for writing. */
static void an_open_beside_a_writer_that_was_taken_over_recalls(void **state UNUSED)
{
	look_up(&one, folder, "file");
	send_request(&third,
	             (struct request){ OP_OPEN,
	                               .open = { .node = file, .write = true, .again = true } });
	assert_int_equal(ask(&third, (struct request){ OP_OPEN, .open = { .node = file } }),
	                 UNANSWERED);
	answer_recalls(&one);
	assert_int_not_equal(third.status, UNANSWERED);
}

/* The file has a hole, so the holder cannot have opened it by itself. */
static void remove_under_an_idle_lease(void)
{
	ask(&third, (struct request){ OP_SET, .set = { .node = file, .length = some_number(1) } });
	look_up(&one, folder, "file");
	time_passes(&loop, LEASE_TIME);
	assert_int_equal(
		ask(&third, (struct request){ OP_REMOVE, .remove = { folder, .name = "file" } }),
		0);
	assert_int_equal(ask(&third, (struct request){ .operation = OP_SPACE }), UNANSWERED);
	time_passes(&loop, LEASE_TIME / 2);
	assert_int_equal(third.status, UNANSWERED);
}

static void space_waits_for_the_release_of_a_removed_file(void **state UNUSED)
{
	remove_under_an_idle_lease();
	answer_recalls(&one);
	assert_int_equal(third.status, 0);
	assert_null(tree_find(store.tree, file));
}

static void a_silent_holder_keeps_no_removed_file_that_it_cannot_have_open(void **state UNUSED)
{
	remove_under_an_idle_lease();
	time_passes(&loop, LEASE_TIME / 2);
	time_passes(&loop, 0);
	assert_int_equal(third.status, 0);
	assert_null(tree_find(store.tree, file));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_lease_answers_until_it_runs_out_and_any_reply_renews_it),
		TEST(a_client_that_has_not_asked_for_leases_gets_none),
		TEST(each_change_waits_for_the_holders_answer),
		TEST(a_silent_holder_delays_a_change_until_it_has_stopped_using_its_lease),
		TEST(a_holder_that_has_gone_without_a_word_is_waited_out),
		TEST(an_idle_holder_delays_nobody),
		TEST(work_in_another_directory_recalls_nothing),
		TEST(a_holder_follows_its_own_changes),
		TEST(a_node_is_not_leased_while_others_change_it_or_may),
		TEST(a_name_is_missing_only_once_the_whole_directory_is_known),
		TEST(leases_stop_at_the_limits_of_a_session_and_of_a_peer),
		TEST(no_lease_is_recalled_before_its_reply),
		TEST(an_open_beside_a_writer_that_was_taken_over_recalls),
		TEST(space_waits_for_the_release_of_a_removed_file),
		TEST(a_silent_holder_keeps_no_removed_file_that_it_cannot_have_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
