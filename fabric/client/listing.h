#pragma once

#include "fabric/control/types.h"

/* Some of a directory's entries, with their cookies rising. One allocation. */
struct listing {
	uint64_t after; /* they follow this cookie */
	uint64_t parent;
	bool more;
	size_t count;
	struct directory_entry entries[];
};

/* Copies `head`, and its count of `entries` with their names. NULL: out of memory. */
struct listing *listing_make(const struct listing *head, const struct directory_entry *entries);
/* The cookie that the next part follows, or UINT64_MAX if there is none. */
uint64_t listing_end(const struct listing *listing);
/* Whether it has the entries that follow that cookie, or shows that there are none. */
bool listing_covers(const struct listing *listing, uint64_t cookie);
