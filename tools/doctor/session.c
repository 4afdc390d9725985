#include "tools/doctor/session.h"

#include "fabric/control/stream.h"
#include "fabric/control/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A peer gives every writer a third of the shortest timeout among them, so ours must not be short.
 */
#define SESSION_TIMEOUT_MIN (10 * SECOND)

static void on_tick(void *context UNUSED)
{
}

bool route_iterate(struct route *route, uint64_t deadline)
{
	if (route->daemon->told_to_stop || clock_now() >= deadline)
		return false;
	timer_ensure(&route->tick, MILLISECOND);
	loop_iterate(&route->daemon->loop);
	return true;
}

int route_network(struct route *route, const struct fabric_settings *fabric, const char *provider,
                  bool target, struct network **network, size_t *choice, struct error *error)
{
	struct fabric_settings one_lane = *fabric;
	int status;

	/* The checks of fencing need each transfer to have begun when its post returns. */
	one_lane.lanes = 1;
	status = network_open(&route->daemon->loop, &one_lane,
	                      route->addresses.addresses[0].any.sa_family, target, network, error);

	if (status)
		return status;
	for (*choice = 0; *choice < network_count(*network); ++*choice)
		if (!strcmp(transport_info(network_choice(*network, *choice))->name, provider))
			return 0;
	return fail(error, -ENODEV, "provider %s does not open a second time", provider);
}

int route_open(struct route *route, struct daemon *daemon, const struct fabric_settings *fabric,
               const struct peer_settings *peer, const char *provider, struct error *error)
{
	*route = (struct route){ .daemon = daemon,
		                 .timeout = fabric->timeout,
		                 .key = malloc(sizeof(*route->key)),
		                 .tls = tls_for_client() };
	timer_init(&route->tick, &daemon->loop, on_tick, NULL);
	if (!route->key || !route->tls)
		return fail(error, -ENOMEM, "out of memory");
	resolve(&peer->address, true, &route->addresses);
	if (route->addresses.status)
		return fail(error, -EHOSTDOWN, "%s does not resolve", peer->address.host);
	return key_load(route->key, peer->key_file ?: fabric->key_file, error)
	               ?: route_network(route, fabric, provider, false, &route->network,
	                                &route->choice, error);
}

void route_close(struct route *route)
{
	timer_stop(&route->tick);
	network_close(route->network);
	tls_free(route->tls);
	free(route->key);
}

static void on_ended(void *context, int status UNUSED, const char *why)
{
	struct session *session = context;

	error_format(&session->ending, "%s", why);
	timer_stop(&session->heartbeat);
	stream_close(session->stream);
	session->stream = NULL;
}

static void on_message(void *context, json_t *message)
{
	struct session *session = context;
	const char *op = json_string_value(json_object_get(message, "op"));

	session->received += json_object_get(message, "ack") != NULL;
	if (!op) {
		json_decref(session->answer);
		session->answer = json_incref(message);
	} else if (!strcmp(op, "recall")) {
		/* Another client waits for the file. A connection that ends gives it up at once. */
		session->recalled = true;
		on_ended(session, 0, "the peer has recalled the file");
	}
}

/* Takes over the reference. */
static void send_request(struct session *session, json_t *request)
{
	json_object_set_new(request, "ack", json_integer((json_int_t)session->received));
	stream_send(session->stream, request);
}

/* A peer that its provider cannot wake looks for transfers only while it hears "busy". */
static void on_heartbeat(void *context)
{
	struct session *session = context;
	bool busy = session->endpoint && endpoint_info(session->endpoint)->needs_notice;

	send_request(session, json_pack("{ss}", "op", busy ? "busy" : "ping"));
	timer_start(&session->heartbeat, busy ? NOTICE_INTERVAL : SECOND);
}

static int explain_end(const struct session *session, struct error *error)
{
	return fail(error, -ECONNRESET, "the connection has ended: %s", session->ending.text);
}

/* Waits for the next message that is no request, and leaves it in `answer`. */
static int await_answer(struct session *session, struct error *error)
{
	uint64_t deadline = clock_now() + session->route->timeout;
	const char *name, *advice;

	json_decref(session->answer);
	session->answer = NULL;
	while (!session->answer && session->stream && route_iterate(session->route, deadline))
		;
	if (!session->answer && session->stream)
		return fail(error, -ETIMEDOUT, "the peer does not answer");
	if (!session->answer)
		return explain_end(session, error);
	name = json_string_value(json_object_get(session->answer, "error"));
	advice = json_string_value(json_object_get(session->answer, "message"));
	return name ? fail(error, -EIO, "the peer refuses: %s", advice ?: name) : 0;
}

static int malformed(struct error *error)
{
	return fail(error, -EPROTO, "the peer's answer is malformed");
}

static int await_greeting(struct session *session, struct error *error)
{
	static const struct stream_handler handler = { on_message, on_ended };
	struct route *route = session->route;
	int status = -EHOSTDOWN;

	for (unsigned i = 0; status && i < route->addresses.count; i++) {
		stream_close(session->stream);
		session->stream = stream_connect(&route->daemon->loop, route->tls, route->key,
		                                 &route->addresses.addresses[i]);
		if (!session->stream) {
			status = fail(error, -errno, "cannot connect: %m");
			continue;
		}
		stream_set_handler(session->stream, &handler, session);
		status = await_answer(session, error);
		if (!status) {
			route->addresses.addresses[0] = route->addresses.addresses[i];
			route->addresses.count = 1;
		}
	}
	return status;
}

static void note_offer(struct route *route, const json_t *greeting)
{
	const json_t *providers = json_object_get(greeting, "providers");
	struct error *text = &route->offered;

	*text->text = '\0';
	for (size_t i = 0; i < json_array_size(providers); i++) {
		const char *name, *wire;

		if (!json_unpack(json_array_get(providers, i), "{ssss}", "name", &name, "wire",
		                 &wire))
			error_format(text, "%s%s%s (%s)", text->text, *text->text ? ", " : "", name,
			             wire);
	}
}

static int import_extent(struct session *session, const json_t *json, struct remote_extent *to)
{
	struct wire_extent extent;

	if (wire_extent_decode(json, &extent))
		return -EPROTO;
	*to = (struct remote_extent){ extent.size, { .address = extent.address } };
	return endpoint_import_key(session->endpoint, &extent.key, &to->start.key);
}

static int attach(struct session *session, struct error *error)
{
	struct route *route = session->route;
	struct transport *transport;
	struct blob address;
	int status;

	route->local = socket_local_address(stream_fd(session->stream));
	status = network_rail_from(route->network, route->choice, 0, &route->local, &transport,
	                           error);
	if (!status)
		status = endpoint_open(transport, &route->local, (struct port_range){ 0 },
		                       &session->endpoint, error);
	if (status)
		return status;
	stream_send(session->stream,
	            json_pack("{sisssisIssso}", "dmafs", PROTOCOL_VERSION_MIN, "client",
	                      session->client, "attempt", session->attempt, "timeout",
	                      (json_int_t)(MAX(route->timeout, SESSION_TIMEOUT_MIN) / MILLISECOND),
	                      "provider", transport_info(transport)->name, "address",
	                      wire_blob_encode(endpoint_address(session->endpoint))));
	status = await_answer(session, error);
	if (status)
		return status;
	if (wire_blob_decode(json_object_get(session->answer, "address"), &address) ||
	    wire_member_decode(session->answer, "seed", OFFSET_MAX, &session->guard_seed))
		return malformed(error);
	status = endpoint_connect(session->endpoint, &address, &route->addresses.addresses[0],
	                          error);
	if (!status &&
	    (import_extent(session, json_object_get(session->answer, "guard"), &session->guard) ||
	     session->guard.size != GUARD_WORDS * sizeof(uint64_t)))
		return malformed(error);
	return status;
}

int session_connect(struct session *session, struct route *route, const struct session *replaced,
                    struct error *error)
{
	uint8_t client[sizeof(session->client) / 2];
	int status = random_fill(client, sizeof(client));

	*session =
		(struct session){ .route = route, .attempt = replaced ? replaced->attempt + 1 : 1 };
	if (status)
		return fail(error, status, "cannot get random bytes: %s", strerror(-status));
	hex_encode(session->client, client, sizeof(client));
	if (replaced)
		memcpy(session->client, replaced->client, sizeof(session->client));
	timer_init(&session->heartbeat, &route->daemon->loop, on_heartbeat, session);
	status = await_greeting(session, error);
	if (!status) {
		note_offer(route, session->answer);
		status = session->stream ? attach(session, error) : explain_end(session, error);
	}
	if (status && session->stream)
		on_ended(session, status, error->text);
	if (session->stream)
		timer_start(&session->heartbeat, 0);
	return status;
}

/* Sends a request that gives a layout, and adds its extents, whose end `*covered` follows. */
static int fetch_extents(struct session *session, json_t *request, uint64_t *covered,
                         struct error *error)
{
	struct remote_memory *file = &session->file;
	struct remote_extent *extents;
	const json_t *json;
	struct wire_layout layout;
	size_t count;
	int status;

	json_object_set_new(request, "id", json_integer((json_int_t)++session->requests));
	if (session->stream)
		send_request(session, request);
	else
		json_decref(request);
	status = await_answer(session, error);
	if (status)
		return status;
	json = json_object_get(session->answer, "layout");
	status = wire_layout_decode(json, &layout);
	free(layout.extents);
	if (status)
		return malformed(error);
	count = layout.extent_count;
	if (!count || layout.from != *covered)
		return fail(error, -EIO, "the file has changed meanwhile");
	extents = reallocarray(file->extents, file->count + count, sizeof(*extents));
	if (!extents)
		return fail(error, -ENOMEM, "out of memory");
	file->extents = extents;
	for (size_t i = 0; i < count; i++) {
		if (import_extent(session, json_array_get(json_object_get(json, "extents"), i),
		                  &extents[file->count]))
			return malformed(error);
		*covered += extents[file->count++].size;
	}
	return 0;
}

int session_open_file(struct session *session, uint64_t node, bool write, uint64_t size,
                      struct error *error)
{
	uint64_t covered = 0;
	int status = fetch_extents(
		session,
		json_pack("{sssIsb}", "op", "open", "node", (json_int_t)node, "write", write),
		&covered, error);

	session->file.endpoint = session->endpoint;
	while (!status && covered < size)
		status = fetch_extents(session,
		                       json_pack("{sssIsI}", "op", "map", "node", (json_int_t)node,
		                                 "from", (json_int_t)covered),
		                       &covered, error);
	return status;
}

int session_leave(struct session *session, struct error *error)
{
	uint64_t deadline = clock_now() + session->route->timeout;

	timer_stop(&session->heartbeat);
	if (session->stream)
		send_request(session, json_pack("{ss}", "op", "bye"));
	while (session->stream && route_iterate(session->route, deadline))
		;
	return session->stream ? fail(error, -ETIMEDOUT, "the peer does not end the session") : 0;
}

void session_close(struct session *session)
{
	struct error ignored;

	if (!session->route)
		return;
	endpoint_close(session->endpoint);
	session_leave(session, &ignored);
	stream_close(session->stream);
	json_decref(session->answer);
	free(session->file.extents);
	*session = (struct session){ 0 };
}

char session_guard_byte(const struct session *session, size_t offset)
{
	uint64_t word = guard_word(session->guard_seed, offset / sizeof(word));

	return ((const char *)&word)[offset % sizeof(word)];
}
