/* flock and fcntl locks, for all clients. A file is known here by its node's id alone. */
#pragma once

#include "fabric/control/types.h"
#include "fabric/server/wait.h"

#define LOCKS_MAX 16384 /* of a client, and on a file */

struct locks;
struct lock_client; /* one session. A lock's owner is that, with the `owner` of its range */

/* A request that waits for a lock. Starts out zeroed; its members are lock_wait()'s. */
struct lock_waiter {
	struct lock_client *client; /* NULL unless it waits */
	const struct wait_entry *entry;
	uint64_t node;
	struct lock_range range;
	struct lock_waiter *prev, *next;
};

struct locks *locks_create(struct scheduler *scheduler);
/* Neither may have a lock or a waiter left. */
void locks_destroy(struct locks *locks);
struct lock_client *lock_client_create(struct locks *locks);
void lock_client_destroy(struct lock_client *client);

/* For lock_visit_conflicts(). */
void lock_client_set_context(struct lock_client *client, void *context);
size_t lock_client_count(const struct lock_client *client);
/* Returns how many locks it has on the file, and copies the first `room` of them. */
size_t lock_list(const struct lock_client *client, uint64_t node, struct lock_range *ranges,
                 size_t room);

/* Calls `visit` with the context of the client of each lock that is in the way. */
void lock_visit_conflicts(const struct lock_client *client, uint64_t node,
                          const struct lock_range *wanted,
                          void (*visit)(void *holder, void *context), void *context);
/* Gives a lock that is in the way, with no owner, or one of LOCK_TYPE_NONE. */
struct lock_range lock_test(const struct lock_client *client, uint64_t node,
                            const struct lock_range *wanted);
/* Makes `wanted` its owner's lock on those bytes, or gives -EAGAIN or -ENOLCK. */
int lock_set(struct lock_client *client, uint64_t node, const struct lock_range *wanted);
/* Whether the owner of `range` has any lock of that kind on the file. */
bool lock_is_held(const struct lock_client *client, uint64_t node, const struct lock_range *range);
/* Drops all of the client's locks on the file. */
void lock_release_all(struct lock_client *client, uint64_t node);

/*
 * After -EAGAIN: has `entry` woken when the file's locks change, or gives -EDEADLK.
 * As in Linux, the wait of a flock or of an OFD lock is never part of a deadlock.
 */
int lock_wait(struct lock_client *client, uint64_t node, const struct lock_range *wanted,
              struct lock_waiter *waiter, struct wait_entry *entry);
/* Due once it has been woken, or gives up. Safe if it does not wait. */
void lock_wait_end(struct lock_waiter *waiter);
