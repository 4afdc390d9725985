#include "fabric/client/peer.h"

#include "fabric/client/io.h"
#include "fabric/client/lease.h"
#include "fabric/client/names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void on_state_changed(void *context)
{
	struct peer *peer = context;

	peer->owner->state_changed(peer->owner, peer);
}

static void start_waiting_work(void *context)
{
	struct peer *peer = context;

	if (peer->status.state != PEER_UP)
		return;
	calls_send(peer->calls);
	ios_admit(peer->ios);
}

static void on_disconnected(void *context)
{
	struct peer *peer = context;

	calls_send_opens(peer->calls);
	leases_drop_all(peer->leases);
	files_void_layouts(peer->files);
	if (peer->router)
		peer->router->reset(peer->router);
	ios_interrupt(peer->ios);
	ios_wake_reaching(peer->ios);
}

static void on_session_ended(void *context, int status)
{
	struct peer *peer = context;

	peer->catch_up_mark = 0;
	files_lose_locks(peer->files);
	calls_lose_session(peer->calls, status);
}

static void on_session_started(void *context)
{
	struct peer *peer = context;

	files_open_again(peer->files);
	if (peer->owner->takes_leases && peer->status.protocol > 1)
		link_send(peer->link, &(struct request){ .operation = OP_RENEW });
}

static void on_failed(void *context, int status)
{
	struct peer *peer = context;

	files_lose_locks(peer->files);
	calls_fail(peer->calls, status);
	ios_fail(peer->ios, status);
}

static uint64_t on_tick(void *context, uint64_t now)
{
	struct peer *peer = context;
	uint64_t deadline = calls_check(peer->calls, now);

	if (peer->status.state == PEER_UP) {
		calls_send_opens(peer->calls);
		calls_send_mtimes(peer->calls);
	}
	return MIN(deadline, ios_earliest_deadline(peer->ios));
}

static enum operation operation_of(void *context, uint64_t id)
{
	return calls_operation_of(((struct peer *)context)->calls, id);
}

static int on_reply(void *context, const struct reply *reply)
{
	struct peer *peer = context;
	int status = peer->router ? peer->router->take(peer->router, reply) : 0;

	if (status)
		return status;
	if (reply->root.node)
		peer->status.root = reply->root;
	if (reply->operation == OP_PING && reply->ping.space.set)
		peer->status.space = reply->ping.space.value;
	if (reply->operation == OP_SPACE && reply->space.space.set)
		peer->status.space = reply->space.space.value;
	return calls_receive(peer->calls, reply);
}

static void on_request(void *context, const struct request *request)
{
	struct peer *peer = context;

	if (request->operation == OP_RECALL) {
		files_recall(peer->files, request->recall.node, request->recall.grant);
	} else if (request->operation == OP_RELEASE) {
		leases_drop(peer->leases, request->node);
		if (!peer->owner->defers_release(peer->owner, peer, request->node))
			peer_release_lease(peer, request->node);
	} else {
		peer->catch_up_mark = request->catch_up.mark;
		peer->owner->catch_up(peer->owner);
	}
}

static void on_lease_ended(void *context, void *user)
{
	struct peer *peer = context;

	peer->owner->lease_ended(peer->owner, user);
}

static const struct link_events link_events = {
	.state_changed = on_state_changed,
	.ready = start_waiting_work,
	.disconnected = on_disconnected,
	.session_ended = on_session_ended,
	.session_started = on_session_started,
	.failed = on_failed,
	.tick = on_tick,
	.operation_of = operation_of,
	.reply = on_reply,
	.request = on_request,
};

int peer_new(struct peer_context *context, const struct link_kind *kind,
             const struct peer_settings *settings, struct peer **created, struct error *error)
{
	struct peer *peer = malloc(sizeof(*peer));
	int status;

	if (!peer)
		return fail(error, -ENOMEM, "out of memory");
	*peer = (struct peer){ .loop = context->loop,
		               .timeout = context->timeout,
		               .status.name = strdup(settings->name),
		               .references = 1,
		               .owner = &context->owner };
	peer->leases = lease_table_create(on_lease_ended, peer);
	peer->calls = calls_create(peer, start_waiting_work);
	peer->files = files_create(peer);
	peer->ios = ios_create(peer, context->shares, context->staging);
	if (peer->status.name && peer->leases && peer->calls && peer->files && peer->ios)
		status = link_create(kind,
		                     &(struct link_settings){ context->loop, context->timeout,
		                                              context->tls, context->key_file,
		                                              &peer->status, &link_events, peer },
		                     settings, &peer->link, error);
	else
		status = fail(error, -ENOMEM, "out of memory");
	if (status)
		peer_free(peer);
	else
		*created = peer;
	return status;
}

void peer_leave(struct peer *peer, int status)
{
	calls_send_mtimes(peer->calls);
	ios_report_uneven(peer->ios);
	leases_drop_all(peer->leases);
	link_leave(peer->link, status);
}

void peer_free(struct peer *peer)
{
	if (peer->router)
		peer->router->destroy(peer->router);
	files_destroy(peer->files);
	ios_destroy(peer->ios);
	calls_destroy(peer->calls);
	lease_table_destroy(peer->leases);
	link_destroy(peer->link);
	free((char *)peer->status.name);
	free(peer);
}
