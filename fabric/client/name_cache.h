/* What is known of the names in one leased directory. It must be told of each change of ours. */
#pragma once

#include "fabric/client/listing.h"

/* Names and listed entries, of all of a peer's directories. */
#define CACHED_NAMES_MAX (4 * (size_t)LEASES_MAX)

struct name_cache;

/* `*total` counts towards CACHED_NAMES_MAX. With `empty`, the directory is known to be. */
struct name_cache *name_cache_create(size_t *total, bool empty);
void name_cache_free(struct name_cache *cache);

/* Returns 0 and sets `node`, or -ENOENT, or -EAGAIN if it does not know. */
int name_cache_find(const struct name_cache *cache, const char *text, uint64_t *node);
/* With a node of 0, the name is gone. */
void name_cache_set(struct name_cache *cache, const char *text, uint64_t node);

/* Takes in the names, and keeps a copy of the listing if it continues the one that it has. */
void name_cache_add_listing(struct name_cache *cache, const struct listing *listing);
/* The part that covers that cookie, or NULL. */
const struct listing *name_cache_listing(const struct name_cache *cache, uint64_t cookie);
void name_cache_drop_listing(struct name_cache *cache);
