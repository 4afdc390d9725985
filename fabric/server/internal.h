/*
 * The peer's state. The peer is the authority on names, lengths and locks.
 *
 *   connection  one control stream and one endpoint. Ends when the link does
 *   session     one client's open files and locks. Outlives its connections for `timeout`
 *   node        a file, directory or symbolic link
 *   buffer      a file's memory
 *   hold        one session's interest in one buffer, and what it has been told of its layout
 */
#pragma once

#include "fabric/base/hash.h"
#include "fabric/base/job.h"
#include "fabric/control/channel.h"
#include "fabric/control/wire.h"
#include "fabric/server/pool.h"
#include "fabric/server/server.h"
#include "fabric/transport/network.h"

#include <errno.h>

#define SESSIONS_MAX 1024
#define HANDSHAKES_MAX 1024
#define OPENS_MAX 65536                /* a session */
#define LOCKS_MAX 16384                /* a session, and a file */
#define REQUESTS_MAX 16384             /* waiting, a session */
#define PATIENT_MAX (REQUESTS_MAX / 2) /* of those, for locks and generations */
#define DEPTH_MAX 1024
#define FILES_AT_LEAST (1U << 20)
#define LINK_BYTES_MAX (256 * MIB) /* in all symbolic links */
#define CLIENT_ID_SIZE HEX_SIZE(16)
/* Memory goes back to the system this long after the last was freed. */
#define TIDY_DELAY (500 * MILLISECOND)

/* The latest time that any session has, and the latest that any other has. */
struct latest {
	uint64_t session, time, others_time;
};

struct server {
	struct loop *loop;
	uint64_t timeout;
	char instance[HEX_SIZE(8)];
	struct address_text address;

	struct key keys[2]; /* the full key, and perhaps the read key */
	struct tls *tls;
	int listener;
	struct event acceptable;
	struct timer accept_pause;
	uint64_t last_refusal_logged;
	struct connection *handshakes; /* oldest first */
	size_t handshake_count;
	struct session *sessions; /* by client */
	uint64_t sessions_made;

	struct network *network;
	struct port_range data_ports;
	bool pins; /* some transport does */
	struct region guard;
	uint64_t guard_seed;

	struct node *root, *nodes; /* by id */
	uint64_t next_node, nodes_max, link_bytes;
	struct node *lingering, *lingered; /* since the timer last ran, and before */
	struct timer linger_timer;
	uint64_t changes; /* to nodes that can be leased */
	struct latest lease_ends, quiet_from;

	struct pool *pool; /* or NULL */
	uint64_t memory_left;
	struct buffer *zeroing; /* those that need more than one step, in order */
	uint64_t zeroings_begun, zeroings_ended;
	struct request *space_waiters;
	struct timer zero_step, tidy;

	struct backing *declared, *withdrawn;
	struct backing *tagged; /* by tag */
	uint32_t last_tag;
	struct timer file_check, withdrawal;
	int zero_fd;

	struct request *ready; /* woken, and yet to run again */
	struct timer ready_timer;
};

struct connection {
	struct server *server;
	struct stream *stream;
	struct address_text remote;
	struct timer deadline;          /* of the handshake */
	struct session *session;        /* NULL during the handshake */
	struct endpoint *endpoint;      /* likewise */
	struct connection *prev, *next; /* in server->handshakes */
};

struct session {
	struct server *server;
	uint64_t number;
	char client[CLIENT_ID_SIZE];
	struct address_text remote;
	bool may_write;
	uint64_t attempt, timeout, last_heard;
	struct timer lease;
	struct channel channel;
	struct connection *connection; /* or NULL */
	struct timespec root_told;     /* the root's ctime, when last sent */
	struct hold *holds;            /* by buffer */
	struct request *requests;
	size_t open_count, lock_count, request_count;
	uint64_t next_grant;
	uint64_t told; /* of the server's changes, under a lease */
	UT_hash_handle hh;
};

struct listed {
	uint64_t cookie;
	struct node *node; /* NULL once removed */
};

struct directory {
	struct node *by_name;
	struct listed *list; /* by cookie */
	size_t list_size, list_capacity;
	uint64_t last_cookie;
	uint64_t told_from, told_to; /* the cookies that the last lookup brought */
	unsigned ahead;              /* and how many entries beyond its own */
	uint32_t subdirectories;
	uint32_t height; /* at least that of the directories below it */
};

static inline uint32_t directory_links(const struct directory *directory)
{
	return 2 + directory->subdirectories;
}

struct node {
	struct server *server;
	uint64_t id;
	uint32_t mode, uid, gid;
	bool declared;
	struct timespec atime, mtime, ctime;
	struct node *parent; /* NULL for the root, and once removed */
	char *name;
	uint64_t cookie;
	union {
		struct directory *directory;
		struct buffer *buffer;
		char *target;
	};
	unsigned pins; /* keep it when it has no name and is not open */
	struct node *next_lingering;
	UT_hash_handle by_id, by_name;
};

struct extent {
	uint64_t offset; /* in the buffer */
	struct span span;
};

enum buffer_kind {
	BUFFER_POOLED,
	BUFFER_DECLARED,
	BUFFER_FILE,
	BUFFER_LENT,
};

/* While a buffer is not idle, no client is told its layout. */
enum buffer_state {
	BUFFER_IDLE,
	BUFFER_RECALLING,
	BUFFER_ZEROING,
};

/* What happens to a buffer once no client can reach it. */
struct change {
	bool by_client;
	bool resize;
	bool only_grow; /* a write may pass `length` while the recall lasts */
	uint64_t length;
	uint64_t zero_from, zero_to;
};

/* When it is idle, its bytes past `length` are zero, but for writes that are under way. */
struct buffer {
	struct server *server;
	struct node *node; /* NULL once it only waits to be zeroed */
	enum buffer_kind kind;
	bool writable;
	bool fixed; /* in length */
	uint64_t length;
	uint64_t capacity;  /* the sum of its extents */
	uint64_t allocated; /* fallocate keeps this much, whatever the length */
	uint64_t reach;     /* no byte past this and the length has been open to writes */
	struct extent *extents;
	size_t extent_count, extent_capacity;

	enum buffer_state state;
	struct change change;
	bool tail_dirty;         /* a failed write may have left bytes past the length */
	uint64_t tail_from;      /* what of the tail is still to be zeroed */
	struct request *waiters; /* for it to be idle, or for the turn to append */
	struct hold *holds, *appender;
	struct buffer *prev, *next; /* in server->zeroing */

	struct lock *locks;
	size_t lock_count;
	struct request *lock_waiters;

	uint64_t generation;
	struct request *watchers; /* for it to rise */

	struct backing *backing; /* NULL if pooled */
};

/* The memory of a buffer that the peer declared, or that a program lent. */
struct backing {
	struct buffer *buffer;
	struct region region;
	int fd;         /* of the file, or -1 */
	bool shrunk;    /* the file is now shorter than the buffer */
	bool withdrawn; /* its buffer stays in BUFFER_RECALLING until it is freed */
	void (*tell)(void *owner, enum buffer_event event); /* or NULL */
	void *owner;
	uint32_t tag;                /* that writes to it carry, or 0 */
	struct backing *prev, *next; /* in server->declared or server->withdrawn */
	UT_hash_handle hh;
};

struct hold {
	struct session *session;
	struct buffer *buffer;
	uint32_t readers, writers;
	bool granted;             /* the client has been told a layout, and may be using it */
	bool recalled;            /* and has been asked to give it up */
	uint64_t grant;           /* names that layout */
	uint64_t reach;           /* it may write up to here */
	struct timer grace;       /* runs while others wait for it */
	struct hold *prev, *next; /* of the buffer */
	UT_hash_handle hh;
};

/* A handler that cannot finish parks its request, and runs again from the top when woken. */
#define PARKED 1

/* What a handler that has succeeded looked at or changed. Its reply then describes all of that. */
struct subject {
	bool complete; /* there was nothing else */
	bool looked_up;
	const struct node *node, *changed_directory, *missed_in; /* or NULL */
};

struct request {
	struct session *session;
	const struct operation *operation;
	uint64_t id;
	json_t *message, *reply;
	struct subject subject;
	uint64_t changed; /* the node that an earlier run began its work on, or 0 */
	uint64_t ticket;  /* see request_await_space() */
	bool swept;       /* the same */
	unsigned rounds;  /* of taking room back from other files */
	struct job *job;
	int job_status;
	bool cancellable;       /* it waits, and has begun nothing */
	struct lock_range lock; /* that it waits for, if it is among lock_waiters */
	struct buffer *lock_buffer;
	struct request **queue;
	struct request *prev, *next;                 /* in *queue */
	struct request *session_prev, *session_next; /* of the session */
};

/* connection.c */
void connection_accept(struct server *server, int fd);
/* Closes the endpoint, so that the client can no longer reach any memory. */
void connection_end(struct connection *connection, const char *why);

/* session.c */
struct session *session_create(struct server *server, const char *client, bool may_write);
void session_heard(struct session *session);
void session_end(struct session *session, const char *why);
/* How long a client may keep others waiting. */
uint64_t sessions_grace(const struct server *server);

/* request.c */
void request_receive(struct session *session, json_t *message);
int request_park(struct request *request, struct request **queue);
/* Parks the request, once, if memory is on its way back to the pool. Else returns 0. */
int request_await_space(struct request *request);
void requests_wake(struct server *server, struct request **queue);
void requests_run_ready(void *context);
void request_free(struct request *request);
/* Each returns 0 or a negative errno. */
int request_put(struct request *request, const char *name, json_t *value);
int request_node(const struct request *request, const char *member, struct node **node);
int request_hold(const struct request *request, struct hold **hold);
bool request_flag(const struct request *request, const char *name);
/* Returns `status`, and has the reply carry advice for the client's log. */
int request_refuse(struct request *request, int status, const char *format, ...) PRINTF_LIKE(3, 4);

/* lease.c */
/* Due after a session's request has changed a node, before any reply. */
void leases_wait_out(struct session *changer);
/* Adds a lease to the reply if it may. `changes` are those that this run of it has made. */
void lease_offer(struct request *request, uint64_t changes);

/* node.c */
struct node *node_create(struct server *server, uint32_t mode, const char *target);
struct node *node_find(const struct server *server, uint64_t id);
/* Frees the node if no name, open file or pin refers to it. */
void node_release(struct server *server, struct node *node);
void node_unpin(struct node *node);
void node_linger(struct server *server, struct node *node);
void nodes_age(void *context);
/* For when their room is needed. Returns whether there were any. */
bool nodes_end_lingering(struct server *server);
void nodes_free(struct server *server);
void node_modified(struct node *node);
void node_changed(struct node *node);
json_t *node_attributes(const struct node *node);

/* directory.c */
struct node *directory_find(const struct node *parent, const char *name);
/* Gives `node` this name, which must be free, in place of any that it has. */
int directory_link(struct node *parent, struct node *node, const char *name);
void directory_unlink(struct node *node);
/* The index in the list of the first entry after `cookie`. */
size_t directory_seek(const struct directory *directory, uint64_t cookie);
void directory_free(struct directory *directory);

/* extents.c */
size_t extents_seek(const struct buffer *buffer, uint64_t offset);
int extents_add(struct buffer *buffer, struct span span);
/* Takes pool memory until the capacity is `size`, or the pool is empty. */
void extents_grow(struct buffer *buffer, uint64_t size);
/* Gives back the pool memory that nothing needs. It must be zero. */
void extents_trim(struct buffer *buffer);
/* Clearing new pages costs more than a transfer to them, so large ones are got ready beside it. */
void extents_prefault(const struct buffer *buffer, uint64_t from);
void extents_zero(const struct buffer *buffer, uint64_t from, uint64_t to);

/* buffer.c */
struct buffer *buffer_create(struct server *server, struct node *node);
/* Recalls an idle buffer, then makes the change and zeroes the tail. It may end at once. */
void buffer_settle(struct buffer *buffer, struct change change);
/* A write past the length has failed, or its client has gone. */
void buffer_scrub(struct buffer *buffer);
/* Recalls the buffer for good, whatever was under way. */
void buffer_retire(struct buffer *buffer);
bool buffer_is_granted(const struct buffer *buffer);
/* A hold has given up its layout. */
void buffer_advance(struct buffer *buffer);
/* Its node is gone. It is freed once its memory is zero. */
void buffer_discard(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
void buffers_zero_step(void *context);

/* backing.c */
/* Returns -EIO if the file behind the buffer has shrunk. */
int backing_check(struct buffer *buffer);
void backings_check(void *context);
void backings_end_withdrawn(void *context);
void backing_free(struct buffer *buffer);

/* events.c */
void buffer_tell(struct buffer *buffer, enum buffer_event event);
/* The node is losing its name, to `successor` unless that is NULL. */
void node_tell_gone(const struct node *node, const struct node *successor);
/* Has the writes to this buffer carry a tag. */
int tag_assign(struct backing *backing);
void tag_landed(void *context, uint32_t tag);

/* hold.c */
int hold_open(struct session *session, struct buffer *buffer, bool write, struct hold **opened);
void hold_close(struct hold *hold, bool write);
/* Grants the layout from `from` on. Returns NULL and logs why if it cannot. */
json_t *hold_grant(struct hold *hold, uint64_t from);
void hold_recall(struct hold *hold);
/* Ends the hold's connection unless it gives way in time. */
void hold_hurry(struct hold *hold);
void hold_end_turn(struct hold *hold);
/* The client no longer uses the layout. `clean`: it left nothing past the length. */
void hold_revoke(struct hold *hold, bool clean);
void hold_free(struct hold *hold);

/* lock.c */
void locks_drop(struct hold *hold);

/* The handlers, in names.c, files.c, events.c and lock.c. */
int serve_lookup(struct request *request);
int serve_stat(struct request *request);
int serve_set(struct request *request);
int serve_list(struct request *request);
int serve_readlink(struct request *request);
int serve_make(struct request *request);
int serve_remove(struct request *request);
int serve_rename(struct request *request);
int serve_ping(struct request *request);
int serve_space(struct request *request);
int serve_open(struct request *request);
int serve_close(struct request *request);
int serve_map(struct request *request);
int serve_extend(struct request *request);
int serve_scrub(struct request *request);
int serve_recalled(struct request *request);
int serve_allocate(struct request *request);
int serve_sync(struct request *request);
int serve_lock(struct request *request);
int serve_watch(struct request *request);
int serve_wrote(struct request *request);

/* files.c, for the handlers in names.c. Both may park. */
int file_open(struct request *request, struct node *node);
int file_resize(struct request *request, struct node *node, uint64_t length);
