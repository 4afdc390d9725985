/* The pieces of memory that make up a buffer, in the order of their offsets. */
#pragma once

#include "fabric/server/pool.h"

/* Starts out zeroed. Read `size` freely; change it only through these functions. */
struct extents {
	uint64_t size; /* of all of them */
	struct extent *items;
	size_t count, room;
};

int extents_add(struct extents *extents, struct span span);
/* Takes up to `size` bytes off the end: fewer if the last extent is shorter. */
struct span extents_cut(struct extents *extents, uint64_t size);
/* The memory that lies together from `offset` on, which must be below `size`. */
struct span extents_find(const struct extents *extents, uint64_t offset);
/* Where the last one ends, or NULL. */
const char *extents_end(const struct extents *extents);
void extents_free(struct extents *extents);
