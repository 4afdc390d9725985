/* Locks on open files, and closing, which drops them. */
#pragma once

#include "fabric/client/file.h"

/* With `wait` it has no deadline, and ends when its peer falls silent. */
void handle_lock(struct handle *handle, const struct lock_range *lock, bool wait,
                 struct waiter *waiter);
/* Gives `lock`: one that is in the way, or one of type LOCK_TYPE_NONE. */
void handle_test_lock(struct handle *handle, const struct lock_range *lock, struct waiter *waiter);

/* For close(2): drops the owner's fcntl locks, and brings the modification time up to date. */
void handle_flush(struct handle *handle, uint64_t owner, struct waiter *waiter);
/* Drops the locks that were taken through it. What is under way on it goes on. */
void handle_close(struct handle *handle);

/* Answers the peer's `catch_up`, if there is one, behind the unlocks that have been started. */
void peer_report_caught_up(struct peer *peer);
