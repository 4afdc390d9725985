/* Making a connection: name lookup, TLS, the choice of a provider, and a first read. */
#include "fabric/client/internal.h"

#include <netdb.h>

/* A fresh SYN gets through sooner than one that TCP has backed off on. */
#define CONNECT_TIME_MAX SECOND
#define PROBE_RETRY_MIN MILLISECOND
#define PROBE_RETRY_MAX (50 * MILLISECOND)

union lookup {
	struct address address;
	struct resolution result;
};

_Static_assert(sizeof(union lookup) <= JOB_DATA_MAX, "a lookup must fit in a job");

static void dial_next(struct connection *connection, int status, const char *why);

static uint64_t timeout_of(const struct connection *connection)
{
	return connection->peer->client->timeout;
}

static void give_up(struct connection *connection, int status, const char *why)
{
	struct peer *peer = connection->peer;

	if (connection->has_fallback && connection->phase != PHASE_READY && status != -ECONNRESET) {
		peer->first_choice = connection->choice + 1;
		status = -EAGAIN;
	}
	peer_lose(peer, connection, status, why);
}

void connection_describe_wait(const struct connection *connection, struct error *error)
{
	if (connection && connection->peer->foreign)
		error_format(error,
		             "it does not answer: check its address and provider, and that its "
		             "program reads its completion queue");
	else if (connection && connection->phase == PHASE_RESOLVING)
		error_format(error, "looking up %s takes too long", connection->peer->address.host);
	else if (connection && connection->phase == PHASE_PROBING)
		error_format(error,
		             "it answers, but no transfer gets through on %s: check the fabric, "
		             "and that no firewall blocks its data_ports",
		             transport_info(connection->transport)->name);
	else
		error_format(error, "it does not answer");
}

static void on_probed(struct transfer *transfer, int status)
{
	struct connection *connection = CONTAINER_OF(transfer, struct connection, probe);
	struct error error;

	if (status && connection->peer->foreign) {
		give_up(connection, -EIO, "it refuses a read: check rkey, base and size");
		return;
	}
	if (status || (!connection->peer->foreign &&
	               connection->probe_word != guard_word(connection->guard_seed, 0))) {
		connection_describe_wait(connection, &error);
		give_up(connection, -EIO, error.text);
		return;
	}
	timer_stop(&connection->timer);
	connection->phase = PHASE_READY;
	peer_ready(connection->peer);
}

/* The provider says EAGAIN until it has connected, and wakes nobody when it has. */
static void post_probe(struct connection *connection)
{
	struct error error;
	int status;

	connection->probe_region.memory = (char *)&connection->probe_word;
	connection->probe_region.size = sizeof(connection->probe_word);
	connection->probe = (struct transfer){
		.region = &connection->probe_region,
		.memory = connection->probe_region.memory,
		.size = connection->peer->foreign ? 1 : connection->probe_region.size,
		.remote = connection->guards,
		.done = on_probed,
	};
	status = endpoint_post(connection->endpoint, &connection->probe);
	connection->probe_posted = !status;
	if (!status || status == -EAGAIN) {
		connection->retry =
			MIN(MAX(2 * connection->retry, PROBE_RETRY_MIN), PROBE_RETRY_MAX);
		timer_start(&connection->timer, connection->retry);
		return;
	}
	error_format(&error, "a first transfer on %s failed: %s",
	             transport_info(connection->transport)->name, strerror(-status));
	give_up(connection, status, error.text);
}

static int read_welcome(struct connection *connection, const json_t *message, struct error *error)
{
	union socket_address remote = socket_remote_address(stream_fd(connection->stream));
	const char *refusal = json_string_value(json_object_get(message, "message"));
	struct peer *peer = connection->peer;
	struct wire_extent guards;
	struct attributes root;
	struct blob address;
	uint64_t received;
	bool resumed = !wire_member_decode(message, "resumed", OFFSET_MAX, &received);
	int status;

	if (json_object_get(message, "error"))
		return fail(error, -ECONNREFUSED, "it refuses us: %s", refusal ? refusal : "?");
	if (wire_blob_decode(json_object_get(message, "address"), &address) ||
	    wire_extent_decode(json_object_get(message, "guard"), &guards) ||
	    guards.size != GUARD_WORDS * sizeof(uint64_t) ||
	    wire_member_decode(message, "seed", OFFSET_MAX, &connection->guard_seed) ||
	    wire_attributes_decode(json_object_get(message, "root"), &root) || !S_ISDIR(root.mode))
		return fail(error, -EPROTO, "its handshake is malformed");
	status = endpoint_connect(connection->endpoint, &address, &remote, error);
	if (status)
		return status;
	if (endpoint_import_key(connection->endpoint, &guards.key, &connection->guards.key))
		return fail(error, -EPROTO, "its handshake has a malformed key");
	connection->guards.address = guards.address;
	peer->status.root = root;

	connection->phase = PHASE_PROBING;
	connection->deadline =
		clock_now() + timeout_of(connection) / (connection->has_fallback ? 3 : 1);
	if (!peer_welcomed(peer, resumed ? &received : NULL))
		return fail(error, -ECONNRESET, "its session cannot go on");
	return 0;
}

static const char *offer_text(const json_t *offer, const char *name)
{
	const char *text = json_string_value(json_object_get(offer, name));

	return text ? text : "?";
}

/* The first of our choices, from `first` on, that the peer offers with the same wire settings. */
static size_t find_shared(const struct network *network, const json_t *offers, size_t first)
{
	for (; first < network_count(network); first++) {
		const struct transport_info *ours = transport_info(network_choice(network, first));
		const json_t *offer;
		size_t index;

		json_array_foreach(offers, index, offer)
			if (!strcmp(offer_text(offer, "name"), ours->name) &&
			    !strcmp(offer_text(offer, "wire"), ours->wire))
				return first;
	}
	return first;
}

static int explain_no_provider(const struct network *network, const json_t *offers,
                               struct error *error)
{
	error_format(error, "no provider in common: it offers%s",
	             json_array_size(offers) ? "" : " none to holders of this key");
	for (size_t i = 0; i < MIN(json_array_size(offers), NETWORK_CHOICES_MAX); i++)
		error_format(error, "%s %.64s (%.128s)", error->text,
		             offer_text(json_array_get(offers, i), "name"),
		             offer_text(json_array_get(offers, i), "wire"));
	error_format(error, "%s, and we have", error->text);
	for (size_t i = 0; i < network_count(network); i++) {
		const struct transport_info *ours = transport_info(network_choice(network, i));

		error_format(error, "%s %s (%s)", error->text, ours->name, ours->wire);
	}
	return fail(error, -EPROTO,
	            "%s; set -o provider, and the variables shown, alike on both sides",
	            error->text);
}

/* Both sides have a better provider than the one chosen, but set it up differently. */
static void warn_of_mismatch(const struct connection *connection, const json_t *offers)
{
	const struct peer *peer = connection->peer;

	for (size_t i = 0; i < connection->choice && !peer->has_been_up; i++) {
		const struct transport_info *ours =
			transport_info(network_choice(peer->client->network, i));
		const json_t *offer;
		size_t index;

		json_array_foreach(offers, index, offer)
			if (index < NETWORK_CHOICES_MAX &&
			    !strcmp(offer_text(offer, "name"), ours->name) &&
			    strcmp(offer_text(offer, "wire"), ours->wire) != 0)
				log_print(&peer->client->loop->log, LOG_WARNING,
				          "peer %s cannot use %s: it has %.256s, and we have %s",
				          peer->status.name, ours->name, offer_text(offer, "wire"),
				          ours->wire);
	}
}

static int choose_provider(struct connection *connection, const json_t *offers, struct error *error)
{
	union socket_address local = socket_local_address(stream_fd(connection->stream));
	struct network *network = connection->peer->client->network;
	size_t count = network_count(network);
	int status;

	connection->choice = find_shared(network, offers, connection->peer->first_choice);
	if (connection->choice >= count)
		connection->choice = find_shared(network, offers, 0);
	if (connection->choice >= count)
		return explain_no_provider(network, offers, error);
	warn_of_mismatch(connection, offers);
	connection->has_fallback = find_shared(network, offers, connection->choice + 1) < count;
	status = network_transport(network, connection->choice, &local, &connection->transport,
	                           error);
	if (status)
		return status;
	return endpoint_open(connection->transport, &local, (struct port_range){ 0 },
	                     &connection->endpoint, error);
}

static int read_greeting(struct connection *connection, const json_t *message, struct error *error)
{
	const char *instance = json_string_value(json_object_get(message, "instance"));
	struct peer *peer = connection->peer;
	uint64_t version = 0;
	int status;

	/* A later peer gives the newest version that it speaks, and speaks the older ones too. */
	if (wire_member_decode(message, "dmafs", OFFSET_MAX, &version) ||
	    version < PROTOCOL_VERSION || !instance || strlen(instance) >= sizeof(peer->instance))
		return fail(error, -EPROTO, "its greeting is malformed");
	if (!peer_greeted(peer, instance))
		return fail(error, -EALREADY, "the old connection has recovered");
	connection->phase = PHASE_ATTACHING;
	status = choose_provider(connection, json_object_get(message, "providers"), error);
	if (status)
		return status;

	stream_send(connection->stream,
	            json_pack("{sisssIsIsssoso*}", "dmafs", PROTOCOL_VERSION, "client", peer->id,
	                      "attempt", (json_int_t)++peer->attempts, "timeout",
	                      (json_int_t)(timeout_of(connection) / MILLISECOND), "provider",
	                      transport_info(connection->transport)->name, "address",
	                      wire_blob_encode(endpoint_address(connection->endpoint)), "resume",
	                      peer->has_session ? json_integer((json_int_t)peer->channel.received)
	                                        : NULL));
	return 0;
}

static void on_message(void *context, json_t *message)
{
	struct connection *connection = context;
	struct error error;
	int status;

	if (connection->phase > PHASE_ATTACHING) {
		peer_receive(connection->peer, message);
		return;
	}
	status = connection->phase == PHASE_DIALING ? read_greeting(connection, message, &error)
	                                            : read_welcome(connection, message, &error);
	if (status)
		give_up(connection, status, error.text);
	else if (connection->phase == PHASE_PROBING)
		post_probe(connection);
}

static void on_ended(void *context, int status, const char *why)
{
	struct connection *connection = context;
	struct error error;

	if (status == -EKEYREJECTED)
		error_format(
			&error,
			"it does not accept our key: copy the key file that the peer uses to %s",
			connection->peer->key.path);
	else if (status == -ECONNREFUSED)
		error_format(&error, "%s: is dmafs serve listening on %s?", why,
		             connection->peer->status.address.text);
	else
		error_format(&error, "%s", why);

	if (!stream_connected(connection->stream))
		dial_next(connection, status, error.text);
	else
		peer_lose(connection->peer, connection, status, error.text);
}

/* Tries the next of the name's addresses. If there is none, the last failure stands. */
static void dial_next(struct connection *connection, int status, const char *why)
{
	static const struct stream_handler handler = { on_message, on_ended };
	struct peer *peer = connection->peer;

	stream_close(connection->stream);
	connection->stream = NULL;
	while (!connection->stream && connection->tried < connection->found.count) {
		connection->stream =
			stream_connect(peer->client->loop, peer->client->tls, &peer->key,
		                       &connection->found.addresses[connection->tried++]);
		if (!connection->stream) {
			status = -errno;
			why = strerror(errno);
		}
	}
	if (!connection->stream) {
		give_up(connection, status, why);
		return;
	}
	connection->phase = PHASE_DIALING;
	stream_set_handler(connection->stream, &handler, connection);
	timer_start(&connection->timer, MIN(timeout_of(connection) / 4, CONNECT_TIME_MAX));
}

static void look_up(void *data)
{
	union lookup *lookup = data;
	struct address address = lookup->address;

	resolve(&address, true, &lookup->result);
}

static void on_found(void *context, const void *data)
{
	struct connection *connection = context;
	struct error error;

	connection->lookup = NULL;
	connection->found = ((const union lookup *)data)->result;
	error_format(&error, "cannot look up %s: %s", connection->peer->address.host,
	             gai_strerror(connection->found.status));
	dial_next(connection, -EADDRNOTAVAIL, error.text);
}

/* A region needs no handshake, so its connection starts at the first read. */
static void start_foreign(struct connection *connection)
{
	struct error error;
	int status;

	peer_greeted(connection->peer, "");
	connection->phase = PHASE_PROBING;
	status = foreign_connect(connection, &error);
	if (status)
		give_up(connection, status, error.text);
	else
		post_probe(connection);
}

static void on_timer(void *context)
{
	struct connection *connection = context;
	uint64_t now = clock_now();
	struct error error;

	connection_describe_wait(connection, &error);
	if (connection->phase == PHASE_RESOLVING && connection->peer->foreign)
		start_foreign(connection);
	else if (connection->phase == PHASE_RESOLVING && !connection->lookup)
		dial_next(connection, -ENOMEM, "cannot start a name lookup");
	else if (connection->phase == PHASE_DIALING && !stream_connected(connection->stream))
		dial_next(connection, -ETIMEDOUT, error.text);
	else if (now >= connection->deadline)
		give_up(connection, -ETIMEDOUT, error.text);
	else if (connection->phase == PHASE_PROBING && !connection->probe_posted)
		post_probe(connection);
	else
		timer_start(&connection->timer, connection->deadline - now);
}

struct connection *connection_start(struct peer *peer)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	union lookup lookup = { .address = peer->address };

	if (!connection)
		return NULL;
	connection->peer = peer;
	connection->deadline = clock_now() + timeout_of(connection);
	timer_init(&connection->timer, peer->client->loop, on_timer, connection);
	timer_start(&connection->timer, 0);
	if (peer->foreign)
		return connection;
	/* By name it goes through the C library, so that every source in nsswitch.conf counts. */
	resolve(&peer->address, false, &connection->found);
	if (connection->found.status)
		connection->lookup = job_start(peer->client->loop, look_up, &lookup, sizeof(lookup),
		                               on_found, connection);
	return connection;
}

void connection_close(struct connection *connection)
{
	if (!connection)
		return;
	timer_stop(&connection->timer);
	job_cancel(connection->lookup);
	endpoint_close(connection->endpoint);
	region_revoke(&connection->probe_region);
	stream_close(connection->stream);
	free(connection);
}
