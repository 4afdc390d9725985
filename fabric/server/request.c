/* Running a client's requests, now or after they have waited. */
#include "fabric/server/internal.h"

#include <stdarg.h>

#define WAITING_WEIGHT_MAX (4 * KIB)

struct operation {
	const char *name;
	int (*serve)(struct request *request);
	bool writes;
};

static void finish(struct request *request, int status);

static int serve_cancel(struct request *request)
{
	struct request *waiting;
	uint64_t id;

	if (wire_member_decode(request->message, "request", OFFSET_MAX, &id))
		return -EPROTO;
	DL_FOREACH2(request->session->requests, waiting, session_next) {
		if (waiting->id == id && (waiting->lock_buffer || waiting->cancellable)) {
			finish(waiting, -EINTR);
			break;
		}
	}
	return 0;
}

static int serve_busy(struct request *request)
{
	endpoint_expect(request->session->connection->endpoint);
	return 0;
}

static const struct operation operations[] = {
	{ "lookup", serve_lookup, false }, { "stat", serve_stat, false },
	{ "map", serve_map, false },       { "extend", serve_extend, true },
	{ "open", serve_open, false },     { "close", serve_close, false },
	{ "make", serve_make, true },      { "remove", serve_remove, true },
	{ "rename", serve_rename, true },  { "set", serve_set, true },
	{ "list", serve_list, false },     { "readlink", serve_readlink, false },
	{ "space", serve_space, false },   { "allocate", serve_allocate, true },
	{ "sync", serve_sync, false },     { "lock", serve_lock, false },
	{ "scrub", serve_scrub, true },    { "recalled", serve_recalled, false },
	{ "cancel", serve_cancel, false }, { "ping", serve_ping, false },
	{ "busy", serve_busy, false },     { "watch", serve_watch, false },
	{ "wrote", serve_wrote, true },
};

static void unpark(struct request *request)
{
	if (request->queue)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
		DL_DELETE(*request->queue, request);
	request->queue = NULL;
}

int request_park(struct request *request, struct request **queue)
{
	unpark(request);
	request->queue = queue;
	DL_APPEND(*queue, request);
	return PARKED;
}

int request_await_space(struct request *request)
{
	struct server *server = request->session->server;

	/*
	 * That may free the very node that the request is about, so it starts again. It does so
	 * only once, or others' removals could hold it up for ever.
	 */
	if (!request->swept && nodes_end_lingering(server)) {
		request->swept = true;
		timer_ensure(&server->ready_timer, 0);
		return request_park(request, &server->ready);
	}
	if (!request->ticket)
		request->ticket = server->zeroings_begun;
	if (server->zeroings_ended >= request->ticket)
		return 0;
	return request_park(request, &server->space_waiters);
}

void requests_wake(struct server *server, struct request **queue)
{
	if (*queue)
		timer_ensure(&server->ready_timer, 0);
	while (*queue)
		request_park(*queue, &server->ready);
}

void request_free(struct request *request)
{
	struct session *session = request->session;

	unpark(request);
	job_cancel(request->job);
	DL_DELETE2(session->requests, request, session_prev, session_next);
	session->request_count--;
	json_decref(request->message);
	json_decref(request->reply);
	free(request);
}

/* A mount answers for the peer's root by itself, so every reply brings news of it. */
static void tell_of_root(struct request *request)
{
	struct session *session = request->session;
	const struct node *root = session->server->root;

	if ((session->root_told.tv_sec != root->ctime.tv_sec ||
	     session->root_told.tv_nsec != root->ctime.tv_nsec) &&
	    !request_put(request, "root", node_attributes(root)))
		session->root_told = root->ctime;
}

/* A request with no id wants no reply. */
static void finish(struct request *request, int status)
{
	if (request->id) {
		bool lost = request_put(request, "re", json_integer((json_int_t)request->id));

		if (status)
			lost |= request_put(request, "error", json_string(wire_error_name(status)));
		tell_of_root(request);
		channel_send(&request->session->channel, lost ? NULL : json_incref(request->reply));
	}
	request_free(request);
}

/* About what a value costs in memory, up to two levels down. Any deeper costs too much. */
static size_t weight(const json_t *value)
{
	size_t total = 64 + json_string_length(value), index;
	const json_t *item;

	json_array_foreach(value, index, item)
		total += json_is_integer(item) || json_is_boolean(item) || json_is_string(item)
		                 ? 64 + json_string_length(item)
		                 : WAITING_WEIGHT_MAX;
	return json_is_object(value) ? WAITING_WEIGHT_MAX : total;
}

/* A request keeps its message while it waits, so padding must not be able to fill our memory. */
static bool may_wait(const struct request *request)
{
	const json_t *value;
	size_t total = 0;
	const char *key;

	json_object_foreach(request->message, key, value)
		total += strlen(key) + weight(value);
	return total < WAITING_WEIGHT_MAX && request->session->request_count <= REQUESTS_MAX;
}

static void run(struct request *request)
{
	struct session *session = request->session;
	uint64_t changes = session->server->changes;
	int status;

	unpark(request);
	request->subject = (struct subject){ 0 };
	if (!request->operation)
		status = -EOPNOTSUPP;
	else if (request->operation->writes && !session->may_write)
		status = -EACCES;
	else
		status = request->operation->serve(request);
	changes = session->server->changes - changes;
	if (changes)
		leases_wait_out(session);
	if (request->subject.complete && request->id)
		lease_offer(request, changes);

	if (status == -EPROTO)
		session_end(session, "it sent a malformed request");
	else if (status != PARKED)
		finish(request, status);
	else if (!may_wait(request))
		session_end(session, "its waiting requests are too many or too large");
}

void requests_run_ready(void *context)
{
	struct server *server = context;

	while (server->ready)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): running takes it off the list */
		run(server->ready);
}

void request_receive(struct session *session, json_t *message)
{
	const char *name = json_string_value(json_object_get(message, "op"));
	struct request *request;

	if (!name || channel_receive(&session->channel, message)) {
		session_end(session, "it sent a malformed request");
		return;
	}
	if (!strcmp(name, "bye")) {
		session_end(session, "it has left");
		return;
	}
	request = calloc(1, sizeof(*request));
	if (!request) {
		session_end(session, "the peer is out of memory");
		return;
	}
	session_heard(session);
	request->session = session;
	request->message = json_incref(message);
	request->reply = json_object();
	wire_member_decode(message, "id", OFFSET_MAX, &request->id);
	DL_APPEND2(session->requests, request, session_prev, session_next);
	session->request_count++;

	for (size_t i = 0; i < ARRAY_SIZE(operations) && !request->operation; i++)
		if (!strcmp(operations[i].name, name))
			request->operation = &operations[i];
	if (strcmp(name, "ping") != 0)
		loop_expect_event(session->server->loop);
	run(request);
}

int request_put(struct request *request, const char *name, json_t *value)
{
	return json_object_set_new_nocheck(request->reply, name, value) ? -ENOMEM : 0;
}

int request_refuse(struct request *request, int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	request_put(request, "message", json_vsprintf(format, arguments));
	va_end(arguments);
	return status;
}

bool request_flag(const struct request *request, const char *name)
{
	return json_is_true(json_object_get(request->message, name));
}

int request_node(const struct request *request, const char *member, struct node **node)
{
	uint64_t id;

	if (wire_member_decode(request->message, member, OFFSET_MAX, &id))
		return -EPROTO;
	*node = node_find(request->session->server, id);
	return *node ? 0 : -ESTALE;
}

int request_hold(const struct request *request, struct hold **hold)
{
	struct node *node;
	int status = request_node(request, "node", &node);

	if (status)
		return status;
	*hold = NULL;
	if (S_ISREG(node->mode))
		HASH_FIND_PTR(request->session->holds, &node->buffer, *hold);
	return *hold ? 0 : -EBADF;
}
