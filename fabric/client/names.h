/* The calls about names and attributes. Each may be given no waiter. */
#pragma once

#include "fabric/client/calls.h"
#include "fabric/client/listing.h"

/* These two give `attributes`, and the first also `bounced`. */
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
	const char *name; /* NULL for a file that peer_create() is to give none */
	uint32_t mode, uid, gid;
	const char *target; /* of a symbolic link */
	uint32_t device;
};

/* Gives `attributes`. */
void peer_make(struct peer *peer, const struct new_node *node, struct waiter *waiter);
/* The same for a file, which it opens with open(2)'s `flags`. Gives `handle` too. */
void peer_create(struct peer *peer, const struct new_node *node, int flags, struct waiter *waiter);
/* Gives `attributes`. */
void peer_link(struct peer *peer, uint64_t node, uint64_t parent, const char *name,
               struct waiter *waiter);
void peer_remove(struct peer *peer, uint64_t parent, const char *name, bool directory,
                 struct waiter *waiter);
/* `flags` are renameat2(2)'s. Gives `moved` and `exchanged`. */
void peer_rename(struct peer *peer, uint64_t parent, const char *name, uint64_t new_parent,
                 const char *new_name, unsigned flags, struct waiter *waiter);
/* Gives `data`, a string, and its `size`. */
void peer_readlink(struct peer *peer, uint64_t node, struct waiter *waiter);
/* Ends when the peer has had every message before it. */
void peer_barrier(struct peer *peer, struct waiter *waiter);
/* Gives `space`. */
void peer_space(struct peer *peer, struct waiter *waiter);

/* Gives `listing`. The first entries come after 0. With `leases`, it asks for one on each. */
void peer_list(struct peer *peer, uint64_t node, uint64_t after, bool leases,
               struct waiter *waiter);

/* Answers the recall of a lease that has been dropped. */
void peer_release_lease(struct peer *peer, uint64_t node);
