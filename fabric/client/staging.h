/* The pinned memory that transfers pass through. Used from one thread. */
#pragma once

#include "fabric/transport/transport.h"

/* The most that one read or write carries. */
#define SLOT_PAYLOAD MIB
#define STAGING_DEFAULT (32 * MIB)
/*
 * A read's data starts this far before the payload. The kernel copies to a caller's buffer at half
 * speed, on some processors, when both lie alike in their pages, and most start at a page's edge.
 */
#define READ_SHIFT 2048

/* A page of headroom, then SLOT_PAYLOAD bytes that start at a page's edge. */
struct slot {
	char *payload;
	unsigned holds; /* beside that of whoever acquired it */
	struct slot *next_free;
};

/* Read it freely; change it only through these functions. */
struct staging {
	struct area area;
	bool pinned;
	size_t count, free_count;
	struct slot *slots, *free;
};

/* The size that was asked for. For 0 it is the default, shrunk as near to `room` as it can be. */
uint64_t staging_size(uint64_t asked, uint64_t room);

int staging_init(struct staging *staging, uint64_t asked, uint64_t room, const struct log *log,
                 struct error *error);
void staging_destroy(struct staging *staging);

/*
 * Takes the slot that was used last, which is the likeliest to be in the cache, or returns NULL
 * when all are in use. The caller may not release it while the fabric can still touch it.
 */
struct slot *staging_acquire(struct staging *staging);
/* The slot that this memory is in then takes one more release to be free. */
struct slot *staging_hold(struct staging *staging, const void *data);
void staging_release(struct staging *staging, struct slot *slot);
