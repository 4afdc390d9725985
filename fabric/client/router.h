/*
 * The way from a volume's addresses to its members. Every peer has one, which has work only if that
 * turns out to be a volume's head. routing.c has the functions.
 */
#pragma once

#include "fabric/client/link.h"

/* Marks a volume's address in a layout. No memory has it: it is libfabric's FI_KEY_NOTAVAIL. */
#define VOLUME_KEY UINT64_MAX

struct router {
	uint64_t stamp; /* rises when reach() may give something new */
	bool mirrors;   /* some chunk has a second copy */

	/*
	 * Returns 0 if that range can be transferred now, -EAGAIN if its members are being
	 * connected, and otherwise why it cannot be.
	 */
	int (*reach)(struct router *router, uint64_t address, uint64_t size, bool write);
	/*
	 * Turns the volume's address into that of one copy. Returns how many bytes lie together
	 * there, or 0 if that member has failed since it was reached. `*link` is NULL if the copy
	 * is missing.
	 */
	uint64_t (*find)(struct router *router, unsigned copy, struct remote *remote,
	                 struct link **link);
	/* Learns where a reply's extents lie. */
	int (*take)(struct router *router, const struct reply *reply);
	/* The head's connection has ended. Closes every member's, which ends their transfers. */
	void (*reset)(struct router *router);
	void (*destroy)(struct router *router);
};

static inline int extent_import_key(struct endpoint *endpoint, const struct wire_extent *extent,
                                    uint64_t *key)
{
	*key = VOLUME_KEY;
	return extent->placement.count ? 0 : endpoint_import_key(endpoint, &extent->key, key);
}
