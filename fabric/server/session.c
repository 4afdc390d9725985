#include "fabric/server/session.h"

#include "fabric/base/descriptors.h"
#include "fabric/base/hash.h"
#include "fabric/control/channel.h"
#include "fabric/control/operations.h"
#include "fabric/server/dispatch.h"
#include "fabric/server/guests.h"
#include "fabric/server/outbox.h"
#include "fabric/volume/volume.h"

#include <errno.h>

#define ACCEPT_CHECK_INTERVAL (50 * MILLISECOND)
/* A guest may be stopped at any time, and loses nothing by being cut off. */
#define GUEST_GRACE (200 * MILLISECOND)
/* Guests leave room for mounts. */
#define SESSIONS_WITH_GUESTS_MAX (SESSIONS_MAX * 3 / 4)

struct sessions {
	const struct store *store;
	uint64_t timeout;
	struct session *by_client;
	struct callers callers;
	struct outbox outbox;
	uint64_t last_grant, last_number;
};

struct session {
	struct sessions *all;
	char client[CLIENT_ID_LENGTH + 1];
	struct client_info info;
	uint64_t attempt, last_heard;
	struct timer expiry;
	struct channel channel;    /* its stream is NULL between connections */
	struct endpoint *endpoint; /* likewise */
	bool proven; /* a new message has come on this connection, so its first transfer worked */
	bool replaying; /* what comes now may be old messages, which do not wait for that */
	struct timer accept_check;

	struct lock_client *locks;
	struct open_files *files;
	struct dispatcher *dispatcher;
	UT_hash_handle hh;
};

static const struct log *log_of(const struct session *session)
{
	return &session->all->store->loop->log;
}

/* Closes the endpoint, so that the client can no longer reach any memory. `why` may be NULL. */
static void disconnect(void *context, const char *why)
{
	struct session *session = context;

	if (!session->endpoint)
		return;
	if (why)
		log_print(log_of(session), LOG_NOTICE, "client %s is cut off: %s",
		          session->info.shown.address, why);
	endpoint_close(session->endpoint);
	stream_close(session->channel.stream);
	session->endpoint = NULL;
	session->channel.stream = NULL;
	timer_stop(&session->accept_check);
	guests_dismiss_all(dispatcher_caller(session->dispatcher));
	guest_leave(dispatcher_caller(session->dispatcher));
	open_files_disconnect(session->files);
	if (session->info.guest)
		timer_start(&session->expiry, 0);
}

static void end(void *context, const char *why)
{
	struct session *session = context;

	if (why)
		log_print(log_of(session), LOG_INFO, "client %s is gone: %s",
		          session->info.shown.address, why);
	disconnect(session, NULL);
	dispatcher_destroy(session->dispatcher);
	open_files_destroy(session->files);
	lock_client_destroy(session->locks);
	outbox_forget(&session->all->outbox, &session->channel);
	channel_reset(&session->channel);
	timer_stop(&session->expiry);
	if (session->hh.tbl)
		HASH_DEL(session->all->by_client, session);
	free(session);
}

/* The client gives up first, when a heartbeat has gone unanswered for its timeout. */
static uint64_t silence_allowed(const struct session *session)
{
	return session->info.timeout + heartbeat_interval(session->info.timeout);
}

static void on_expiry(void *context)
{
	struct session *session = context;
	uint64_t silent = clock_now() - session->last_heard;

	if (session->info.guest && !session->endpoint)
		end(session, "it was a guest");
	else if (silent >= silence_allowed(session))
		end(session, "it has been silent for its timeout");
	else
		timer_start(&session->expiry, silence_allowed(session) - silent);
}

static void note_heard(struct session *session)
{
	session->last_heard = clock_now();
	timer_ensure(&session->expiry, silence_allowed(session));
}

/*
 * The provider accepts the client's data connection by itself, and with no descriptor left it tries
 * for ever. The client connects again, and is then refused with the cause.
 */
static void on_accept_check(void *context)
{
	struct session *session = context;
	struct error error;

	if (session->proven)
		return;
	session->replaying = false;
	if (descriptors_check(1, &error)) {
		error_format(&error, "the peer %s", error.text);
		disconnect(session, error.text);
	} else {
		timer_start(&session->accept_check, ACCEPT_CHECK_INTERVAL);
	}
}

static void send_message(void *context, message_t *message)
{
	struct session *session = context;

	outbox_send(&session->all->outbox, &session->channel, message);
}

static void send_recall(void *session, uint64_t node, uint64_t grant)
{
	send_message(session,
	             request_encode(&(struct request){ OP_RECALL, .recall = { node, grant } }));
}

/* A third of the shortest timeout. Only a client that writes can be the one that waits. */
static uint64_t grace(const void *context)
{
	const struct session *awaited = context;
	const struct sessions *all = awaited->all;
	uint64_t shortest = all->timeout;

	for (const struct session *session = all->by_client; session; session = session->hh.next)
		if (session->info.shown.may_write && !session->info.guest)
			shortest = MIN(shortest, session->info.timeout);
	return awaited->info.guest ? MIN(shortest / 3, GUEST_GRACE) : shortest / 3;
}

static bool create_parts(struct session *session)
{
	static const struct open_files_events file_events = { send_recall, disconnect, grace };
	static const struct dispatcher_events request_events = { send_message, end, disconnect };
	const struct store *store = session->all->store;

	session->locks = lock_client_create(store->locks);
	session->files = open_files_create(&(struct open_files_settings){
		store->loop, session->locks, session->info.shown.may_write,
		session->info.version > 1, buffers_are_pinned(store->buffers), &file_events,
		session, &session->all->last_grant, pool_volume(buffers_pool(store->buffers)) });
	if (!session->locks || !session->files)
		return false;
	session->dispatcher = dispatcher_create(&(struct dispatcher_settings){
		store, &session->info, &session->all->callers, session->files, session->locks,
		&request_events, session });
	return session->dispatcher;
}

static struct session *create(struct sessions *all, const struct attach *attach, bool may_write)
{
	struct session *session = malloc(sizeof(*session));

	if (!session)
		return NULL;
	*session = (struct session){ .all = all,
		                     .info.version = attach->version,
		                     .info.guest = attach->pass };
	session->info.shown = (struct client_entry){ ++all->last_number, .pid = attach->pid,
		                                     .may_write = may_write };
	snprintf(session->client, sizeof(session->client), "%s", attach->client);
	snprintf(session->info.shown.host, sizeof(session->info.shown.host), "%s", attach->host);
	snprintf(session->info.shown.program, sizeof(session->info.shown.program), "%s",
	         attach->program);
	timer_init(&session->expiry, all->store->loop, on_expiry, session);
	timer_init(&session->accept_check, all->store->loop, on_accept_check, session);
	if (create_parts(session) &&
	    hash_add(hh, all->by_client, session->client, strlen(session->client), session))
		return session;
	end(session, NULL);
	return NULL;
}

static void on_message(void *context, message_t *message)
{
	struct session *session = context;
	const struct sessions *all = session->all;

	if (channel_receive(&session->channel, message)) {
		end(session, "it sent a malformed request");
	} else {
		session->proven = !session->replaying;
		note_heard(session);
		dispatcher_receive(session->dispatcher, message);
	}
	scheduler_run(all->store->scheduler);
	journal_hurry(all->outbox.journal);
}

static void on_ended(void *context, int status, const char *why)
{
	struct session *session = context;

	if (status == -EPROTO || session->channel.broken)
		end(session, why);
	else
		disconnect(session, session->info.guest ? NULL : why);
}

static struct session *find(const struct sessions *all, const char *client)
{
	struct session *session;

	HASH_FIND_STR(all->by_client, client, session);
	return session;
}

/* A session that has lost its connection gives way to a client that is here. */
static int make_room(struct sessions *all, struct error *error)
{
	if (HASH_COUNT(all->by_client) < SESSIONS_MAX)
		return 0;
	for (struct session *session = all->by_client; session; session = session->hh.next) {
		if (!session->endpoint) {
			end(session, "another client needs its place");
			return 0;
		}
	}
	return fail(error, -EUSERS, "the peer has its limit of %d connections", SESSIONS_MAX);
}

int sessions_fence(struct sessions *sessions, const struct attach *attach, bool may_write,
                   struct error *error)
{
	struct session *session = find(sessions, attach->client);

	if (!attach->takes_volumes && pool_volume(buffers_pool(sessions->store->buffers)))
		return fail(error, -EPROTO, "it is the head of a volume: upgrade this client");
	if (!journal_is_in_charge(sessions->outbox.journal))
		return fail(error, -EAGAIN, "too few of its members answer");
	if (!session && attach->pass && HASH_COUNT(sessions->by_client) >= SESSIONS_WITH_GUESTS_MAX)
		return fail(error, -EUSERS, "the peer has no room for more guests");
	if (!session)
		return make_room(sessions, error);
	if (session->info.shown.may_write != may_write || attach->attempt <= session->attempt)
		return fail(error, -EPROTO, "the handshake is out of date");
	disconnect(session, "it has connected again");
	if (!attach->resume.set || attach->pass || session->info.guest ||
	    attach->version != session->info.version ||
	    !channel_can_resume(&session->channel, attach->resume.value))
		end(session, "it has started afresh");
	return 0;
}

int sessions_attach(struct sessions *sessions, const struct attach *attach, bool may_write,
                    struct stream *stream, struct endpoint *endpoint, struct welcome *welcome,
                    struct error *error)
{
	static const struct stream_handler handler = { on_message, on_ended };
	union socket_address remote = socket_remote_address(stream_fd(stream));
	struct session *kept = find(sessions, attach->client);
	struct session *session = kept ?: create(sessions, attach, may_write);

	if (!session)
		return fail(error, -ENOMEM, "the peer is out of memory");
	if (attach->pass && !guest_admit(dispatcher_caller(session->dispatcher), attach->pass)) {
		end(session, NULL);
		return fail(error, -EACCES, "its mount has not invited it");
	}
	snprintf(session->info.shown.address, sizeof(session->info.shown.address), "%.63s",
	         socket_address_format(&remote).text);
	session->attempt = attach->attempt;
	session->info.timeout = attach->timeout;
	session->endpoint = endpoint;
	session->proven = false;
	session->replaying = attach->attempt > 1;
	timer_start(&session->accept_check, ACCEPT_CHECK_INTERVAL);
	note_heard(session);
	open_files_connect(session->files, endpoint, attach->takes_bounced);
	log_print(log_of(session), LOG_INFO, "client %s is %s on %s%s", session->info.shown.address,
	          kept ? "back" : "connected", attach->provider, may_write ? "" : ", to read only");

	welcome->root = node_attributes(tree_root(sessions->store->tree));
	welcome->resumed = (struct optional_number){ kept, session->channel.received };
	stream_set_handler(stream, &handler, session);
	stream_send(stream, welcome_encode(welcome));
	channel_resume(&session->channel, stream, kept ? attach->resume.value : 0);
	return 0;
}

struct sessions *sessions_create(const struct store *store, uint64_t timeout)
{
	struct sessions *sessions = malloc(sizeof(*sessions));

	if (sessions)
		*sessions = (struct sessions){ store, timeout,
			                       .outbox.journal = volume_journal(
						       pool_volume(buffers_pool(store->buffers))) };
	return sessions;
}

void sessions_release(struct sessions *sessions)
{
	outbox_release(&sessions->outbox);
}

void sessions_disconnect(struct sessions *sessions)
{
	for (struct session *session = sessions->by_client; session; session = session->hh.next)
		disconnect(session, NULL);
}

void sessions_destroy(struct sessions *sessions)
{
	while (sessions && sessions->by_client)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		end(sessions->by_client, NULL);
	free(sessions);
}
