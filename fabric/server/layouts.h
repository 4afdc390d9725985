/* Listing a buffer's memory for a client, with the keys to it. */
#pragma once

#include "fabric/control/types.h"
#include "fabric/server/extents.h"

/* The part of a file that a client is to be told of. It may be told more. */
struct layout_range {
	uint64_t from, to;
	bool read_ahead; /* past `to`, it goes on over holes too */
};

struct layout_keys {
	struct endpoint *endpoint;
	enum access access;
	const struct volume *volume; /* or NULL. Its memory has placements, and no keys */
};

/* Adds the start of the piece to the layout: as much of it as one key covers. */
int layout_add(struct wire_layout *layout, struct piece piece, struct layout_keys keys,
               struct error *error);

/*
 * Adds the extents from the layout's `from` on, as many as one message takes and none past `limit`,
 * and sets its `to`. A sparse layout that is not writable shows preallocated memory as holes.
 */
int layout_list(struct wire_layout *layout, const struct extents *extents,
                struct layout_range range, uint64_t limit, struct layout_keys keys,
                struct error *error);
