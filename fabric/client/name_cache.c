#include "fabric/client/name_cache.h"

#include "fabric/base/hash.h"

#include <errno.h>

struct name {
	uint64_t node;
	UT_hash_handle hh;
	char text[];
};

struct name_cache {
	size_t *total;
	struct name *names;
	uint64_t known_to; /* every name up to this cookie is among them. UINT64_MAX: all are */
	struct listing **parts; /* from the directory's start, with no gap */
	size_t part_count;
};

struct name_cache *name_cache_create(size_t *total, bool empty)
{
	struct name_cache *cache = calloc(1, sizeof(*cache));

	if (cache) {
		cache->total = total;
		cache->known_to = empty ? UINT64_MAX : 0;
	}
	return cache;
}

static void remove_name(struct name_cache *cache, struct name *name)
{
	HASH_DEL(cache->names, name);
	--*cache->total;
	free(name);
}

void name_cache_drop_listing(struct name_cache *cache)
{
	while (cache->part_count) {
		*cache->total -= cache->parts[--cache->part_count]->count;
		free(cache->parts[cache->part_count]);
	}
}

void name_cache_free(struct name_cache *cache)
{
	if (!cache)
		return;
	while (cache->names)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		remove_name(cache, cache->names);
	name_cache_drop_listing(cache);
	free(cache->parts);
	free(cache);
}

static struct name *find(const struct name_cache *cache, const char *text)
{
	struct name *name;

	HASH_FIND(hh, cache->names, text, strlen(text), name);
	return name;
}

int name_cache_find(const struct name_cache *cache, const char *text, uint64_t *node)
{
	const struct name *name = find(cache, text);

	if (!name)
		return cache->known_to == UINT64_MAX ? -ENOENT : -EAGAIN;
	*node = name->node;
	return 0;
}

static bool add_name(struct name_cache *cache, const char *text, uint64_t node)
{
	size_t size = strlen(text);
	struct name *name =
		*cache->total < CACHED_NAMES_MAX ? malloc(sizeof(*name) + size + 1) : NULL;

	if (!name)
		return false;
	name->node = node;
	memcpy(name->text, text, size + 1);
	if (!hash_add(hh, cache->names, name->text, size, name)) {
		free(name);
		return false;
	}
	++*cache->total;
	return true;
}

void name_cache_set(struct name_cache *cache, const char *text, uint64_t node)
{
	struct name *name = find(cache, text);

	if (name && node)
		name->node = node;
	else if (name)
		remove_name(cache, name);
	else if (node && !add_name(cache, text, node))
		cache->known_to = 0;
}

static void keep_part(struct name_cache *cache, const struct listing *listing)
{
	struct listing **parts;

	if (listing->after !=
	            (cache->part_count ? listing_end(cache->parts[cache->part_count - 1]) : 0) ||
	    *cache->total + listing->count > CACHED_NAMES_MAX)
		return;
	parts = reallocarray(cache->parts, cache->part_count + 1, sizeof(struct listing *));
	if (!parts)
		return;
	cache->parts = parts;
	parts[cache->part_count] = listing_make(listing, listing->entries);
	if (parts[cache->part_count])
		*cache->total += parts[cache->part_count++]->count;
}

void name_cache_add_listing(struct name_cache *cache, const struct listing *listing)
{
	/* This comes first, so that a name for which there is no room undoes it. */
	if (listing->after <= cache->known_to)
		cache->known_to = MAX(cache->known_to, listing_end(listing));
	for (size_t i = 0; i < listing->count; i++)
		name_cache_set(cache, listing->entries[i].name, listing->entries[i].node);
	keep_part(cache, listing);
}

const struct listing *name_cache_listing(const struct name_cache *cache, uint64_t cookie)
{
	for (size_t i = 0; i < cache->part_count; i++)
		if (listing_covers(cache->parts[i], cookie))
			return cache->parts[i];
	return NULL;
}
