/*
 * Who has locks on one file. The locks themselves are the peer's: we keep only enough to drop them
 * at close, and to know whose were lost with a session.
 */
#pragma once

#include "fabric/control/types.h"

struct lock_owner; /* one owner's locks of one kind */

/* Starts out zeroed. */
struct lock_owners {
	struct lock_owner *first;
	unsigned lost; /* how many have lost their locks, and not yet unlocked */
};

/* The owner of that range, or NULL. */
struct lock_owner *lock_owners_find(const struct lock_owners *owners,
                                    const struct lock_range *range);
/*
 * A call that takes a lock through `handle` begins. Gives -EIO if the owner has lost its locks, or
 * -ENOLCK.
 */
int lock_owners_begin_lock(struct lock_owners *owners, const struct lock_range *range,
                           const void *handle, struct lock_owner **owner);
/* A call that unlocks begins. Returns NULL if the peer has no lock of that owner, so none is due.
 */
struct lock_owner *lock_owners_begin_unlock(struct lock_owners *owners,
                                            const struct lock_range *range);
/* Either call has ended. `held` is the peer's word on whether the owner still has any lock. */
void lock_owner_end_call(struct lock_owner *owner, struct optional_flag held);

/* Sets `all` to unlock everything of an owner that last locked through `handle`, once for each. */
bool lock_owners_take_closed(struct lock_owners *owners, const void *handle,
                             struct lock_range *all);
/* The session has ended. Returns whether any lock was lost with it. */
bool lock_owners_lose(struct lock_owners *owners);
void lock_owners_free(struct lock_owners *owners);
