/*
 * The free ranges of a volume's slabs, and choosing homes among them. It does no I/O. A slab has
 * its member's number.
 */
#pragma once

#include "fabric/base/extent_map.h"
#include "fabric/control/placement.h"

#include <stdbool.h>

/* What the volume says of a slab. */
struct slab_state {
	bool up;     /* its bytes can be reached */
	bool usable; /* and it takes new ones */
	bool out;    /* it is not up, and its copies need not be waited for */
	bool lost;   /* it will never be up */
	/* The two homes of a column differ in this. It is the number of a slab, as a rule the first
	 * on its host. */
	uint32_t domain;
};

struct slab {
	struct slab_state state;
	uint64_t size;
	uint64_t used; /* by homes */
	struct extent_map free;
	struct extent_map touched; /* what of that has been in use since it was last tidied */
	uint64_t domain_free;
};

/* Starts out zeroed, but for `copies`. Read the first group freely. */
struct slabs {
	unsigned copies;
	struct slab *items; /* from 1 */
	uint32_t count;
	uint64_t spare; /* how many bytes of new chunks there is room for */

	uint32_t turn, partner_turn;
	bool mirrors;     /* new chunks get two copies, which takes two domains */
	uint32_t largest; /* the domain with most room */
	uint64_t lead;    /* by how much the others together have more */
};

void slabs_destroy(struct slabs *slabs);
/* These two return 0 or -ENOMEM. A new slab is empty, and comes last. */
int slabs_add(struct slabs *slabs);
/* None of it may be used. */
int slabs_resize(struct slabs *slabs, uint32_t number, uint64_t size);
/* Due after a change of any slab's state or free ranges, before `spare` is read or a chunk placed.
 */
void slabs_survey(struct slabs *slabs);

/* The first of a few runs that has `size` bytes, or else the longest of those. */
struct extent find_run(const struct extent_map *map, uint64_t size);
/* Takes the homes for a new chunk, from the members whose turn it is. Returns its size, or 0. */
uint64_t slabs_place(struct slabs *slabs, struct placement *placement);
/* Finds room for a home outside that domain, which may be 0. It has no member if there is none. */
struct home slabs_find_home(struct slabs *slabs, uint64_t size, uint32_t not_in);

/* Returns false if the range is not free, or without memory. */
bool slabs_take(struct slabs *slabs, struct home home, uint64_t size);
/* Without memory to note that it is free, it stays taken. */
void slabs_give(struct slabs *slabs, struct home home, uint64_t size, bool touched);
/* The home is given up, but its range is not to be used again. */
void slabs_abandon(struct slabs *slabs, struct home home, uint64_t size);
