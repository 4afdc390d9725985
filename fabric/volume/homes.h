/* Dropping the homes of columns, and planning new ones. It does no I/O. */
#pragma once

#include "fabric/volume/space.h"

/* One copy to be made. */
struct mend {
	uint64_t address; /* of the chunk */
	unsigned index, copy;
	struct column before;
	uint64_t size;          /* of the column */
	bool in_place;          /* the second home is made equal to the first, and none is new */
	struct stripe from, to; /* the part that has any taken page */
	struct home home;       /* that `to` lies in */
};

/*
 * Drops each home that is out, if its column is better off with the other alone. `zero` is told its
 * range, which is free afterwards. Returns whether there was any.
 */
bool homes_drop(struct volume_space *space, stripe_visitor *zero, void *context);
/* The two copies of that taken range may differ. */
void homes_doubt(struct volume_space *space, uint64_t address, uint64_t size);

struct selection {
	struct extent_map addresses; /* of whole chunks */
	bool moves;                  /* some column is to lose a home that is up */
};

/* Selects chunks that can be mended now, until there are `bytes` to copy. */
void homes_select(struct volume_space *space, uint64_t bytes, struct selection *selection);
/*
 * Plans what a column needs, if that can be done, and takes the new home. Nothing of the chunk may
 * be written, zeroed or given back before homes_conclude().
 */
bool homes_plan(struct volume_space *space, uint64_t address, unsigned index, struct mend *mend);
/* Returns false, with the new home still taken, unless it was `copied` and is still of use. */
bool homes_conclude(struct volume_space *space, const struct mend *mend, bool copied);
