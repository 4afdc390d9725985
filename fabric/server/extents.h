/*
 * The pieces of memory that make up a buffer. Between them lie holes, which read as zeros.
 *
 * Memory from the pool starts out preallocated: it is there for writes to land in, but counts as a
 * hole, and goes back unless it is committed. So a file keeps only the pages that were written.
 * Ranges are widened to whole pages, except where memory is released.
 */
#pragma once

#include "fabric/base/extent_map.h"
#include "fabric/server/pool.h"

/* Starts out zeroed. Read it freely; change it only through these functions. */
struct extents {
	struct extent_map all;
	struct extent_map preallocated; /* ranges among those */
	uint64_t run_start;             /* where the writes that follow each other began */
	/* All changes of committed memory lie between these. Whoever records them zeroes both. */
	uint64_t changed_from, changed_to;
};

/* Memory that lies together, and is all of one kind. */
struct piece {
	uint64_t offset; /* in the buffer */
	struct span span;
	bool preallocated;
};

/* Makes the areas, one after the other, all of its memory. If it fails, it has none. */
int extents_init(struct extents *extents, struct area *areas, size_t count);
void extents_free(struct extents *extents);

/* The first piece at or after `offset`. If there is none, an empty one at UINT64_MAX. */
struct piece extents_next(const struct extents *extents, uint64_t offset);
/* The first offset from `from` on that is committed, or with `hole` is not. At most `to`. */
uint64_t extents_seek(const struct extents *extents, uint64_t from, uint64_t to, bool hole);
/* How much memory the range lacks. */
uint64_t extents_missing(const struct extents *extents, uint64_t from, uint64_t to);
/* Whether any memory in the range is only preallocated. */
bool extents_are_preallocated(const struct extents *extents, uint64_t from, uint64_t to);

/* Preallocates the holes of the range, in order, until the pool is empty. */
void extents_fill(struct extents *extents, struct pool *pool, uint64_t from, uint64_t to);
/* The same for a write, and more if it continues earlier ones, so that those seldom have to ask. */
void extents_fill_for_write(struct extents *extents, struct pool *pool, uint64_t from, uint64_t to,
                            uint64_t length);
int extents_commit(struct extents *extents, uint64_t from, uint64_t to);
/* The same after a write to a buffer that had `length` bytes. */
int extents_commit_write(struct extents *extents, uint64_t from, uint64_t to, uint64_t length);

/* Gives the whole pages of a piece back. They must be zero, and out of every client's reach. */
void extents_release(struct extents *extents, struct pool *pool, struct piece piece);
void extents_release_preallocated(struct extents *extents, struct pool *pool);

/* For a volume's journal: forgets a range, or adds committed memory to a hole. */
int extents_forget(struct extents *extents, uint64_t from, uint64_t to);
int extents_restore(struct extents *extents, uint64_t offset, struct span span);
