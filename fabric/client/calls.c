#include "fabric/client/calls.h"

#include "fabric/base/hash.h"
#include "fabric/client/lease.h"
#include "fabric/client/link.h"

#include <errno.h>

struct calls {
	struct peer *peer;
	struct call *by_id;
	struct pending_mtime *mtimes;
	struct pending_open *opens;
	unsigned freeing; /* calls that may free memory */
	unsigned erasing; /* abandoned calls with CALL_ERASES */
	unsigned abandoned_writes;
	bool locks_wait; /* some call with CALL_LOCKS is held back, so later ones are too */
	struct timer unblock;
	unsigned last_advice; /* its hash */
	uint64_t last_advice_time;
};

struct call {
	struct calls *all;
	struct request request;
	struct call_options options;
	uint64_t deadline;
	bool erasing; /* counted in all->erasing */
	bool sent;
	uint64_t sent_at, epoch; /* the time and the link's epoch, when it was sent */
	UT_hash_handle hh;
	char text[]; /* the request's strings */
};

/* What is found by name cannot be the root, and what is asked for by number is itself. */
static int take_attributes(const struct request *request, const struct reply *reply,
                           struct result *result)
{
	bool by_name = request->operation == OP_LOOKUP || request->operation == OP_MAKE;

	if (!by_name && request->operation != OP_LINK && request->operation != OP_STAT &&
	    request->operation != OP_SET)
		return 0;
	result->attributes = reply->attributes;
	return (by_name ? reply->attributes.node != ROOT_NODE
	                : reply->attributes.node == request->node)
	               ? 0
	               : -EPROTO;
}

static bool may_free(const struct call *call)
{
	enum operation operation = call->request.operation;

	return (call->options.flags & CALL_ERASES) || operation == OP_REMOVE ||
	       operation == OP_RENAME;
}

/* Gives the waiter its result. Returns -EPROTO if the reply was malformed. */
static int conclude(const struct call *call, int status, const struct reply *reply)
{
	const struct call_options *options = &call->options;
	struct peer *peer = call->all->peer;
	struct call_end end = { &call->request, reply, call->epoch == link_epoch(peer->link),
		                options->waiter };
	struct result result = { .status = status, .advice = reply ? reply->advice : NULL };
	int verdict = status || !reply ? 0 : take_attributes(&call->request, reply, &result);

	if (verdict)
		result.status = -EIO;
	/* Leases end with their connection, and the peer need not know that this one has. */
	if (reply && !verdict && end.same_connection)
		leases_take(peer->leases,
		            &(struct lease_news){
				    &call->request, reply, call->sent_at, link_endpoint(peer->link),
				    !options->waiter && !(options->flags & CALL_FOR_IO) });
	else if (call->sent && request_changes_node(&call->request))
		leases_drop_all(peer->leases);
	if (options->finish)
		verdict = options->finish(options->context, &end, &result) ?: verdict;
	if (verdict)
		result.status = verdict == -EPROTO ? -EIO : verdict;
	waiter_finish(options->waiter, &result);
	if (options->owner)
		options->owner->put(options->owner);
	return verdict == -EPROTO ? verdict : 0;
}

static int finish(struct call *call, int status, const struct reply *reply)
{
	struct calls *all = call->all;

	HASH_DEL(all->by_id, call);
	all->freeing -= may_free(call);
	if (call->erasing && !--all->erasing)
		timer_ensure(&all->unblock, 0);
	status = conclude(call, status, reply);
	free(call);
	return status;
}

static void send_call(struct call *call)
{
	const struct call_options *options = &call->options;
	struct calls *all = call->all;
	/* A lock may have been lost while the call waited. */
	int status = options->owner && !(options->flags & CALL_UNLOCKS)
	                     ? options->owner->check(options->owner)
	                     : 0;

	if (!status && all->peer->status.protocol == 1)
		status = request_check_version_1(&call->request);
	if (status) {
		finish(call, status, NULL);
	} else if ((options->flags & CALL_LOCKS) &&
	           (all->abandoned_writes || all->erasing || all->locks_wait)) {
		all->locks_wait = true;
	} else {
		call->sent = true;
		call->sent_at = clock_now();
		call->epoch = link_epoch(all->peer->link);
		link_send(all->peer->link, &call->request);
	}
}

static void cancel(struct call *call)
{
	if (call->sent)
		link_send(call->all->peer->link,
		          &(struct request){ OP_CANCEL, .cancel = { call->request.id } });
	else
		finish(call, -EINTR, NULL);
}

void waiter_interrupt_lock(struct waiter *waiter)
{
	cancel(waiter->work);
}

static void abandon(void *work)
{
	struct call *call = work;

	call->options.waiter = NULL;
	call->erasing = call->options.flags & CALL_ERASES;
	call->all->erasing += call->erasing;
	/* A lock that the peer has yet to grant must not come after the unlock that follows. */
	if ((call->options.flags & CALL_NO_DEADLINE) ||
	    (call->options.flags & (CALL_LOCKS | CALL_UNLOCKS)) == CALL_LOCKS)
		cancel(call);
}

void call_start(struct peer *peer, const struct request *request,
                const struct call_options *options)
{
	struct call wanted = { .all = peer->calls, .request = *request, .options = *options };
	struct call *call = peer->status.state == PEER_DOWN
	                            ? NULL
	                            : malloc(sizeof(*call) + request_text_size(request));

	if (options->owner)
		options->owner->references++;
	if (call) {
		*call = wanted;
		call->request.id = link_new_id(peer->link);
	}
	if (!call || !hash_add(hh, peer->calls->by_id, &call->request.id, sizeof(uint64_t), call)) {
		free(call);
		conclude(&wanted,
		         peer->status.dropped              ? -ESTALE
		         : peer->status.state == PEER_DOWN ? -EHOSTDOWN
		                                           : -ENOMEM,
		         NULL);
		return;
	}
	request_keep_text(&call->request, call->text);
	call->deadline =
		options->flags & CALL_NO_DEADLINE ? UINT64_MAX : clock_now() + peer->timeout;
	peer->calls->freeing += may_free(call);
	if (options->waiter) {
		options->waiter->abandon = abandon;
		options->waiter->work = call;
	}
	calls_send_opens(peer->calls);
	calls_send_mtimes(peer->calls);
	if (peer->status.state == PEER_UP)
		send_call(call);
}

void calls_defer_open(struct calls *calls, struct pending_open *open)
{
	DL_APPEND(calls->opens, open);
}

bool calls_cancel_open(struct calls *calls, struct pending_open *open)
{
	if (!open->prev)
		return false;
	DL_DELETE(calls->opens, open);
	open->prev = NULL;
	return true;
}

void calls_send_opens(struct calls *calls)
{
	while (calls->opens) {
		struct open_request open = { .node = calls->opens->node, .again = true };

		calls_cancel_open(calls, calls->opens);
		link_send(calls->peer->link, &(struct request){ OP_OPEN, .open = open });
	}
}

bool calls_may_free(const struct calls *calls)
{
	return calls->freeing;
}

uint64_t calls_use_leases(struct peer *peer)
{
	uint64_t now = clock_now();

	if (leases_want_renewal(peer->leases, now))
		call_start(peer, &(struct request){ .operation = OP_RENEW },
		           &(struct call_options){ 0 });
	return now;
}

void calls_note_modified(struct calls *calls, struct pending_mtime *mtime)
{
	leases_note_write(calls->peer->leases, mtime->node, link_new_id(calls->peer->link));
	if (!mtime->prev)
		DL_APPEND(calls->mtimes, mtime);
}

void calls_send_mtimes(struct calls *calls)
{
	while (calls->mtimes) {
		struct pending_mtime *mtime = calls->mtimes;

		DL_DELETE(calls->mtimes, mtime);
		mtime->prev = NULL;
		link_send(calls->peer->link,
		          &(struct request){ OP_SET, .set = { .node = mtime->node,
		                                              .mtime = { .set = true, .now = true },
		                                              .grant = mtime->grant } });
	}
}

void calls_count_abandoned_write(struct calls *calls, int change)
{
	calls->abandoned_writes += change;
	if (change < 0)
		timer_ensure(&calls->unblock, 0);
}

bool calls_are_erasing(const struct calls *calls)
{
	return calls->erasing;
}

void calls_send(struct calls *calls)
{
	struct call *call, *next;

	calls->locks_wait = false;
	HASH_ITER(hh, calls->by_id, call, next)
		if (!call->sent)
			send_call(call);
}

static struct call *find(const struct calls *calls, uint64_t id)
{
	struct call *call;

	HASH_FIND(hh, calls->by_id, &id, sizeof(id), call);
	return call;
}

enum operation calls_operation_of(const struct calls *calls, uint64_t id)
{
	const struct call *call = find(calls, id);

	return call ? call->request.operation : OP_PING;
}

/* The same advice is logged once in a while, however hard a program retries. */
static void log_advice(struct calls *calls, const char *advice)
{
	uint64_t now = clock_now();
	unsigned digest;

	HASH_VALUE(advice, strlen(advice), digest);
	if (digest == calls->last_advice && now - calls->last_advice_time < SECOND)
		return;
	calls->last_advice = digest;
	calls->last_advice_time = now;
	log_print(&calls->peer->loop->log, LOG_NOTICE, "peer %s: %s", calls->peer->status.name,
	          advice);
}

int calls_receive(struct calls *calls, const struct reply *reply)
{
	struct call *call = find(calls, reply->id);

	if (!call)
		return 0; /* a heartbeat's, or that of a slow call which has timed out */
	if (!call->sent)
		return -EPROTO;
	loop_keep_awake(calls->peer->loop);
	if (HASH_COUNT(calls->by_id) == 1)
		loop_expect_less(calls->peer->loop);
	if (reply->advice)
		log_advice(calls, reply->advice);
	return finish(call, reply->status, reply);
}

/* Ending a call may start others, but ends none, so the walks below are safe. */
void calls_lose_session(struct calls *calls, int status)
{
	struct call *call, *next;

	HASH_ITER(hh, calls->by_id, call, next) {
		if (call->sent && !request_is_repeatable(&call->request))
			finish(call, status, NULL);
		else
			call->sent = false;
	}
}

void calls_fail(struct calls *calls, int status)
{
	while (calls->by_id)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		finish(calls->by_id, status, NULL);
}

uint64_t calls_check(struct calls *calls, uint64_t now)
{
	uint64_t earliest = UINT64_MAX;
	struct call *call, *next;

	HASH_ITER(hh, calls->by_id, call, next) {
		if (call->deadline <= now && (call->options.flags & CALL_SLOW))
			finish(call, -ETIMEDOUT, NULL);
		else
			earliest = MIN(earliest, call->deadline);
	}
	return earliest;
}

struct calls *calls_create(struct peer *peer, void (*unblocked)(void *))
{
	struct calls *calls = calloc(1, sizeof(*calls));

	if (calls) {
		calls->peer = peer;
		timer_init(&calls->unblock, peer->loop, unblocked, peer);
	}
	return calls;
}

void calls_destroy(struct calls *calls)
{
	if (calls)
		timer_stop(&calls->unblock);
	free(calls);
}
