/*
 * A volume's addresses, and the parts of its members' slabs that lie under them. It does no I/O.
 *
 * A chunk gets its columns when its first page is taken, from the next members in turn that have
 * room, and gives them back with its last page. Here a column's `member` is the slab's number.
 */
#pragma once

#include "fabric/base/extent_map.h"
#include "fabric/control/placement.h"

#include <stdbool.h>

struct slab {
	uint64_t size;
	struct extent_map free;
	struct extent_map touched; /* what of that has been in use since it was last tidied */
	bool usable;
};

/* Starts out zeroed. Read the first group freely. */
struct volume_space {
	struct slab *slabs; /* from 1 */
	uint32_t slab_count;
	uint64_t free; /* in the usable slabs, and in the chunks that lie wholly on those */

	uint32_t turn;
	struct chunk **chunks; /* by number, from 1 */
	size_t chunk_room;
	struct extent_map numbers; /* that are in use */
	struct chunk *partial;     /* the usable chunks that have free pages */
};

void space_destroy(struct volume_space *space);

/* These two return 0 or -ENOMEM. A new slab is empty, and comes last. */
int space_add_slab(struct volume_space *space);
int space_fill_slab(struct volume_space *space, uint32_t number, uint64_t size);
void space_set_usable(struct volume_space *space, uint32_t number, bool usable);

/* Takes whole pages, as many of `*size` as lie together, at `hint` if that is free. */
uint64_t space_take(struct volume_space *space, uint64_t *size, uint64_t hint);
/* Takes a touched range of a usable slab, which is untouched once it is given back. */
uint64_t space_take_touched(struct volume_space *space, uint64_t *size);
void space_give(struct volume_space *space, uint64_t address, uint64_t size);

/* Of the chunk that has a taken address. */
const struct placement *space_placement(const struct volume_space *space, uint64_t address);

/* Calls `visit` for each column's part of a taken range. */
void space_visit(const struct volume_space *space, uint64_t address, uint64_t size,
                 void (*visit)(void *context, struct stripe stripe), void *context);
