/*
 * The client's state.
 *
 *   peer        one address that we keep a session with. Its state is what callers see
 *   connection  one control stream and one endpoint, from the name lookup on
 *   call        a request to the peer that awaits its reply
 *   file        a buffer that is open, and what we have been told of its layout
 *   io          one read or write: calls as needed, and transfers
 */
#pragma once

#include "fabric/base/hash.h"
#include "fabric/base/job.h"
#include "fabric/client/client.h"
#include "fabric/control/channel.h"
#include "fabric/transport/network.h"

#include <errno.h>

#define IO_TRANSFERS 4 /* in flight for one io */

/* The member that most requests have, as arguments to json_pack() for "sI". */
#define NODE(id) "node", (json_int_t)(id)

struct client {
	struct loop *loop;
	uint64_t timeout;
	struct client_events events;
	struct network *network;
	struct tls *tls;
	struct peer **peers;
	size_t peer_count;
	char *key_file;       /* or NULL */
	struct peer *dropped; /* through next_dropped */
	struct timer reap;

	struct staging staging;
	size_t admitted;      /* ios, of all peers */
	struct peer *wanting; /* those with ios queued */
	bool admitting;
	bool slot_wanted; /* by client_take_slot() */
	struct timer shortage;
};

struct foreign {
	struct region_settings settings;
	struct transport *transport;
};

struct lease {
	uint64_t number;
	uint64_t until;       /* it holds before this time */
	uint64_t last_taken;  /* what is not in use is dropped, to give the memory back */
	uint64_t interrupted; /* when a change of ours left that gets no reply */
	unsigned changing;    /* calls under way that may change a node */
	struct known *by_node, *by_name, *oldest;
	unsigned char *filter; /* or NULL */
};

struct peer {
	struct client *client;
	unsigned references;
	struct peer *next_dropped;
	struct peer_status status;
	struct foreign *foreign; /* NULL unless it is a region */
	struct address address;
	struct key key;
	char id[HEX_SIZE(16)]; /* ours, which the peer knows our session by */
	uint64_t attempts;

	struct connection *connection; /* past its greeting, or NULL */
	struct connection *candidate;  /* not yet greeted, or NULL */
	size_t first_choice;           /* the providers before it have failed to reach the peer */
	uint64_t back_off;
	struct timer redial, tick;
	uint64_t silent_since; /* when we began to wait to hear from it, or 0 */
	bool has_been_up;

	bool has_session;
	struct channel channel;
	char instance[64];
	uint64_t connections; /* that have ended: a layout is good for only one */
	uint64_t next_call;
	struct call *calls;   /* by id */
	unsigned erasing;     /* abandoned calls with CALL_ERASES */
	unsigned orphans;     /* the sum of its files' */
	bool locks_wait;      /* some call with CALL_LOCKS is held back, so later ones are too */
	struct timer unblock; /* lets go what waited for abandoned work */
	unsigned last_advice; /* its hash */
	uint64_t last_advice_time;

	struct lease lease;
	struct file *files; /* by node */
	struct file *modified;
	uint64_t next_handle;

	struct io *queued, *admitted;
	size_t transfers;
	uint64_t last_progress;
	bool stall_treated; /* by connecting again, since the last completion */
	bool backlog;       /* some io has met EAGAIN */
	struct timer repost;
	struct peer *prev, *next; /* in client->wanting */
};

enum phase {
	PHASE_RESOLVING,
	PHASE_DIALING,   /* TCP, TLS, and the peer's greeting */
	PHASE_ATTACHING, /* we have sent our address, and await the peer's */
	PHASE_PROBING,   /* messages flow, and a first read is under way */
	PHASE_READY,
};

struct connection {
	struct peer *peer;
	enum phase phase;
	struct job *lookup;
	struct resolution found;
	unsigned tried;
	struct stream *stream;
	struct timer timer;
	uint64_t deadline;

	size_t choice;
	bool has_fallback;
	struct transport *transport;
	struct endpoint *endpoint;
	struct remote guards;
	uint64_t guard_seed;
	unsigned next_guard;
	uint64_t last_notice;

	struct transfer probe;
	bool probe_posted;
	uint64_t retry; /* the wait before it is posted again */
	uint64_t probe_word;
	struct region probe_region;
};

enum call_flag {
	CALL_REPEATABLE = 1 << 0, /* may be sent again in a new session */
	CALL_PATIENT = 1 << 1,    /* has no deadline of its own */
	CALL_SLOW = 1 << 2,       /* if it times out, the peer may still be well */
	CALL_LOCKS = 1 << 3,      /* waits for abandoned writes, which its lock may have covered */
	CALL_UNLOCKS = 1 << 4,    /* is sent even through a handle that has lost a lock */
	CALL_ERASES = 1 << 5,     /* may zero data, so if abandoned, later writes wait for it */
	CALL_WRITER = 1 << 6,     /* opens for writing */
};

struct call {
	struct peer *peer;
	uint64_t id, deadline;
	unsigned flags;
	json_t *message;
	uint64_t node; /* that it is about, or the directory of `name`, where the reply needs it */
	const char *name; /* in the message, or NULL */
	uint64_t census;  /* that a lookup asks for */
	bool sent;
	uint64_t sent_at;
	bool erasing;          /* counted in peer->erasing */
	uint64_t connection;   /* peer->connections, when it was sent */
	struct waiter *waiter; /* or NULL */
	struct handle *handle; /* kept open for it, or NULL */
	/*
	 * Runs whether or not there still is a waiter. `reply` is NULL if none came. Returns
	 * -EPROTO if the reply is malformed.
	 */
	int (*decode)(struct call *call, const json_t *reply, struct result *result);
	void *context;
	UT_hash_handle hh;
};

static inline bool call_changes(const struct call *call)
{
	return !(call->flags & (CALL_REPEATABLE | CALL_LOCKS));
}

struct mapped_extent {
	uint64_t offset, size;
	struct remote remote;
};

/* One owner's locks of one kind on one file, as far as we need to know of them. */
struct locker {
	uint64_t owner;
	bool flock;
	bool held, lost;
	bool leaving; /* its last call unlocks all, so it has nothing to lose */
	unsigned calls;
	struct handle *handle; /* that it last locked through, or NULL */
	struct locker *prev, *next;
};

struct file {
	struct peer *peer;
	uint64_t node;
	uint64_t restarts; /* the peer's, when it was opened */
	struct handle *handles;
	unsigned writers;
	uint64_t generation; /* the newest that we have heard of */

	/* With a grant, the length is at least `length` until the peer recalls it. */
	uint64_t grant; /* or 0 */
	uint64_t length, mapped;
	bool writable, fixed, fragile, watched;
	uint32_t tag;
	struct mapped_extent *extents;
	size_t extent_count, extent_capacity;
	uint64_t recalled; /* the grant to give up once no io is transferring, or 0 */
	unsigned transferring;
	unsigned orphans; /* abandoned writes, which later ones must not overtake */

	struct locker *lockers;
	unsigned lost_locks;
	uint64_t lost_before;     /* handles numbered below this were open when they were lost */
	struct file *prev, *next; /* in peer->modified */
	UT_hash_handle hh;
};

struct handle {
	struct file *file;
	uint64_t number;
	uint64_t seen;
	bool write;
	unsigned references;
	struct handle *prev, *next;
};

struct piece {
	struct transfer transfer;
	struct io *io; /* NULL when it is not in flight */
	uint64_t guard;
};

struct io {
	struct handle *handle;
	struct waiter *waiter; /* NULL once abandoned */
	bool write;
	enum write_mode mode;
	uint64_t offset;
	size_t size, asked;
	struct slot *slot;
	struct region *region; /* the caller's, or NULL if it goes through a slot */
	char *data;            /* in the one or the other */
	char *spill;           /* a waiting write's data, when its slot was needed */

	bool admitted; /* to its peer's share of the slots */
	uint64_t started;
	uint64_t deadline; /* from its first admission */
	bool asking;       /* it has a call under way */
	bool asks_turn;    /* and that is for the turn to append */
	bool transferring;
	uint64_t grant; /* that it transfers under */
	uint64_t turn;  /* the grant that it has the turn to append under, or 0 */
	size_t posted;
	int post_status; /* why the rest is not posted, or 0 */
	unsigned in_flight, failures;
	struct piece pieces[IO_TRANSFERS];
	struct io *prev, *next; /* in peer->queued or peer->admitted */
};

/* connection.c. A connection reports to its peer only from the loop. */
struct connection *connection_start(struct peer *peer);
void connection_close(struct connection *connection);
/* Why it is not ready yet. */
void connection_describe_wait(const struct connection *connection, struct error *error);

/* foreign.c */
int foreign_init(struct peer *peer, const struct region_settings *settings, struct error *error);
int foreign_open_transport(struct peer *peer, struct error *error);
/* Opens the endpoint, and points `guards` at a byte that can be read. */
int foreign_connect(struct connection *connection, struct error *error);
/* The reply that a peer would give. NULL: out of memory. */
json_t *foreign_answer(const struct peer *peer, const json_t *request);

/* peer.c */
int peer_init(struct peer *peer, struct client *client, const struct peer_settings *settings,
              const char *key_file, struct error *error);
/* Leaves the peer for good, and ends what is under way with `status`. */
void peer_leave(struct peer *peer, int status);
void peer_destroy(struct peer *peer);
/* The candidate becomes the connection, unless the old one has recovered. */
bool peer_greeted(struct peer *peer, const char *instance);
/* `received` is NULL unless the peer kept our session. Returns false if that cannot go on. */
bool peer_welcomed(struct peer *peer, const uint64_t *received);
void peer_ready(struct peer *peer);
void peer_receive(struct peer *peer, const json_t *message);
/* Closes the connection or the candidate, and tries again if that may help. */
void peer_lose(struct peer *peer, struct connection *connection, int status, const char *why);
void peer_ping(struct peer *peer);
/* Sends a request that has no reply, if there is a session. Takes over the reference. */
void peer_notify(struct peer *peer, json_t *message);

/* call.c */
void waiter_finish(struct waiter *waiter, const struct result *result);
void waiter_fail(struct waiter *waiter, int status);
/* Starts a copy of `wanted`, whose message it takes over. */
void call_start(struct call wanted);
/* Returns 0 or -EPROTO. */
int calls_receive(struct peer *peer, const json_t *reply);
/* Sends the calls, and admits the ios, that were waiting. Takes a peer. */
void calls_send(void *context);
void calls_lose_session(struct peer *peer, int status);
void calls_fail(struct peer *peer, int status);
/* Ends the slow calls that are late, and returns the earliest deadline of any. */
uint64_t calls_check(struct peer *peer, uint64_t now);

/* lease.c */
/* Takes in what the decoded reply brings, if it has a lease. Returns 0 or -EPROTO. */
int lease_take(const struct call *call, const json_t *reply, const struct result *result);
/* Due when a change leaves that gets no reply. */
void lease_interrupt(struct lease *lease);
void lease_drop(struct lease *lease);
/* Whether a lookup in the directory should ask for the names after a cookie. */
bool lease_wants_census(const struct lease *lease, uint64_t directory, uint64_t *after);
/* These return false, and leave the waiter alone, if the peer has to be asked. */
bool lease_lookup(struct peer *peer, uint64_t parent, const char *name, struct waiter *waiter);
bool lease_stat(struct peer *peer, uint64_t node, struct waiter *waiter);

/* names.c */
int decode_attributes(struct call *call, const json_t *reply, struct result *result);
/* Fills in the call's message, node and name. Returns false, having failed its waiter, if it
 * cannot. */
bool describe_making(struct call *call, const struct new_node *node);

/* file.c */
void handle_put(struct handle *handle);
/* Returns 0, or why its file's data may not be touched through it now. */
int handle_check(const struct handle *handle);
void file_mark_modified(struct file *file);
void files_report_modified(struct peer *peer);
void files_open_again(struct peer *peer);
void files_free(struct peer *peer);

/* layout.c */
/* Takes in a layout that `call` was given. Returns 0, -EPROTO or -ENOMEM. */
int layout_accept(struct file *file, const struct call *call, const struct layout *layout);
/* Gives the place of `offset` and how many bytes follow it there, or 0 if it is not mapped. */
uint64_t layout_find(const struct file *file, uint64_t offset, struct remote *remote);
/* The peer takes back what lies past the length when the last writer closes. */
void layout_end_writing(struct file *file);
void layouts_void(struct peer *peer);
int layout_recall(struct peer *peer, const json_t *message);
/* Answers a recall if nothing stands in the way any more. */
void layout_answer_recall(struct file *file);

/* lock.c */
void lockers_close(struct handle *handle);
void lockers_lose(struct peer *peer);

/* io.c */
/* Takes the next step of an io that is admitted and has nothing under way. */
void io_advance(struct io *io);
void io_finish(struct io *io, int status);
void io_abandon(struct io *io);
/* Its transfers have all completed, or its endpoint is closed (`landed` is false). */
void io_end_transfer(struct io *io, bool landed);

/* transfer.c */
/* What a write to it carries on the present connection, or 0. */
uint32_t file_tag(const struct file *file);
void io_transfer(struct io *io);
void ios_repost(void *context);

/* share.c */
void share_enqueue(struct io *io);
void share_leave(struct io *io);
void share_admit(struct client *client);
/* The peer's endpoint is closed, so its ios go back to wait. */
void share_withdraw(struct peer *peer);
void share_relieve(void *context);
