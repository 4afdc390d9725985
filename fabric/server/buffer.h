/*
 * A file's memory and length, and changing them while clients may be transferring.
 *
 * Transfers bypass the peer's code. So before memory is zeroed or given back, every client that
 * has its layout gives that up or loses its connection:
 *
 *   idle -> recalling -> zeroing -> [settling] -> idle
 *
 * It settles in a volume, until the members have zeroed and fenced what they were asked to.
 *
 * No client is granted the layout of a buffer that is not idle. In an idle one the bytes past the
 * length, and all preallocated ones, are zero, but for writes that are under way.
 */
#pragma once

#include "fabric/server/backing.h"
#include "fabric/server/backlog.h"
#include "fabric/server/extents.h"
#include "fabric/server/generation.h"
#include "fabric/server/wait.h"

struct buffers; /* all of one peer's, with its pool */
struct buffer;

/* Takes the pool. `pinned`: some transport pins what it registers. */
struct buffers *buffers_create(struct loop *loop, struct scheduler *scheduler, struct pool *pool,
                               bool pinned);
/* Every buffer must have been discarded. */
void buffers_destroy(struct buffers *buffers);
struct pool *buffers_pool(const struct buffers *buffers);
bool buffers_are_pinned(const struct buffers *buffers);
/* Has free memory returned to the system soon. */
void buffers_tidy_later(struct buffers *buffers);

/* Woken when there may be news of the pool's volume. */
struct wait_queue *buffers_volume_waiters(struct buffers *buffers);

/* The zeroing that is under way. The memory of each job is back in the pool when it has ended. */
struct backlog *buffers_zeroing(struct buffers *buffers);

/* In the pool if `backing` is NULL. It takes the backing only if it succeeds. */
struct buffer *buffer_create(struct buffers *buffers, struct backing *backing, void *owner);
/* It must have no user. It is freed once its memory is zero. */
void buffer_discard(struct buffer *buffer);

/* NULL if it is in the pool. */
struct backing *buffer_backing(const struct buffer *buffer);
const struct buffer_traits *buffer_traits(const struct buffer *buffer);
uint64_t buffer_length(const struct buffer *buffer);
/* The greatest length that it can have. */
uint64_t buffer_capacity(const struct buffer *buffer);
/* The memory that it keeps when nobody is writing. */
uint64_t buffer_reserved(const struct buffer *buffer);
const struct extents *buffer_extents(const struct buffer *buffer);

/* Memory from the pool. These add none to a buffer that is not in it. */

/* Whether the range has its memory, or the pool has enough. */
bool buffer_can_fill(const struct buffer *buffer, uint64_t from, uint64_t to);
/* Preallocates the range, for a user that cannot deal with holes. */
void buffer_fill(struct buffer *buffer, uint64_t from, uint64_t to);
/* Takes what memory it can for a write. What lies inside the length is committed at once. */
void buffer_prepare_write(struct buffer *buffer, uint64_t from, uint64_t to);
/* Commits memory for all of the range, as for fallocate. Gives -ENOSPC or -ENOMEM. */
int buffer_reserve(struct buffer *buffer, uint64_t from, uint64_t to);
/*
 * Finds an open buffer that is giving its preallocation back, or NULL. With `recall`, all that have
 * any start to, and `needy` itself if some of its own lies outside the range that it needs.
 */
struct buffer *buffer_reclaim_for(const struct buffer *needy, uint64_t from, uint64_t to,
                                  bool recall);

/* Changes */

/* What happens to a buffer once no client can reach it. Its tail is always zeroed. */
struct buffer_change {
	bool by_client;
	bool resize;
	bool only_grow; /* a write may pass `length` while the recall lasts */
	uint64_t length;
	uint64_t zero_from, zero_to;
	bool punch; /* the whole pages of that range go back to the pool */
};

bool buffer_is_idle(const struct buffer *buffer);
/* Woken when it becomes idle, its append lock is released, or it is retired or discarded. */
struct wait_queue *buffer_waiters(struct buffer *buffer);
/* For an idle buffer. The change has been made once it is idle again, which may be at once. */
void buffer_change(struct buffer *buffer, struct buffer_change change);
/*
 * The bytes from `offset` to `length` have been written. Commits them and raises the length, which
 * needs no recall. -EAGAIN: the tail is about to be zeroed.
 */
int buffer_extend(struct buffer *buffer, uint64_t offset, uint64_t length);
/* A write past the length has failed, so the tail has to be zeroed. */
void buffer_scrub(struct buffer *buffer);
/* Recalls it for good, whatever was under way. It is never idle again. */
void buffer_retire(struct buffer *buffer);

/* Users */

/* One client that has the buffer open. Zero it and set `recall`. The rest is the buffer's. */
struct buffer_user {
	/* It is to give its layout up, and say so later with buffer_revoke(). May be repeated. */
	void (*recall)(struct buffer_user *user);
	bool granted;   /* it has the layout, and may be transferring */
	uint64_t reach; /* it may write up to here */
	bool pins;      /* it may be using preallocated memory */
	bool writes; /* it has had a layout to write with, since its first writer opened the file */
	struct buffer_user *prev, *next;
};

void buffer_add_user(struct buffer *buffer, struct buffer_user *user);
/* It must have no grant. */
void buffer_remove_user(struct buffer *buffer, struct buffer_user *user);
/* The first, or NULL. */
struct buffer_user *buffer_users(const struct buffer *buffer);
bool buffer_is_granted(const struct buffer *buffer);
void buffer_grant(struct buffer *buffer, struct buffer_user *user, uint64_t reach, bool pins);
/* The user no longer writes, so the buffer can give its preallocation back. */
void buffer_end_writing(struct buffer *buffer, struct buffer_user *user);
/* The user no longer has the layout. `clean`: it has left nothing past the length. */
void buffer_revoke(struct buffer *buffer, struct buffer_user *user, bool clean);

/* Who has the lock that keeps appends apart, or NULL. */
struct buffer_user *buffer_appender(const struct buffer *buffer);
void buffer_set_appender(struct buffer *buffer, struct buffer_user *user);

/* News */

struct generation *buffer_generation(struct buffer *buffer);
/* Notifies the owner. A sync or a close also raises the generation. */
void buffer_notify(struct buffer *buffer, enum buffer_event event);

/* In a volume */

/* `changed` gets the owner of a buffer whose length, committed memory or calm may have changed. */
void buffers_watch(struct buffers *buffers, void (*changed)(void *owner));
/* Whether it has no writer and no change under way, so that its copies are equal, and its tail
 * zero. */
bool buffer_is_calm(const struct buffer *buffer);
/* Whether repair bars a layout of that kind for now. buffers_volume_waiters() tells when it ends.
 */
bool buffer_is_frozen(const struct buffer *buffer, bool write);
/* The two copies of that range may differ. */
void buffer_doubt(const struct buffer *buffer, uint64_t from, uint64_t to);
/* For the journal alone. */
struct extents *buffer_change_extents(struct buffer *buffer);
void buffer_restore(struct buffer *buffer, uint64_t length, bool calm);
/* Due once the volume has its addresses back. Mends what the last head's end may have left. */
void buffer_recover(struct buffer *buffer);
