#include "fabric/client/session_link.h"

#include "fabric/client/directions.h"
#include "fabric/client/failback.h"
#include "fabric/client/link_kind.h"
#include "fabric/client/search.h"
#include "fabric/control/channel.h"
#include "fabric/transport/bundle.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct session_link {
	struct link link;
	struct destination destination;
	char *key_path; /* from the root, for guests; or NULL */
	struct identity identity;
	char instance[INSTANCE_LENGTH_MAX + 1];
	struct search search;
	struct relocation relocation;

	struct connection *connection; /* past its greeting, or NULL */
	struct connection *candidate;  /* not yet greeted, or NULL */
	size_t first_choice;           /* the providers before it have failed to reach the peer */
	bool fell_back;                /* since it was last up */
	struct failback *failback;     /* while it is up on a later one, or lacks a path */
	bool stall_treated;            /* by connecting again, since the last completion */

	bool has_session;
	struct channel channel;
};

static struct session_link *session_of(const struct link *link)
{
	return (struct session_link *)link;
}

static struct peer_status *status_of(const struct session_link *self)
{
	return self->link.settings.status;
}

static void close_candidate(struct session_link *self)
{
	connection_close(self->candidate);
	self->candidate = NULL;
}

static uint64_t stall_limit(const struct session_link *self)
{
	return self->link.settings.timeout / 3;
}

static void refresh_detours(struct session_link *self)
{
	if (self->connection && self->link.endpoint && bundle_paths_up(self->link.endpoint))
		self->destination.detours =
			connection_find_detours(self->connection, stall_limit(self) / 2);
}

static void close_connection(struct session_link *self)
{
	if (!self->connection)
		return;
	refresh_detours(self);
	failback_stop(self->failback);
	connection_close(self->connection);
	self->failback = NULL;
	self->connection = NULL;
	self->channel.stream = NULL;
	link_disconnected(&self->link);
}

static void forget_session(struct session_link *self)
{
	self->has_session = false;
	channel_reset(&self->channel);
}

static void end_session(struct session_link *self, int status)
{
	forget_session(self);
	self->link.settings.events->session_ended(self->link.settings.peer, status);
}

static void hang_up(struct link *link)
{
	struct session_link *self = session_of(link);

	close_candidate(self);
	close_connection(self);
	forget_session(self);
	self->first_choice = 0;
	self->fell_back = false;
	self->destination.detours.count = 0;
}

static void begin_connecting(struct session_link *self, const char *why)
{
	bool down = status_of(self)->state == PEER_DOWN;

	if (!down && !self->link.silent_since)
		self->link.silent_since = clock_now();
	link_set_state(&self->link, down ? PEER_DOWN : PEER_CONNECTING, why);
}

static void reconnect(struct session_link *self, const char *why)
{
	begin_connecting(self, why);
	close_candidate(self);
	close_connection(self);
	link_redial_later(&self->link);
}

/* An answer of no is final. Silence is waited out, as is any trouble while a session lasts. */
static bool may_pass(const struct session_link *self, int status)
{
	if (status == -ECONNREFUSED || status == -EKEYREJECTED || status == -EPROTO)
		return false;
	return status == -ETIMEDOUT || self->has_session;
}

static void fail_link(struct link *link, int status, const char *why)
{
	struct session_link *self = session_of(link);
	struct peer_status *known = status_of(self);

	known->last_cause = status;
	if (known->state == PEER_DOWN && (status == -EKEYREJECTED || status == -EPROTO) &&
	    strcmp(why, known->last_error.text) != 0)
		log_print(&link->settings.loop->log, LOG_WARNING, "peer %s stays down: %s",
		          known->name, why);
	if (status == -EAGAIN || (known->state != PEER_DOWN && may_pass(self, status)))
		reconnect(self, why);
	else
		link_go_down(link, -EHOSTDOWN, why);
}

static void on_failed(void *context, struct connection *connection, int status, const char *why)
{
	struct session_link *self = context;

	if (connection == self->candidate && self->connection) {
		close_candidate(self);
		return;
	}
	if (status_of(self)->state == PEER_DOWN && connection == self->candidate)
		relocation_alternate(&self->relocation, &self->destination.address);
	if (status == -EAGAIN) {
		self->first_choice = connection_choice(connection) + 1;
		self->fell_back = true;
	}
	fail_link(&self->link, status, why);
}

/*
 * After a cut, TCP may wait longer to retransmit than we have. So when the stream or the
 * transfers stall, we dial again, and move over only if that gets through first.
 */
static bool has_stalled(const struct session_link *self)
{
	const struct link *link = &self->link;
	uint64_t now = clock_now(), limit = stall_limit(self);

	return (link->silent_since && now - link->silent_since > limit) ||
	       (link->transferring && !self->stall_treated &&
	        (now - link->last_progress > limit ||
	         (link->endpoint && bundle_has_stalled(link->endpoint, limit))));
}

static bool on_greeted(void *context, const struct greeting *greeting,
                       struct optional_number *resume)
{
	const char *instance = greeting->instance;
	struct session_link *self = context;

	if (!strcmp(self->instance, instance) && greeting->epoch < self->search.epoch)
		return false;
	/* An address that was the peer's may be another's by now. That would refuse a guest's pass.
	 */
	if (connection_is_detour(self->candidate) && !self->destination.pass &&
	    strcmp(self->instance, instance) != 0)
		return false;
	if (self->connection) {
		if (!has_stalled(self))
			return false;
		begin_connecting(self, "the link has stalled, and a new one gets through");
		close_connection(self);
		self->stall_treated = true;
	}
	self->connection = self->candidate;
	self->candidate = NULL;
	if (*self->instance && strcmp(self->instance, instance) != 0) {
		log_print(&self->destination.loop->log, LOG_WARNING,
		          "peer %s has restarted: files that were open on it are stale",
		          status_of(self)->name);
		status_of(self)->restarts++;
		end_session(self, -ESTALE);
	}
	snprintf(self->instance, sizeof(self->instance), "%s", instance);
	self->search.epoch = greeting->epoch;
	status_of(self)->address = address_format(&self->destination.address);
	status_of(self)->protocol = MIN(greeting->version, PROTOCOL_VERSION);
	*resume = (struct optional_number){ self->has_session, self->channel.received };
	return true;
}

static bool on_welcomed(void *context, const struct welcome *welcome)
{
	struct session_link *self = context;
	bool resume = welcome->resumed.set && self->has_session &&
	              channel_can_resume(&self->channel, welcome->resumed.value);

	status_of(self)->root = welcome->root;
	self->link.endpoint = connection_endpoint(self->connection);
	self->link.guards = connection_guards(self->connection);
	self->link.guard_seed = welcome->seed;
	if (!resume) {
		end_session(self, -EIO);
		if (welcome->resumed.set)
			return false;
	}
	self->has_session = true;
	channel_resume(&self->channel, connection_stream(self->connection),
	               resume ? welcome->resumed.value : 0);
	if (!resume)
		self->link.settings.events->session_started(self->link.settings.peer);
	return true;
}

static void on_better_choice(void *context, size_t choice)
{
	struct session_link *self = context;
	struct error why;

	if (choice == connection_choice(self->connection))
		error_format(&why, "a further path can be opened now");
	else
		error_format(&why, "it moves to %s, which gets through now",
		             transport_info(network_choice(self->link.network, choice))->name);
	self->first_choice = choice;
	reconnect(self, why.text);
}

static void on_ready(void *context)
{
	struct session_link *self = context;

	if (self->fell_back)
		log_print(&self->destination.loop->log, LOG_WARNING, "peer %s falls back to %s: %s",
		          status_of(self)->name, endpoint_info(self->link.endpoint)->name,
		          status_of(self)->last_error.text);
	self->fell_back = false;
	search_stop(&self->search);
	if (self->first_choice || bundle_paths_missing(self->link.endpoint))
		self->failback = failback_start(
			&self->destination, connection_choice(self->connection),
			bundle_paths_missing(self->link.endpoint), on_better_choice, self);
	link_ready(&self->link);
}

static int take_reply(struct link *link, const message_t *message)
{
	const struct link_settings *settings = &link->settings;
	struct reply reply;
	uint64_t id;
	int status = reply_decode_id(message, &id);

	if (status || id > link->last_id)
		return -EPROTO;
	status = reply_decode(message, settings->events->operation_of(settings->peer, id), &reply);
	if (!status && reply.operation == OP_PING && reply.ping.space.set)
		search_set_contacts(&session_of(link)->search, reply.ping.contacts);
	if (!status)
		status = settings->events->reply(settings->peer, &reply);
	reply_release(&reply);
	return status;
}

/* Any other request is of a later release, and is ignored. */
static int take_request(struct link *link, const message_t *message)
{
	struct request request;
	int status = request_decode(message, &request);

	if (request.operation != OP_RECALL && request.operation != OP_RELEASE &&
	    request.operation != OP_CATCH_UP)
		return 0;
	if (!status)
		link->settings.events->request(link->settings.peer, &request);
	return status;
}

static void on_message(void *context, const message_t *message)
{
	struct session_link *self = context;
	int status = channel_receive(&self->channel, message);

	if (status_of(self)->state == PEER_UP)
		self->link.silent_since = 0;
	if (!status)
		status = (message_is_request(message) ? take_request : take_reply)(&self->link,
		                                                                   message);
	if (status)
		link_go_down(&self->link, -EIO,
		             status == -ENOMEM ? "this process is out of memory"
		                               : "it sent a malformed message");
}

static void on_head_found(struct search *search, const struct address *address)
{
	struct session_link *self = CONTAINER_OF(search, struct session_link, search);
	struct error why;

	error_format(&why, "its members have a new head, at %s", address_format(address).text);
	relocation_follow(&self->relocation, &self->destination.address, address);
	self->link.back_off = 0;
	reconnect(self, why.text);
}

static void dial(struct link *link)
{
	static const struct connection_events events = { on_greeted, on_welcomed, on_ready,
		                                         on_message, on_failed };
	struct session_link *self = session_of(link);

	search_start(&self->search);
	refresh_detours(self);
	if (!self->candidate)
		self->candidate = connection_start(&(struct connection_settings){
			&self->destination, &self->identity, self->first_choice, SIZE_MAX,
			link->has_been_up, &events, self });
	if (!self->candidate)
		link_redial_later(link);
}

static void watch(struct link *link)
{
	struct session_link *self = session_of(link);

	if (has_stalled(self)) {
		dial(link);
		return;
	}
	close_candidate(self);
	search_stop(&self->search);
}

static void describe_wait(const struct link *link, struct error *error)
{
	const struct session_link *self = session_of(link);

	connection_describe_wait(self->connection ?: self->candidate, error);
}

static void send_request(struct link *link, const struct request *request)
{
	struct session_link *self = session_of(link);

	if (request->operation == OP_BYE) {
		search_stop(&self->search);
		search_set_contacts(&self->search, NULL);
	}
	if (!self->has_session)
		return;
	if (request->id)
		loop_expect_event(link->settings.loop);
	status_of(self)->messages += request->id || request->operation == OP_WROTE;
	channel_send(&self->channel, request_encode(request));
}

static bool ping(struct link *link)
{
	channel_send(
		&session_of(link)->channel,
		request_encode(&(struct request){ .operation = OP_PING, .id = link_new_id(link) }));
	return true;
}

static void completed(struct link *link)
{
	session_of(link)->stall_treated = false;
}

static bool pass_identity(const struct link *link, struct link *heir)
{
	const struct session_link *old = session_of(link);
	struct session_link *new = session_of(heir);

	if (new->identity.attempts ||
	    strcmp(new->destination.key.identity, old->destination.key.identity) != 0 ||
	    (strcmp(status_of(new)->name, status_of(old)->name) != 0 &&
	     strcmp(status_of(new)->address.text, status_of(old)->address.text) != 0))
		return false;
	new->identity = old->identity;
	return true;
}

static bool give_directions(const struct link *link, struct directions *directions)
{
	const struct session_link *self = session_of(link);
	const struct transport_info *transport = endpoint_info(link->endpoint);
	union socket_address remote =
		socket_remote_address(stream_fd(connection_stream(self->connection)));
	const char *domain = network_domain_for(link->network, transport);
	struct error ignored;

	snprintf(directions->provider, sizeof(directions->provider), "%s", transport->name);
	snprintf(directions->domain, sizeof(directions->domain), "%s", domain ?: "");
	snprintf(directions->key_file, sizeof(directions->key_file), "%s", self->key_path ?: "");
	directions->timeout = link->settings.timeout;
	return !address_parse(socket_address_format(&remote).text, &directions->address, &ignored);
}

static struct detours_text detours_of(struct link *link)
{
	refresh_detours(session_of(link));
	return detours_format(&session_of(link)->destination.detours);
}

static const struct key *key_of(const struct link *link)
{
	return &session_of(link)->destination.key;
}

static int init(struct link *link, const struct peer_settings *settings, struct error *error)
{
	struct session_link *self = session_of(link);
	struct peer_status *status = status_of(self);
	int result;

	self->destination = (struct destination){ link->settings.loop,
		                                  link->settings.timeout,
		                                  link->settings.tls,
		                                  .name = status->name,
		                                  .address = settings->address,
		                                  .pass = settings->pass,
		                                  detours_parse(settings->detours) };
	self->search =
		(struct search){ &self->destination, self->instance, .found = on_head_found };
	search_init(&self->search, link->settings.loop);
	status->address = address_format(&settings->address);
	status->root = (struct attributes){ .node = ROOT_NODE,
		                            .mode = S_IFDIR | 0755,
		                            .links = 2,
		                            .uid = OWNER_UNSET,
		                            .gid = OWNER_UNSET };
	if (identity_create(&self->identity))
		return fail(error, -errno, "peer %s: %m", settings->name);
	if (settings->key) {
		self->destination.key = *settings->key;
		return 0;
	}
	result = key_load(&self->destination.key, settings->key_file ?: link->settings.key_file,
	                  error);
	if (!result)
		self->key_path = realpath(self->destination.key.path, NULL);
	return result;
}

static int open_link(struct link *link, struct error *error UNUSED)
{
	session_of(link)->destination.network = link->network;
	return 0;
}

static void destroy(struct link *link)
{
	search_destroy(&session_of(link)->search);
	explicit_bzero(&session_of(link)->destination.key, sizeof(struct key));
	free(session_of(link)->key_path);
}

const struct link_kind session_link_kind = {
	.size = sizeof(struct session_link),
	.init = init,
	.open = open_link,
	.destroy = destroy,
	.dial = dial,
	.hang_up = hang_up,
	.describe_wait = describe_wait,
	.watch = watch,
	.ping = ping,
	.completed = completed,
	.send = send_request,
	.lose_connection = fail_link,
	.pass_identity = pass_identity,
	.give_directions = give_directions,
	.detours = detours_of,
	.key = key_of,
};
