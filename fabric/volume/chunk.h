/* What space.c shares with the files that mend, record and restore its chunks. */
#pragma once

#include "fabric/volume/space.h"

struct chunk {
	uint64_t address, size;
	struct placement placement;
	struct extent_map free;
	bool tidies;      /* it only lends addresses to a range that is to be wiped */
	uint32_t doubted; /* a bit for each column whose copies may differ */

	/* These follow from the above, and from the slabs' states. */
	bool usable;
	uint64_t counted;          /* its part of `free_in_chunks` */
	uint64_t need;             /* and of `to_mend` */
	struct chunk *prev, *next; /* NULL unless it is partial */
	struct chunk *needy_prev, *needy_next;
};

static inline struct chunk *chunk_at(const struct volume_space *space, uint64_t address)
{
	return address / CHUNK_SPAN < space->chunk_room ? space->chunks[address / CHUNK_SPAN]
	                                                : NULL;
}

static inline uint64_t column_size(const struct chunk *chunk, unsigned index)
{
	return placement_share(&chunk->placement, index, chunk->size);
}

static inline const struct slab_state *state_of(const struct volume_space *space, struct home home)
{
	return &space->slabs.items[home.member].state;
}

/* Whether that copy is missing, or is to be moved or dropped. */
static inline bool lacks_home(const struct volume_space *space, const struct column *column,
                              unsigned copy)
{
	return copy < space->slabs.copies && !state_of(space, column->homes[copy])->usable;
}

/* `wanted` has the address, the size and the placement. All of it is free. NULL: out of memory. */
struct chunk *chunk_create(struct volume_space *space, const struct chunk *wanted);
/* It does nothing about its homes. */
void chunk_destroy(struct volume_space *space, struct chunk *chunk);
/* Works out again what follows from its other members. */
void chunk_review(struct volume_space *space, struct chunk *chunk);
/* The same after a change of its homes or doubts, which has to be recorded. */
void chunk_changed(struct volume_space *space, struct chunk *chunk);
