#include "fabric/client/connection.h"

#include "fabric/base/descriptors.h"
#include "fabric/base/job.h"
#include "fabric/transport/bundle.h"
#include "fabric/transport/probe.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A fresh SYN gets through sooner than one that TCP has backed off on. */
#define CONNECT_TIME_MAX SECOND
/* What a provider may yet take for its data connection. */
#define DESCRIPTORS_NEEDED 2

enum phase {
	PHASE_RESOLVING,
	PHASE_DIALING,   /* TCP, TLS, and the peer's greeting */
	PHASE_ATTACHING, /* we have sent our address, and await the peer's */
	PHASE_PROBING,   /* messages flow, and a first read is under way */
	PHASE_READY,
};

struct connection {
	struct connection_settings settings;
	const struct destination *to;
	enum phase phase;
	struct job *lookup;
	int lookup_status; /* why that could not be started */
	struct resolution found;
	unsigned tried;
	struct stream *stream;
	struct timer timer;
	uint64_t deadline;

	size_t choice;
	bool has_fallback;
	struct endpoint *endpoint;
	union socket_address path_ends[RAILS_MAX]; /* where each has the control port, or zero */
	struct remote guards;
	uint64_t guard_seed;
	struct probe probe;
};

union lookup {
	struct address address;
	struct resolution result;
};

_Static_assert(sizeof(union lookup) <= JOB_DATA_MAX, "a lookup must fit in a job");

int identity_create(struct identity *identity)
{
	uint8_t bytes[CLIENT_ID_LENGTH / 2];
	int status = random_fill(bytes, sizeof(bytes));

	hex_encode(identity->id, bytes, sizeof(bytes));
	identity->attempts = 0;
	return status;
}

/* Without descriptors any step can fail, and most then give some other cause. */
static int check_descriptors(struct error *error)
{
	int status = descriptors_check(DESCRIPTORS_NEEDED, error);

	return status ? fail(error, status, "this process %s", error->text) : 0;
}

static void give_up(struct connection *connection, int status, const char *why)
{
	struct error shortage;

	if (status != -ECONNREFUSED && status != -EPROTO && check_descriptors(&shortage))
		why = shortage.text;
	if (connection->has_fallback && status != -ECONNRESET)
		status = -EAGAIN;
	else if (status == -EAGAIN)
		status = -EIO;
	connection->settings.events->failed(connection->settings.context, connection, status, why);
}

void connection_describe_wait(const struct connection *connection, struct error *error)
{
	if (connection && connection->phase != PHASE_READY && check_descriptors(error))
		return;
	if (connection && connection->phase == PHASE_RESOLVING)
		error_format(error, "looking up %s takes too long", connection->to->address.host);
	else if (connection && connection->phase == PHASE_PROBING)
		error_format(error,
		             "it answers, but no transfer gets through on %s: check the fabric, "
		             "and that no firewall blocks its data_ports",
		             endpoint_info(connection->endpoint)->name);
	else
		error_format(error, "it does not answer");
}

static void on_probed(void *context, int status)
{
	struct connection *connection = context;
	const struct transport_info *info = endpoint_info(connection->endpoint);
	struct error error;

	if (!connection->probe.posted) {
		error_format(&error, "a first transfer on %s failed: %s%s", info->name,
		             strerror(-status),
		             status == -ENOMEM && info->pins
		                     ? "; check the memlock limit (ulimit -l)"
		                     : "");
		give_up(connection, status, error.text);
	} else if (status || connection->probe.word != guard_word(connection->guard_seed, 0)) {
		connection_describe_wait(connection, &error);
		give_up(connection, -EIO, error.text);
	} else {
		timer_stop(&connection->timer);
		connection->phase = PHASE_READY;
		connection->settings.events->ready(connection->settings.context);
	}
}

static int read_welcome(struct connection *connection, const message_t *message,
                        struct error *error)
{
	union socket_address remote = socket_remote_address(stream_fd(connection->stream));
	uint64_t time = connection->to->timeout / (connection->has_fallback ? 3 : 1);
	struct welcome welcome;
	int status;

	if (welcome_decode(message, &welcome))
		return fail(error, -EPROTO, "its handshake is malformed");
	if (welcome.status)
		return fail(error, -ECONNREFUSED, "it refuses us: %s", welcome.refusal);
	status = endpoint_connect(connection->endpoint, &welcome.address, &remote, error);
	if (status)
		return status;
	if (endpoint_import_key(connection->endpoint, &welcome.guard.key, &connection->guards.key))
		return fail(error, -EPROTO, "its handshake has a malformed key");
	connection->guards.address = welcome.guard.address;
	connection->guard_seed = welcome.seed;

	connection->phase = PHASE_PROBING;
	connection->deadline = clock_now() + time;
	timer_start(&connection->timer, time);
	if (!connection->settings.events->welcomed(connection->settings.context, &welcome))
		return fail(error, -ECONNRESET, "its session cannot go on");
	bundle_try_paths(connection->endpoint, connection->guards);
	probe_start(&connection->probe, connection->to->loop, connection->endpoint,
	            connection->guards, sizeof(uint64_t), on_probed, connection);
	return 0;
}

static const struct transport_info *info_of(const struct connection *connection, size_t choice)
{
	return transport_info(network_choice(connection->to->network, choice));
}

/* The peer's offer of this provider, with the same wire settings or, for `other_wire`, others. */
static const struct offer *find_offer(const struct greeting *greeting,
                                      const struct transport_info *ours, bool other_wire)
{
	for (const struct offer *offer = greeting->offers;
	     offer < greeting->offers + greeting->offer_count; offer++)
		if (!strcmp(offer->name, ours->name) &&
		    other_wire == (strcmp(offer->wire, ours->wire) != 0))
			return offer;
	return NULL;
}

/* The first of our choices, from `first` on, that the peer offers too. Or SIZE_MAX. */
static size_t find_shared(const struct connection *connection, const struct greeting *greeting,
                          size_t first)
{
	for (;
	     first < MIN(network_count(connection->to->network), connection->settings.choice_limit);
	     first++)
		if (find_offer(greeting, info_of(connection, first), false))
			return first;
	return SIZE_MAX;
}

static int explain_no_provider(const struct connection *connection, const struct greeting *greeting,
                               struct error *error)
{
	error_format(error, "no provider in common: it offers%s",
	             greeting->offer_count ? "" : " none to holders of this key");
	for (size_t i = 0; i < MIN(greeting->offer_count, NETWORK_CHOICES_MAX); i++)
		error_format(error, "%s %.64s (%.128s)", error->text, greeting->offers[i].name,
		             greeting->offers[i].wire);
	error_format(error, "%s, and we have", error->text);
	for (size_t i = 0; i < network_count(connection->to->network); i++)
		error_format(error, "%s %s (%s)", error->text, info_of(connection, i)->name,
		             info_of(connection, i)->wire);
	return fail(error, -EPROTO,
	            "%s; set -o provider, and the variables shown, alike on both sides",
	            error->text);
}

/* Both sides have a better provider than the one chosen, but set it up differently. */
static void warn_of_mismatch(const struct connection *connection, const struct greeting *greeting)
{
	for (size_t i = 0; i < connection->choice && !connection->settings.quiet; i++) {
		const struct transport_info *ours = info_of(connection, i);
		const struct offer *offer = find_offer(greeting, ours, true);

		if (offer && !find_offer(greeting, ours, false))
			log_print(&connection->to->loop->log, LOG_WARNING,
			          "peer %s cannot use %s: it has %.256s, and we have %s",
			          connection->to->name, ours->name, offer->wire, ours->wire);
	}
}

/* The control port is on the peer's cards too, if it listens on every address. */
static void note_path_ends(struct connection *connection, const struct greeting *greeting,
                           const struct card_list *cards, const struct path_list *paths)
{
	for (size_t i = 0; greeting->anywhere && i < paths->count; i++)
		if (paths->cards[i] != CARD_ANY)
			connection->path_ends[i] = socket_address_of(cards->hosts[paths->cards[i]],
			                                             connection->to->address.port);
}

static int open_endpoint(struct connection *connection, const struct greeting *greeting,
                         struct path_list *paths, struct error *error)
{
	struct pairing pairing = { connection->to->loop, connection->to->network,
		                   .local = socket_local_address(stream_fd(connection->stream)) };
	const struct offer *offer;
	int status;

	connection->choice = find_shared(connection, greeting, connection->settings.first_choice);
	if (connection->choice == SIZE_MAX)
		connection->choice = find_shared(connection, greeting, 0);
	if (connection->choice == SIZE_MAX)
		return explain_no_provider(connection, greeting, error);
	warn_of_mismatch(connection, greeting);
	connection->has_fallback =
		find_shared(connection, greeting, connection->choice + 1) != SIZE_MAX;
	pairing.choice = connection->choice;
	offer = find_offer(greeting, info_of(connection, connection->choice), false);
	status = check_descriptors(error)
	                 ?: pairing_propose(&pairing, &offer->cards, offer->host, paths,
	                                    &connection->endpoint, error);
	if (!status)
		note_path_ends(connection, greeting, &offer->cards, paths);
	return status ?: check_descriptors(error);
}

static int read_greeting(struct connection *connection, const message_t *message,
                         struct error *error)
{
	struct identity *identity = connection->settings.identity;
	char host[HOST_NAME_MAX + 1] = "";
	struct attach attach = { .host = host,
		                 .program = program_invocation_short_name,
		                 .pid = (uint64_t)getpid(),
		                 .timeout = connection->to->timeout,
		                 .pass = connection->to->pass,
		                 .takes_bounced = true,
		                 .takes_volumes = true };
	struct greeting greeting;
	int status;

	if (greeting_decode(message, &greeting))
		return fail(error, -EPROTO, "its greeting is malformed");
	if (greeting.refusal)
		return fail(error, -ECONNRESET, "%.256s", greeting.refusal);
	if (!connection->settings.events->greeted(connection->settings.context, &greeting,
	                                          &attach.resume))
		return fail(error, -EALREADY, "the old connection has recovered");
	connection->phase = PHASE_ATTACHING;
	status = open_endpoint(connection, &greeting, &attach.paths, error);
	if (status)
		return status;
	gethostname(host, sizeof(host));
	attach.version = MIN(greeting.version, PROTOCOL_VERSION);
	attach.client = identity->id;
	attach.attempt = ++identity->attempts;
	attach.provider = endpoint_info(connection->endpoint)->name;
	attach.address = *endpoint_address(connection->endpoint);
	stream_send(connection->stream, attach_encode(&attach));
	return 0;
}

static void on_message(void *context, message_t *message)
{
	struct connection *connection = context;
	struct error error;
	int status;

	if (connection->phase > PHASE_ATTACHING) {
		connection->settings.events->message(connection->settings.context, message);
		return;
	}
	status = (connection->phase == PHASE_DIALING ? read_greeting
	                                             : read_welcome)(connection, message, &error);
	if (status)
		give_up(connection, status, error.text);
}

static void dial_next(struct connection *connection, int status, const char *why);

static void on_ended(void *context, int status, const char *why)
{
	struct connection *connection = context;
	struct error error;

	/* Whatever answers there may not be the peer, so it can give no final no. */
	if (connection_is_detour(connection) && connection->phase == PHASE_DIALING) {
		dial_next(connection, -ETIMEDOUT, "it does not answer");
		return;
	}
	if (status == -EKEYREJECTED)
		error_format(
			&error,
			"it does not accept our key: copy the key file that the peer uses to %s",
			connection->to->key.path);
	else if (status == -ECONNREFUSED)
		error_format(&error, "%s: is dmafs serve listening on %s?", why,
		             address_format(&connection->to->address).text);
	else
		error_format(&error, "%s", why);

	if (!stream_connected(connection->stream))
		dial_next(connection, status, error.text);
	else
		connection->settings.events->failed(connection->settings.context, connection,
		                                    status, error.text);
}

/* A host that has refused the connection needs no other way to it. */
static const union socket_address *next_address(struct connection *connection, int last_status)
{
	const struct detours *detours = &connection->to->detours;
	unsigned index = connection->tried++;

	if (index < connection->found.count)
		return &connection->found.addresses[index];
	index -= connection->found.count;
	return index < detours->count && last_status != -ECONNREFUSED ? &detours->addresses[index]
	                                                              : NULL;
}

/* Tries the next of the name's addresses. If there is none, the last failure stands. */
static void dial_next(struct connection *connection, int status, const char *why)
{
	static const struct stream_handler handler = { on_message, on_ended };
	const struct destination *to = connection->to;
	const union socket_address *address;

	stream_close(connection->stream);
	connection->stream = NULL;
	while (!connection->stream && (address = next_address(connection, status))) {
		connection->stream = stream_connect(to->loop, to->tls, &to->key, address);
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
	timer_start(&connection->timer, MIN(to->timeout / 4, CONNECT_TIME_MAX));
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
	error_format(&error, "cannot look up %s: %s", connection->to->address.host,
	             gai_strerror(connection->found.status));
	dial_next(connection, -EADDRNOTAVAIL, error.text);
}

static void on_timer(void *context)
{
	struct connection *connection = context;
	uint64_t now = clock_now();
	struct error error;

	if (connection->phase == PHASE_RESOLVING && !connection->lookup) {
		error_format(&error, "cannot start a name lookup: %s",
		             strerror(-connection->lookup_status));
		dial_next(connection, -ENOMEM, error.text);
		return;
	}
	connection_describe_wait(connection, &error);
	if (connection->phase == PHASE_DIALING && !stream_connected(connection->stream))
		dial_next(connection, -ETIMEDOUT, error.text);
	else if (now >= connection->deadline)
		give_up(connection, -ETIMEDOUT, error.text);
	else
		timer_start(&connection->timer, connection->deadline - now);
}

struct connection *connection_start(const struct connection_settings *settings)
{
	const struct destination *to = settings->destination;
	struct connection *connection = malloc(sizeof(*connection));
	union lookup lookup = { .address = to->address };

	if (!connection)
		return NULL;
	*connection = (struct connection){ .settings = *settings,
		                           .to = to,
		                           .deadline = clock_now() + to->timeout };
	timer_init(&connection->timer, to->loop, on_timer, connection);
	timer_start(&connection->timer, 0);
	/* By name it goes through the C library, so that every source in nsswitch.conf counts. */
	resolve(&to->address, false, &connection->found);
	if (connection->found.status) {
		connection->lookup =
			job_start(to->loop, look_up, &lookup, sizeof(lookup), on_found, connection);
		connection->lookup_status = -errno;
	}
	return connection;
}

void connection_close(struct connection *connection)
{
	if (!connection)
		return;
	timer_stop(&connection->timer);
	job_cancel(connection->lookup);
	endpoint_close(connection->endpoint);
	probe_end(&connection->probe);
	stream_close(connection->stream);
	free(connection);
}

size_t connection_choice(const struct connection *connection)
{
	return connection->choice;
}

struct stream *connection_stream(const struct connection *connection)
{
	return connection->stream;
}

struct endpoint *connection_endpoint(const struct connection *connection)
{
	return connection->endpoint;
}

struct remote connection_guards(const struct connection *connection)
{
	return connection->guards;
}

bool connection_is_detour(const struct connection *connection)
{
	return connection->tried > connection->found.count;
}

struct detours connection_find_detours(const struct connection *connection, uint64_t limit)
{
	union socket_address present = socket_remote_address(stream_fd(connection->stream));
	struct detours detours = { 0 };

	for (size_t i = 0; i < RAILS_MAX && detours.count < DETOURS_MAX; i++) {
		const union socket_address *end = &connection->path_ends[i];

		if (end->any.sa_family && bundle_path_is_sound(connection->endpoint, i, limit) &&
		    (connection_is_detour(connection) || !socket_address_same_host(end, &present)))
			detours.addresses[detours.count++] = *end;
	}
	return detours;
}
