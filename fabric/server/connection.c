/* A control stream and its endpoint: the handshake, and the end. */
#include "fabric/server/internal.h"

#include <inttypes.h>

struct attach {
	const char *client, *provider;
	uint64_t attempt, timeout, received;
	bool resume;
	struct blob address;
};

void connection_end(struct connection *connection, const char *why)
{
	struct server *server = connection->server;
	struct session *session = connection->session;
	struct hold *hold, *next;

	endpoint_close(connection->endpoint);
	stream_close(connection->stream);
	timer_stop(&connection->deadline);
	if (session) {
		if (why)
			log_print(&server->loop->log, LOG_NOTICE, "client %s is cut off: %s",
			          connection->remote.text, why);
		session->connection = NULL;
		session->channel.stream = NULL;
		HASH_ITER(hh, session->holds, hold, next)
			hold_revoke(hold, false);
	} else {
		/* Strangers must not be able to fill the log. */
		if (why && clock_now() - server->last_refusal_logged > SECOND) {
			server->last_refusal_logged = clock_now();
			log_print(&server->loop->log, LOG_WARNING, "refused %s: %s",
			          connection->remote.text, why);
		}
		DL_DELETE(server->handshakes, connection);
		server->handshake_count--;
	}
	free(connection);
}

static int read_attach(const json_t *message, struct attach *attach, struct error *error)
{
	uint64_t version = 0;

	if (wire_member_decode(message, "dmafs", OFFSET_MAX, &version) ||
	    version != PROTOCOL_VERSION)
		return fail(error, -EPROTO, "the peer speaks protocol %d, and the client %" PRIu64,
		            PROTOCOL_VERSION, version);
	attach->client = json_string_value(json_object_get(message, "client"));
	attach->provider = json_string_value(json_object_get(message, "provider"));
	attach->resume = !wire_member_decode(message, "resume", OFFSET_MAX, &attach->received);
	if (!attach->client || strlen(attach->client) != CLIENT_ID_SIZE - 1 || !attach->provider ||
	    wire_member_decode(message, "attempt", OFFSET_MAX, &attach->attempt) ||
	    wire_member_decode(message, "timeout", TIMEOUT_MAX / MILLISECOND, &attach->timeout) ||
	    attach->timeout < TIMEOUT_MIN / MILLISECOND ||
	    wire_blob_decode(json_object_get(message, "address"), &attach->address))
		return fail(error, -EPROTO, "the handshake is malformed");
	attach->timeout *= MILLISECOND;
	return 0;
}

static bool has_full_key(const struct connection *connection)
{
	return stream_key(connection->stream) == &connection->server->keys[0];
}

static bool may_use(const struct connection *connection, const struct transport_info *info)
{
	return !info->unprotected || has_full_key(connection);
}

static int open_endpoint(struct connection *connection, const struct attach *attach,
                         struct error *error)
{
	struct server *server = connection->server;
	union socket_address local = socket_local_address(stream_fd(connection->stream));
	union socket_address remote = socket_remote_address(stream_fd(connection->stream));

	for (size_t i = 0; i < network_count(server->network); i++) {
		struct transport *transport = network_choice(server->network, i);
		int status;

		if (strcmp(transport_info(transport)->name, attach->provider) != 0)
			continue;
		if (!may_use(connection, transport_info(transport)))
			return fail(error, -EACCES,
			            "provider %s is only for holders of the full key",
			            attach->provider);
		status = network_transport(server->network, i, &local, &transport, error);
		if (status)
			return status;
		transport_listen(transport, tag_landed, server);
		status = endpoint_open(transport, &local, server->data_ports, &connection->endpoint,
		                       error);
		if (!status)
			status = endpoint_connect(connection->endpoint, &attach->address, &remote,
			                          error);
		return status;
	}
	return fail(error, -EPROTO, "the peer does not offer that provider");
}

/* A session that has lost its connection gives way to a client that is here. */
static int make_room_for_session(struct server *server, struct error *error)
{
	if (HASH_COUNT(server->sessions) < SESSIONS_MAX)
		return 0;
	for (struct session *session = server->sessions; session; session = session->hh.next) {
		if (!session->connection) {
			session_end(session, "another client needs its place");
			return 0;
		}
	}
	return fail(error, -EUSERS, "the peer has its limit of %d connections", SESSIONS_MAX);
}

/*
 * Ends what the same client had before. Once the client hears of this connection, it knows that
 * none of its earlier writes can still land. `*kept` is its session if that goes on.
 */
static int fence(struct server *server, const struct attach *attach, bool may_write,
                 struct session **kept, struct error *error)
{
	struct session *session;

	HASH_FIND_STR(server->sessions, attach->client, session);
	*kept = NULL;
	if (session && (session->may_write != may_write || attach->attempt <= session->attempt))
		return fail(error, -EPROTO, "the handshake is out of date");
	if (session && session->connection)
		connection_end(session->connection, "it has connected again");
	if (session && attach->resume && channel_can_resume(&session->channel, attach->received))
		*kept = session;
	else if (session)
		session_end(session, "it has started afresh");
	else
		return make_room_for_session(server, error);
	return 0;
}

static int attach_client(struct connection *connection, const json_t *message, struct error *error)
{
	struct server *server = connection->server;
	bool may_write = has_full_key(connection);
	struct wire_extent guard = { .size = server->guard.size };
	struct session *session, *kept;
	struct attach attach;
	int status = read_attach(message, &attach, error);

	if (!status)
		status = fence(server, &attach, may_write, &kept, error);
	if (!status)
		status = open_endpoint(connection, &attach, error);
	if (!status)
		status = endpoint_export(connection->endpoint, &server->guard, server->guard.memory,
		                         ACCESS_READ, &guard.address, &guard.key, error);
	if (status)
		return status;
	session = kept ? kept : session_create(server, attach.client, may_write);
	if (!session)
		return fail(error, -ENOMEM, "the peer is out of memory");

	timer_stop(&connection->deadline);
	DL_DELETE(server->handshakes, connection);
	server->handshake_count--;
	connection->session = session;
	session->connection = connection;
	session->remote = connection->remote;
	session->attempt = attach.attempt;
	session->timeout = attach.timeout;
	session_heard(session);
	log_print(&server->loop->log, LOG_INFO, "client %s is %s on %s%s", connection->remote.text,
	          kept ? "back" : "connected", attach.provider, may_write ? "" : ", to read only");

	stream_send(connection->stream,
	            json_pack("{sososIsoso*}", "address",
	                      wire_blob_encode(endpoint_address(connection->endpoint)), "guard",
	                      wire_extent_encode(&guard), "seed", (json_int_t)server->guard_seed,
	                      "root", node_attributes(server->root), "resumed",
	                      kept ? json_integer((json_int_t)kept->channel.received) : NULL));
	channel_resume(&session->channel, connection->stream, kept ? attach.received : 0);
	return 0;
}

static void on_message(void *context, json_t *message)
{
	struct connection *connection = context;
	struct server *server = connection->server;
	struct error error;
	int status;

	if (connection->session) {
		request_receive(connection->session, message);
		requests_run_ready(server);
		return;
	}
	status = attach_client(connection, message, &error);
	if (status) {
		stream_send(connection->stream,
		            json_pack("{ssso*}", "error", wire_error_name(status), "message",
		                      json_string(error.text)));
		connection_end(connection, error.text);
	}
}

static void on_ended(void *context, int status, const char *why)
{
	struct connection *connection = context;
	struct session *session = connection->session;

	if (session && (status == -EPROTO || session->channel.broken))
		session_end(session, why);
	else
		connection_end(connection, session || status != -ECONNRESET ? why : NULL);
}

static void on_deadline(void *context)
{
	connection_end(context, "its handshake took too long");
}

static void greet(void *context)
{
	const struct connection *connection = context;
	const struct server *server = connection->server;
	json_t *providers = json_array();

	for (size_t i = 0; i < network_count(server->network); i++) {
		const struct transport_info *info =
			transport_info(network_choice(server->network, i));

		if (may_use(connection, info))
			json_array_append_new(providers, json_pack("{ssss}", "name", info->name,
			                                           "wire", info->wire));
	}
	stream_send(connection->stream, json_pack("{sissso}", "dmafs", PROTOCOL_VERSION, "instance",
	                                          server->instance, "providers", providers));
}

void connection_accept(struct server *server, int fd)
{
	static const struct stream_handler handler = { on_message, on_ended };
	union socket_address remote = socket_remote_address(fd);
	struct stream *stream = stream_accept(server->loop, server->tls, fd);
	struct connection *connection = stream ? calloc(1, sizeof(*connection)) : NULL;

	if (!connection) {
		stream_close(stream);
		return;
	}
	/* Dropping the oldest lets a real client in while strangers hold sockets open. */
	if (server->handshake_count == HANDSHAKES_MAX)
		connection_end(server->handshakes, "too many handshakes are under way");
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
	DL_APPEND(server->handshakes, connection);
	server->handshake_count++;

	connection->server = server;
	connection->stream = stream;
	connection->remote = socket_address_format(&remote);
	timer_init(&connection->deadline, server->loop, on_deadline, connection);
	timer_start(&connection->deadline, server->timeout);
	stream_set_handler(stream, &handler, connection);
	stream_when_secured(stream, greet);
}
