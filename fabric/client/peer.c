/*
 * A peer's state, and the deadlines that move it.
 *
 *   connecting --ready--> up --link breaks--> connecting
 *   connecting or up --a deadline passes, or it refuses--> down --ready--> up
 *
 * The session, with its open files and locks, lasts until the peer is down.
 */
#include "fabric/client/internal.h"

#define BACK_OFF_MIN (20 * MILLISECOND)
#define BACK_OFF_MAX SECOND

const struct peer_status *peer_status(const struct peer *peer)
{
	return &peer->status;
}

const char *peer_state_name(enum peer_state state)
{
	static const char *const names[] = { "connecting", "up", "down" };

	return names[state];
}

static void set_state(struct peer *peer, enum peer_state state, const char *why)
{
	const struct client *client = peer->client;

	if (why)
		error_format(&peer->status.last_error, "%s", why);
	if (peer->status.state == state)
		return;
	peer->status.state = state;
	log_print(&client->loop->log, state == PEER_UP ? LOG_INFO : LOG_WARNING,
	          "peer %s is %s%s%s", peer->status.name, peer_state_name(state), why ? ": " : "",
	          why ? why : "");
	if (client->events.state_changed)
		client->events.state_changed(client->events.context, peer);
}

static void close_candidate(struct peer *peer)
{
	connection_close(peer->candidate);
	peer->candidate = NULL;
}

/* The state must no longer be up, or ios would start again at once. */
static void close_connection(struct peer *peer)
{
	if (!peer->connection)
		return;
	connection_close(peer->connection);
	peer->connection = NULL;
	peer->channel.stream = NULL;
	peer->status.transport = NULL;
	peer->connections++;
	timer_stop(&peer->repost);
	lease_drop(&peer->lease);
	layouts_void(peer);
	share_withdraw(peer);
}

static void end_session(struct peer *peer)
{
	peer->has_session = false;
	channel_reset(&peer->channel);
	lockers_lose(peer);
}

static void fail_everything(struct peer *peer, int status)
{
	close_candidate(peer);
	close_connection(peer);
	end_session(peer);
	calls_fail(peer, status);
	while (peer->queued)
		io_finish(peer->queued, status);
}

static void schedule_redial(struct peer *peer)
{
	uint64_t longest = peer->status.state == PEER_DOWN
	                           ? BACK_OFF_MAX
	                           : heartbeat_interval(peer->client->timeout) / 4;

	timer_start(&peer->redial, MIN(peer->back_off, longest));
	peer->back_off = MIN(MAX(2 * peer->back_off, BACK_OFF_MIN), BACK_OFF_MAX);
}

static void go_down(struct peer *peer, int status, const char *why)
{
	set_state(peer, PEER_DOWN, why);
	fail_everything(peer, status);
	timer_stop(&peer->tick);
	peer->silent_since = 0;
	peer->first_choice = 0;
	schedule_redial(peer);
}

static void redial(void *context)
{
	struct peer *peer = context;

	if (!peer->candidate)
		peer->candidate = connection_start(peer);
	if (!peer->candidate)
		schedule_redial(peer);
}

/* An answer of no is final. Silence is waited out, as is any trouble while a session lasts. */
static bool may_pass(const struct peer *peer, int status)
{
	if (status == -ECONNREFUSED || status == -EKEYREJECTED || status == -EPROTO)
		return false;
	return status == -ETIMEDOUT || status == -EAGAIN || peer->has_session;
}

static void begin_connecting(struct peer *peer, const char *why)
{
	if (peer->status.state == PEER_DOWN) {
		set_state(peer, PEER_DOWN, why);
		return;
	}
	if (!peer->silent_since)
		peer->silent_since = clock_now();
	set_state(peer, PEER_CONNECTING, why);
}

void peer_lose(struct peer *peer, struct connection *connection, int status, const char *why)
{
	if (connection == peer->candidate && peer->connection) {
		close_candidate(peer);
		return;
	}
	peer->status.last_cause = status;
	/* Nothing fences a region, so a write that was posted is never posted again. */
	if (peer->foreign) {
		go_down(peer, status == -ETIMEDOUT ? status : -EIO, why);
		return;
	}
	if (peer->status.state == PEER_DOWN && (status == -EKEYREJECTED || status == -EPROTO) &&
	    strcmp(why, peer->status.last_error.text) != 0)
		log_print(&peer->client->loop->log, LOG_WARNING, "peer %s stays down: %s",
		          peer->status.name, why);

	if (status != -EAGAIN && (peer->status.state == PEER_DOWN || !may_pass(peer, status))) {
		go_down(peer, -EHOSTDOWN, why);
		return;
	}
	begin_connecting(peer, why);
	close_candidate(peer);
	close_connection(peer);
	schedule_redial(peer);
}

/*
 * After a cut, TCP may wait longer to retransmit than we have. So when the stream or the
 * transfers stall, we dial again, and move over only if that gets through first.
 */
static bool has_stalled(const struct peer *peer)
{
	uint64_t since = clock_now() - peer->client->timeout / 3;

	if (peer->foreign)
		return false;
	if (peer->silent_since && (int64_t)(since - peer->silent_since) > 0)
		return true;
	return (peer->transfers || peer->backlog) && !peer->stall_treated &&
	       (int64_t)(since - peer->last_progress) > 0;
}

bool peer_greeted(struct peer *peer, const char *instance)
{
	if (peer->connection) {
		if (!has_stalled(peer))
			return false;
		begin_connecting(peer, "the link has stalled, and a new one gets through");
		close_connection(peer);
		peer->stall_treated = true;
	}
	peer->connection = peer->candidate;
	peer->candidate = NULL;
	if (*peer->instance && strcmp(peer->instance, instance) != 0) {
		log_print(&peer->client->loop->log, LOG_WARNING,
		          "peer %s has restarted: files that were open on it are stale",
		          peer->status.name);
		peer->status.restarts++;
		end_session(peer);
		calls_lose_session(peer, -ESTALE);
	}
	snprintf(peer->instance, sizeof(peer->instance), "%s", instance);
	return true;
}

bool peer_welcomed(struct peer *peer, const uint64_t *received)
{
	bool resume =
		received && peer->has_session && channel_can_resume(&peer->channel, *received);

	if (!resume) {
		end_session(peer);
		calls_lose_session(peer, -EIO);
		if (received)
			return false;
	}
	peer->has_session = true;
	channel_resume(&peer->channel, peer->connection->stream, resume ? *received : 0);
	if (!resume)
		files_open_again(peer);
	return true;
}

void peer_ready(struct peer *peer)
{
	const struct client *client = peer->client;

	peer->status.transport = transport_info(peer->connection->transport);
	if (peer->first_choice)
		log_print(&client->loop->log, LOG_WARNING, "peer %s falls back to %s: %s",
		          peer->status.name, peer->status.transport->name,
		          peer->status.last_error.text);
	peer->status.reconnects += peer->has_been_up;
	peer->has_been_up = true;
	peer->silent_since = 0;
	peer->back_off = 0;
	timer_ensure(&peer->tick, heartbeat_interval(client->timeout));
	set_state(peer, PEER_UP, NULL);
	peer_ping(peer);
	calls_send(peer);
}

void peer_receive(struct peer *peer, const json_t *message)
{
	const char *operation = json_string_value(json_object_get(message, "op"));
	int status = channel_receive(&peer->channel, message);

	if (peer->status.state == PEER_UP)
		peer->silent_since = 0;
	if (!status && !operation)
		status = calls_receive(peer, message);
	else if (!status && !strcmp(operation, "recall"))
		status = layout_recall(peer, message);
	if (status)
		go_down(peer, -EIO, "it sent a malformed message");
}

void peer_notify(struct peer *peer, json_t *message)
{
	if (peer->has_session)
		channel_send(&peer->channel, message);
	else
		json_decref(message);
}

void peer_ping(struct peer *peer)
{
	if (peer->status.state != PEER_UP || peer->silent_since)
		return;
	/* A region has no heartbeat, and is heard from only through its transfers. */
	if (peer->foreign && !peer->transfers && !peer->backlog)
		return;
	peer->silent_since = clock_now();
	peer_notify(peer, json_pack("{sssI}", "op", "ping", "id", (json_int_t)++peer->next_call));
}

static uint64_t earliest_of(const struct io *ios, uint64_t earliest)
{
	for (const struct io *io = ios; io; io = io->next)
		if (io->deadline)
			earliest = MIN(earliest, io->deadline);
	return earliest;
}

/* A new deadline is always more than one tick away, so none needs a timer of its own. */
static void tick(void *context)
{
	struct peer *peer = context;
	uint64_t timeout = peer->client->timeout, now = clock_now();
	uint64_t deadline =
		earliest_of(peer->queued, earliest_of(peer->admitted, calls_check(peer, now)));
	struct error error;

	if (peer->silent_since)
		deadline = MIN(deadline, peer->silent_since + timeout);
	if (deadline <= now) {
		connection_describe_wait(peer->connection ? peer->connection : peer->candidate,
		                         &error);
		go_down(peer, -ETIMEDOUT, error.text);
		return;
	}
	if (peer->status.state == PEER_UP) {
		if (has_stalled(peer))
			redial(peer);
		else
			close_candidate(peer);
		files_report_modified(peer);
		peer_ping(peer);
		if (now > peer->lease.last_taken + SECOND)
			lease_drop(&peer->lease);
	}
	timer_start(&peer->tick, MIN(heartbeat_interval(timeout), deadline - now));
}

/* The clock starts with the loop, and not while the fabric is still being opened. */
static void begin(void *context)
{
	struct peer *peer = context;

	timer_init(&peer->tick, peer->client->loop, tick, peer);
	peer->silent_since = clock_now();
	redial(peer);
	tick(peer);
}

int peer_init(struct peer *peer, struct client *client, const struct peer_settings *settings,
              const char *key_file, struct error *error)
{
	uint8_t id[(sizeof(peer->id) - 1) / 2];

	peer->client = client;
	peer->references = 1;
	peer->address = settings->address;
	peer->status.address = address_format(&settings->address);
	peer->status.root = (struct attributes){
		.node = ROOT_NODE,
		.mode = S_IFDIR | 0755,
		.links = 2,
		.uid = OWNER_UNSET,
		.gid = OWNER_UNSET,
	};
	timer_init(&peer->redial, client->loop, redial, peer);
	timer_init(&peer->unblock, client->loop, calls_send, peer);
	timer_init(&peer->repost, client->loop, ios_repost, peer);
	timer_init(&peer->tick, client->loop, begin, peer);
	timer_start(&peer->tick, 0);

	peer->status.name = strdup(settings->name);
	if (!peer->status.name || random_fill(id, sizeof(id)))
		return fail(error, -errno, "peer %s: %m", settings->name);
	hex_encode(peer->id, id, sizeof(id));
	if (settings->region)
		return foreign_init(peer, settings->region, error);
	return key_load(&peer->key, settings->key_file ? settings->key_file : key_file, error);
}

void peer_leave(struct peer *peer, int status)
{
	files_report_modified(peer);
	peer_notify(peer, json_pack("{ss}", "op", "bye"));
	peer->status.state = PEER_DOWN;
	fail_everything(peer, status);
	timer_stop(&peer->redial);
	timer_stop(&peer->tick);
}

void peer_destroy(struct peer *peer)
{
	peer_leave(peer, -ESHUTDOWN);
	files_free(peer);
	timer_stop(&peer->unblock);
	explicit_bzero(&peer->key, sizeof(peer->key));
	free(peer->foreign);
	free((char *)peer->status.name);
	free(peer);
}
