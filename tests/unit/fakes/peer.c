#include "tests/unit/fakes/peer.h"

#include "fabric/client/link_kind.h"
#include "fabric/transport/driver.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define TRANSFER_SIZE_MAX MIB

struct fake_peer fake;

static int open_transport(const struct transport_request *request UNUSED,
                          const struct log *log UNUSED, struct transport **transport,
                          struct error *error UNUSED)
{
	*transport = calloc(1, sizeof(**transport));
	assert_non_null(*transport);
	(*transport)->wait_fd = -1;
	return 0;
}

static void close_transport(struct transport *transport)
{
	free(transport);
}

static void progress(struct transport *transport UNUSED, bool drain UNUSED)
{
}

static int open_endpoint(struct transport *transport, const union socket_address *local UNUSED,
                         struct port_range ports UNUSED, struct endpoint **endpoint,
                         struct error *error UNUSED)
{
	*endpoint = malloc(sizeof(**endpoint));
	assert_non_null(*endpoint);
	**endpoint = (struct endpoint){ .transport = transport,
		                        .size_limit = TRANSFER_SIZE_MAX,
		                        .queue_size = FAKE_LIST_MAX,
		                        .wait_fd = -1 };
	return 0;
}

static void close_endpoint(struct endpoint *endpoint)
{
	fake.transfer_count = 0;
	free(endpoint);
}

static int import_key(struct endpoint *endpoint UNUSED, const struct blob *packed, uint64_t *key)
{
	*key = *packed->bytes;
	return 0;
}

static int post(struct endpoint *endpoint UNUSED, struct transfer *transfer,
                const struct registration *local UNUSED)
{
	if (!fake.post_status)
		fake.transfers[fake.transfer_count++] = transfer;
	return fake.post_status;
}

static const struct driver driver = {
	.open = open_transport,
	.close = close_transport,
	.progress = progress,
	.open_endpoint = open_endpoint,
	.close_endpoint = close_endpoint,
	.import_key = import_key,
	.post = post,
};

static int init(struct link *link UNUSED, const struct peer_settings *settings UNUSED,
                struct error *error UNUSED)
{
	return 0;
}

static void do_nothing(struct link *link UNUSED)
{
}

static void hang_up(struct link *link)
{
	if (!link->endpoint)
		return;
	endpoint_close(link->endpoint);
	link_disconnected(link);
}

static void describe_wait(const struct link *link UNUSED, struct error *error)
{
	error_format(error, "it does not answer");
}

static bool ping(struct link *link UNUSED)
{
	return false;
}

static void send_request(struct link *link UNUSED, const struct request *request)
{
	assert_true(fake.request_count < FAKE_LIST_MAX);
	fake.requests[fake.request_count++] = *request;
}

static void lose_connection(struct link *link, int status UNUSED, const char *why)
{
	link_set_state(link, PEER_CONNECTING, why);
	hang_up(link);
}

static const struct link_kind kind = {
	.size = sizeof(struct link),
	.init = init,
	.destroy = do_nothing,
	.dial = do_nothing,
	.hang_up = hang_up,
	.describe_wait = describe_wait,
	.watch = do_nothing,
	.ping = ping,
	.completed = do_nothing,
	.send = send_request,
	.lose_connection = lose_connection,
};

static void on_state_changed(struct peer_owner *owner UNUSED, struct peer *peer UNUSED)
{
}

static void ignore(void *context UNUSED)
{
}

/* It has no thread. Its loop is the test's to step. */
static struct lane *make_lane(void)
{
	struct lanes *lanes = calloc(1, sizeof(*lanes) + sizeof(*lanes->each));
	struct lane *lane = lanes->each;

	*lanes = (struct lanes){ &fake.loop, .count = 1 };
	*lane = (struct lane){ .all = lanes, .thread = pthread_self() };
	assert_int_equal(inbox_init(&lanes->home, &fake.loop), 0);
	assert_int_equal(loop_init(&lane->loop, (struct log){ 0 }), 0);
	assert_int_equal(inbox_init(&lane->inbox, &lane->loop), 0);
	return lane;
}

static void free_lane(struct lane *lane)
{
	inbox_destroy(&lane->inbox);
	loop_destroy(&lane->loop);
	inbox_destroy(&lane->all->home);
	free(lane->all);
}

static void set_up(bool has_lane)
{
	struct peer_context *context = &fake.context;
	struct error error;

	memset(&fake, 0, sizeof(fake));
	fake.memory = calloc(1, FAKE_MEMORY_SIZE);
	assert_int_equal(loop_init(&fake.loop, (struct log){ 0 }), 0);
	fake.lane = has_lane ? make_lane() : NULL;
	assert_int_equal(transport_open(&driver, &fake.loop,
	                                &(struct transport_request){ .lane = fake.lane },
	                                &fake.transport, &error),
	                 0);
	*context = (struct peer_context){ .owner.state_changed = on_state_changed,
		                          .loop = &fake.loop,
		                          .timeout = FAKE_TIMEOUT };
	context->shares = shares_create(&fake.loop, &fake.staging, ignore, NULL);
	assert_int_equal(peer_new(context, &kind, &(struct peer_settings){ .name = (char *)"fake" },
	                          &fake.peer, &error),
	                 0);
	time_passes(&fake.loop, 0);
	fake_reconnect();
}

int fake_set_up(void **state UNUSED)
{
	set_up(false);
	return 0;
}

int fake_set_up_with_lane(void **state UNUSED)
{
	set_up(true);
	return 0;
}

int fake_tear_down(void **state UNUSED)
{
	peer_leave(fake.peer, -ESHUTDOWN);
	peer_free(fake.peer);
	shares_destroy(fake.context.shares);
	staging_destroy(&fake.staging);
	transport_close(fake.transport);
	if (fake.lane)
		free_lane(fake.lane);
	loop_destroy(&fake.loop);
	free(fake.memory);
	return 0;
}

void fake_reconnect(void)
{
	struct link *link = fake.peer->link;
	struct error error;

	assert_int_equal(endpoint_open(fake.transport, NULL, (struct port_range){ 0 },
	                               &link->endpoint, &error),
	                 0);
	link_ready(link);
}

struct request fake_take(enum operation operation)
{
	struct request request = fake.requests[0];

	assert_true(fake.request_count > 0);
	assert_int_equal(request.operation, operation);
	memmove(fake.requests, fake.requests + 1, --fake.request_count * sizeof(request));
	return request;
}

void fake_reply(const struct request *request, struct reply *reply)
{
	reply->operation = request->operation;
	reply->id = request->id;
	assert_int_equal(fake.peer->link->settings.events->reply(fake.peer, reply), 0);
}

void fake_recall(uint64_t node, uint64_t grant)
{
	fake.peer->link->settings.events->request(
		fake.peer, &(struct request){ OP_RECALL, .recall = { node, grant } });
}

void fake_complete(size_t index, int status)
{
	struct transfer *transfer = fake.transfers[index];
	char *remote;

	assert_true(index < fake.transfer_count);
	memmove(fake.transfers + index, fake.transfers + index + 1,
	        (--fake.transfer_count - index) * sizeof(void *));
	remote = fake.memory + transfer->remote.address;
	if (!status)
		memcpy(transfer->write ? remote : transfer->memory,
		       transfer->write ? transfer->memory : remote, transfer->size);
	transport_finish(fake.transport, transfer, status);
	time_passes(fake.transport->loop, 0);
}
