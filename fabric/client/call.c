/* Requests that await a reply. */
#include "fabric/client/internal.h"

void waiter_finish(struct waiter *waiter, const struct result *result)
{
	if (!waiter)
		return;
	waiter->call = NULL;
	waiter->io = NULL;
	waiter->done(waiter, result);
}

void waiter_fail(struct waiter *waiter, int status)
{
	waiter_finish(waiter, &(struct result){ .status = status });
}

/* Returns -EPROTO if the reply was malformed. */
static int conclude(struct call *call, int status, const json_t *reply)
{
	struct result result = { .status = status,
		                 .advice = json_string_value(json_object_get(reply, "message")) };
	int verdict = call->decode ? call->decode(call, reply, &result) : 0;

	if (!verdict && reply)
		verdict = lease_take(call, reply, &result);
	if (verdict) {
		lease_drop(&call->peer->lease);
		result.status = verdict == -EPROTO ? -EIO : verdict;
	}
	waiter_finish(call->waiter, &result);
	if (call->handle)
		handle_put(call->handle);
	json_decref(call->message);
	return verdict == -EPROTO ? verdict : 0;
}

static int finish(struct call *call, int status, const json_t *reply)
{
	HASH_DEL(call->peer->calls, call);
	if (call_changes(call)) {
		call->peer->lease.changing--;
		call->peer->lease.until = 0;
	}
	if (call->erasing && !--call->peer->erasing)
		timer_ensure(&call->peer->unblock, 0);
	status = conclude(call, status, reply);
	free(call);
	return status;
}

static void log_advice(struct peer *peer, const char *advice)
{
	uint64_t now = clock_now();
	unsigned digest;

	/* The same advice is given once in a while, however hard a program retries. */
	HASH_VALUE(advice, strlen(advice), digest);
	if (digest == peer->last_advice && now - peer->last_advice_time < SECOND)
		return;
	peer->last_advice = digest;
	peer->last_advice_time = now;
	log_print(&peer->client->loop->log, LOG_NOTICE, "peer %s: %s", peer->status.name, advice);
}

static int take_reply(struct call *call, const json_t *reply)
{
	const char *advice = json_string_value(json_object_get(reply, "message"));
	const json_t *error = json_object_get(reply, "error");

	if (advice)
		log_advice(call->peer, advice);
	if (!reply)
		return finish(call, -ENOMEM, NULL);
	return finish(call, error ? wire_error_code(json_string_value(error)) : 0, reply);
}

static void send_call(struct call *call)
{
	struct peer *peer = call->peer;

	/* A lock may have been lost while the call waited. */
	if (call->handle && !(call->flags & CALL_UNLOCKS) && handle_check(call->handle)) {
		finish(call, handle_check(call->handle), NULL);
		return;
	}
	if ((call->flags & CALL_LOCKS) && (peer->orphans || peer->erasing || peer->locks_wait)) {
		peer->locks_wait = true;
		return;
	}
	call->sent = true;
	call->sent_at = clock_now();
	call->connection = peer->connections;
	if (peer->foreign) {
		json_t *reply = foreign_answer(peer, call->message);

		take_reply(call, reply);
		json_decref(reply);
		return;
	}
	peer->status.messages++;
	loop_expect_event(peer->client->loop);
	channel_send(&peer->channel, json_incref(call->message));
}

void call_start(struct call wanted)
{
	struct peer *peer = wanted.peer;
	struct call *call;

	if (wanted.handle)
		wanted.handle->references++;
	if (peer->status.state == PEER_DOWN) {
		conclude(&wanted, peer->status.dropped ? -ESTALE : -EHOSTDOWN, NULL);
		return;
	}
	wanted.id = ++peer->next_call;
	wanted.deadline =
		wanted.flags & CALL_PATIENT ? UINT64_MAX : clock_now() + peer->client->timeout;
	call = malloc(sizeof(*call));
	if (call)
		*call = wanted;
	if (!call ||
	    json_object_set_new_nocheck(wanted.message, "id",
	                                json_integer((json_int_t)wanted.id)) ||
	    !hash_add(hh, peer->calls, &call->id, sizeof(call->id), call)) {
		free(call);
		conclude(&wanted, -ENOMEM, NULL);
		return;
	}
	peer->lease.changing += call_changes(call);
	if (call->waiter)
		call->waiter->call = call;
	files_report_modified(peer);
	if (peer->status.state == PEER_UP)
		send_call(call);
}

static void cancel(struct call *call)
{
	if (call->sent)
		peer_notify(call->peer,
		            json_pack("{sssI}", "op", "cancel", "request", (json_int_t)call->id));
	else
		finish(call, -EINTR, NULL);
}

void waiter_interrupt_lock(struct waiter *waiter)
{
	cancel(waiter->call);
}

void waiter_abandon(struct waiter *waiter)
{
	if (waiter->io) {
		io_abandon(waiter->io);
		return;
	}
	waiter->call->waiter = NULL;
	waiter->call->erasing = waiter->call->flags & CALL_ERASES;
	waiter->call->peer->erasing += waiter->call->erasing;
	if (waiter->call->flags & CALL_PATIENT)
		cancel(waiter->call);
}

void calls_send(void *context)
{
	struct peer *peer = context;
	struct call *call, *next;

	if (peer->status.state != PEER_UP)
		return;
	peer->locks_wait = false;
	HASH_ITER(hh, peer->calls, call, next)
		if (!call->sent)
			send_call(call);
	share_admit(peer->client);
}

int calls_receive(struct peer *peer, const json_t *reply)
{
	const json_t *root = json_object_get(reply, "root");
	struct attributes attributes;
	struct space space;
	struct call *call;
	uint64_t id;

	if (wire_member_decode(reply, "re", peer->next_call, &id))
		return -EPROTO;
	if (root) {
		if (wire_attributes_decode(root, &attributes) || !S_ISDIR(attributes.mode))
			return -EPROTO;
		peer->status.root = attributes;
	}
	if (!wire_space_decode(json_object_get(reply, "space"), &space))
		peer->status.space = space;
	HASH_FIND(hh, peer->calls, &id, sizeof(id), call);
	if (!call)
		return 0; /* a heartbeat's */
	if (!call->sent)
		return -EPROTO;
	loop_keep_awake(peer->client->loop);
	if (HASH_COUNT(peer->calls) == 1)
		loop_expect_less(peer->client->loop);
	return take_reply(call, reply);
}

/* Ending a call may start others, but ends none, so the walks below are safe. */
void calls_lose_session(struct peer *peer, int status)
{
	struct call *call, *next;

	HASH_ITER(hh, peer->calls, call, next) {
		if (call->sent && !(call->flags & CALL_REPEATABLE))
			finish(call, status, NULL);
		else
			call->sent = false;
	}
}

void calls_fail(struct peer *peer, int status)
{
	while (peer->calls)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		finish(peer->calls, status, NULL);
}

uint64_t calls_check(struct peer *peer, uint64_t now)
{
	uint64_t earliest = UINT64_MAX;
	struct call *call, *next;

	HASH_ITER(hh, peer->calls, call, next) {
		if (call->deadline <= now && (call->flags & CALL_SLOW))
			finish(call, -ETIMEDOUT, NULL);
		else
			earliest = MIN(earliest, call->deadline);
	}
	return earliest;
}
