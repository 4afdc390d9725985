/*
 * Other machines' memory, as trees of files. Everything here runs on the loop's thread.
 *
 * Nothing blocks. A call that needs a peer takes a waiter, and ends by calling its `done` once,
 * which may happen before the call returns. Every such call ends within the timeout, but for a
 * wait for a lock, which ends when its peer falls silent. A call for the peer alone, and not
 * for a handle, may be given no waiter.
 */
#pragma once

#include "fabric/base/histogram.h"
#include "fabric/client/staging.h"
#include "fabric/control/wire.h"

struct client;
struct peer;
struct handle; /* an open file */
struct call;
struct io;

/* Lent to `done`. Each call says which members it fills when `status` is 0. */
struct result {
	int status;         /* 0 or a negative errno */
	const char *advice; /* the peer's, on a failure, or NULL */
	size_t size;
	uint64_t generation;
	const char *data;
	struct attributes attributes;
	struct handle *handle;   /* the waiter's to close */
	struct listing *listing; /* the waiter's to free */
	struct space space;
	struct lock_range lock;
};

/* Zero it, and set `done`. It must stay until `done` is called or it is abandoned. */
struct waiter {
	void (*done)(struct waiter *waiter, const struct result *result);
	struct call *call;
	struct io *io;
};

/* `done` will not be called. The work may still take effect, but not after a later write. */
void waiter_abandon(struct waiter *waiter);

struct client_events {
	/* Either may be NULL. */
	void (*state_changed)(void *context, struct peer *peer);
	/* client_take_slot() has failed, and would now succeed. */
	void (*slot_free)(void *context);
	void *context;
};

/* For a client that moves data only with handle_transfer(). */
#define NO_STAGING UINT64_MAX

/* `staging` is that, or as for staging_init(). Keeps no pointer into the settings. */
int client_create(struct loop *loop, const struct fabric_settings *fabric, uint64_t staging,
                  const struct peer_settings *peers, size_t peer_count, struct client **created,
                  struct error *error);
void client_set_events(struct client *client, struct client_events events);
/* Ends what is under way with ESHUTDOWN, and frees the handles that are still open. */
void client_destroy(struct client *client);

/* Starts to connect to one more peer, which comes last. The caller has one reference to it. */
int client_add_peer(struct client *client, const struct peer_settings *settings,
                    struct peer **added, struct error *error);
/*
 * Ends the peer's work with ESTALE, as it will every later call, takes it off the list, and gives
 * up the first reference. Not for use from a waiter or an event.
 */
void client_drop_peer(struct peer *peer);
/* A dropped peer stays while references or handles remain, but not past client_destroy(). */
void peer_hold(struct peer *peer);
void peer_put(struct peer *peer);

/* Registers memory for handle_transfer() now, where that can fail. region_revoke() undoes it. */
int client_reserve(struct client *client, struct region *region, struct error *error);

size_t client_peer_count(const struct client *client);
struct peer *client_peer(const struct client *client, size_t index);
const struct staging *client_staging(const struct client *client);
/* Of the provider that it prefers, or of the first region's if it has only regions. */
const struct transport_info *client_transport(const struct client *client);

/* A slot to receive data in, or NULL. A sick peer cannot keep it NULL for long. */
struct slot *client_take_slot(struct client *client);
void client_return_slot(struct client *client, struct slot *slot);

enum peer_state {
	PEER_CONNECTING, /* calls wait */
	PEER_UP,
	PEER_DOWN, /* calls give EHOSTDOWN */
};

struct peer_status {
	const char *name;
	struct address_text address;
	enum peer_state state;
	bool dropped; /* and so down for good */
	struct error last_error;
	int last_cause; /* the negative errno with which its last connection ended */
	const struct transport_info *transport; /* NULL unless it is up */
	struct attributes root;                 /* as last heard */
	struct space space;                     /* likewise */
	uint64_t reads, writes, read_bytes, written_bytes, messages, errors, reconnects;
	uint64_t restarts; /* that we have seen */
	size_t slots;      /* that its reads and writes have now, and not those that wait for one */
	struct histogram read_latency, write_latency; /* of those that succeeded */
};

const struct peer_status *peer_status(const struct peer *peer);
const char *peer_state_name(enum peer_state state);

/* These two give `attributes`. */
void peer_lookup(struct peer *peer, uint64_t parent, const char *name, struct waiter *waiter);
void peer_stat(struct peer *peer, uint64_t node, struct waiter *waiter);

/* What is NULL stays as it is. A time may be UTIME_NOW. */
struct new_attributes {
	const uint64_t *length;
	const uint32_t *permissions, *uid, *gid;
	const struct timespec *atime, *mtime;
	struct handle *through; /* for ftruncate(), which a lost lock forbids */
	bool drop_set_id;       /* see set_id_bits() */
};

/* Gives `attributes`. */
void peer_set(struct peer *peer, uint64_t node, const struct new_attributes *wanted,
              struct waiter *waiter);

struct new_node {
	uint64_t parent;
	const char *name;
	uint32_t mode, uid, gid;
	const char *target; /* of a symbolic link */
};

/* Gives `attributes`. */
void peer_make(struct peer *peer, const struct new_node *node, struct waiter *waiter);
void peer_remove(struct peer *peer, uint64_t parent, const char *name, bool directory,
                 struct waiter *waiter);
/* Gives `attributes.node`, that of what was moved, or 0 if the peer does not say. */
void peer_rename(struct peer *peer, uint64_t parent, const char *name, uint64_t new_parent,
                 const char *new_name, bool replace, struct waiter *waiter);
/* Gives `data`, a string. */
void peer_readlink(struct peer *peer, uint64_t node, struct waiter *waiter);
/* Ends when the peer has had every message before it. */
void peer_barrier(struct peer *peer, struct waiter *waiter);
/* Gives `space`. */
void peer_space(struct peer *peer, struct waiter *waiter);

/* Some of a directory's entries, with their cookies rising. One allocation. */
struct listing {
	uint64_t after; /* they follow this cookie */
	uint64_t parent;
	bool more;
	size_t count;
	struct directory_entry entries[];
};

/* Gives `listing`. The first entries come after 0. */
void peer_list(struct peer *peer, uint64_t node, uint64_t after, struct waiter *waiter);

/* `flags` are open(2)'s. Both give `handle`, and peer_create() gives `attributes`. */
void peer_open(struct peer *peer, uint64_t node, int flags, struct waiter *waiter);
void peer_create(struct peer *peer, const struct new_node *node, int flags, struct waiter *waiter);
struct peer *handle_peer(const struct handle *handle);
/* Drops the locks that were taken through it. What is under way on it goes on. */
void handle_close(struct handle *handle);

/* Gives `data` and `size`, which is short only at the end of the file. */
void handle_read(struct handle *handle, uint64_t offset, size_t size, struct waiter *waiter);

enum write_mode {
	WRITE_AT,
	WRITE_APPEND,
	WRITE_INSIDE, /* drops what lies past the length, as for a mapped page */
};

/* Takes the slot, whose payload holds the data. Gives `size`, which is short if space ran out. */
void handle_write(struct handle *handle, enum write_mode mode, uint64_t offset, struct slot *slot,
                  size_t size, struct waiter *waiter);

/* A read into or a write from the caller's memory, of up to SLOT_PAYLOAD bytes. Gives `size`. */
struct direct {
	bool write;
	uint64_t offset;
	struct region *region;
	char *memory; /* in use until `done`, so its waiter cannot be abandoned */
	size_t size;
};

void handle_transfer(struct handle *handle, const struct direct *direct, struct waiter *waiter);

/* Gives `generation`, once that is above `after`. It has no deadline, unless `after` is 0. */
void handle_watch(struct handle *handle, uint64_t after, struct waiter *waiter);
/* The newest generation that had been heard of when it was opened, last read, or caught up. */
uint64_t handle_seen(const struct handle *handle);
void handle_catch_up(struct handle *handle);
/* Whether its length can never change. */
bool handle_is_fixed(const struct handle *handle);

/* `mode` is fallocate(2)'s. */
void handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t size,
                     struct waiter *waiter);
void handle_sync(struct handle *handle, struct waiter *waiter);
/* For close(2): drops the owner's fcntl locks, and brings the modification time up to date. */
void handle_flush(struct handle *handle, uint64_t owner, struct waiter *waiter);

void handle_lock(struct handle *handle, const struct lock_range *lock, bool wait,
                 struct waiter *waiter);
/* Gives `lock`: one that is in the way, or one of type LOCK_TYPE_NONE. */
void handle_test_lock(struct handle *handle, const struct lock_range *lock, struct waiter *waiter);
/* Ends a wait for a lock with EINTR, unless the lock is already on its way. */
void waiter_interrupt_lock(struct waiter *waiter);
