/*
 * The memory that clients make their own files in.
 *
 * It is a quota over a list of arenas, to which growth adds one. They stay for the peer's life, so
 * that no stray transfer can land in anything else. Free pages are zero.
 *
 * A head's pool has a volume in their place. Its spans have no area, and their `memory` is an
 * address of the volume, which is not to be touched.
 */
#pragma once

#include "fabric/server/arena.h"

struct pool;
struct volume;

/* `pinned`: pages may go back to the system only when their segment is not registered. */
struct pool *pool_create(uint64_t size, bool pinned);
/* The volume must outlast it. */
struct pool *pool_of_volume(struct volume *volume, bool pinned);
void pool_destroy(struct pool *pool);
/* Or NULL. */
struct volume *pool_volume(const struct pool *pool);

/*
 * Gives 0 or -ENOMEM. If more than `size` is in use, that is the pool's size for now: nothing is
 * free, and it shrinks as pages come back.
 */
int pool_resize(struct pool *pool, uint64_t size);

uint64_t pool_size(const struct pool *pool);
uint64_t pool_free(const struct pool *pool);
/* The largest size that it has had. */
uint64_t pool_mapped(const struct pool *pool);
/* How much more than its `size` a growing file should take. */
uint64_t pool_preallocation(const struct pool *pool, uint64_t size);

/*
 * Takes whole pages, enough for `size` or else as many as lie together, starting at `hint` if
 * that is free. The span is empty only if the pool is.
 */
struct span pool_take(struct pool *pool, uint64_t size, const char *hint);

/* Has the pages of a span faulted in on another thread, ahead of the writes to them. */
void pool_prefault(struct pool *pool, struct span span);

/* In a volume it has been done only once volume_mark() has passed. */
void pool_zero(struct pool *pool, struct span span);

/* Takes back whole pages, which are zero and which no client can be using. */
void pool_give(struct pool *pool, struct span span);

/* Closes the registrations of the empty segments, and returns their pages to the system. */
void pool_tidy(struct pool *pool);
