/*
 * A volume's addresses, and the parts of its members' slabs that lie under them. It does no I/O.
 *
 * A chunk gets its homes when its first page is taken, and gives them back with its last.
 */
#pragma once

#include "fabric/volume/slabs.h"

/* Starts out zeroed, but for `slabs.copies`. Read the first group freely. */
struct volume_space {
	struct slabs slabs;
	uint64_t taken;   /* bytes of addresses */
	uint64_t to_mend; /* bytes of the columns that can be read, and lack a home or are in doubt
	                   */
	/* Or NULL. Is told of each chunk that is made or changed. */
	void (*changed)(void *context, uint64_t address);
	void *context;

	uint64_t free_in_chunks; /* that are usable */
	struct chunk **chunks;   /* by number, from 1 */
	size_t chunk_room;
	struct extent_map numbers; /* that are in use */
	struct chunk *partial;     /* the usable chunks that have free pages */
	struct chunk *needy;       /* those that count in `to_mend` */
};

void space_destroy(struct volume_space *space);
/* Due after the state or the size of a slab has changed. */
void space_review(struct volume_space *space);

/* What can be taken now. With two copies, the very last of that may find no partner. */
static inline uint64_t space_free(const struct volume_space *space)
{
	return space->free_in_chunks + space->slabs.spare;
}

/* Takes whole pages, as many of `*size` as lie together, at `hint` if that is free. */
uint64_t space_take(struct volume_space *space, uint64_t *size, uint64_t hint);
/* Takes a touched range of a usable slab, which is untouched once it is given back. */
uint64_t space_take_touched(struct volume_space *space, uint64_t *size);
/* Takes addresses for a range that has been taken from its slab, and goes back with them. Or 0. */
uint64_t space_adopt(struct volume_space *space, struct home home, uint64_t size);
void space_give(struct volume_space *space, uint64_t address, uint64_t size);

/* Of the chunk that has a taken address. */
const struct placement *space_placement(const struct volume_space *space, uint64_t address);

typedef void stripe_visitor(void *context, struct stripe stripe);

/* Calls `visit` for each home's part of a range. */
void space_visit(const struct volume_space *space, uint64_t address, uint64_t size,
                 stripe_visitor *visit, void *context);
