#include "fabric/server/pool.h"

#include "fabric/base/memory.h"
#include "fabric/base/prefault.h"
#include "fabric/volume/volume.h"

#include <errno.h>
#include <stdlib.h>

#define PREALLOCATE_MIN (64 * KIB)
#define PREALLOCATE_MAX (64 * MIB)
#define PREALLOCATE_SHARE 16 /* of what is free, at most */

struct pool {
	struct volume *volume; /* or NULL */
	bool pinned;
	/* Bytes, in whole pages. Neither of the others passes `mapped`. */
	uint64_t quota, used, mapped;
	struct arena **arenas; /* oldest first */
	size_t arena_count;
	struct prefaulter prefaulter;
};

struct pool *pool_create(uint64_t size, bool pinned)
{
	struct pool *pool = malloc(sizeof(*pool));

	if (!pool)
		return NULL;
	*pool = (struct pool){ .pinned = pinned, .prefaulter = PREFAULTER_INITIALIZER };
	if (!pool_resize(pool, size))
		return pool;
	pool_destroy(pool);
	return NULL;
}

struct pool *pool_of_volume(struct volume *volume, bool pinned)
{
	struct pool *pool = pool_create(0, pinned);

	if (pool)
		pool->volume = volume;
	return pool;
}

struct volume *pool_volume(const struct pool *pool)
{
	return pool->volume;
}

void pool_destroy(struct pool *pool)
{
	if (!pool)
		return;
	prefaulter_stop(&pool->prefaulter);
	for (size_t i = 0; i < pool->arena_count; i++)
		arena_destroy(pool->arenas[i]);
	free(pool->arenas);
	free(pool);
}

static int add_arena(struct pool *pool, uint64_t size)
{
	struct arena **arenas = reallocarray(pool->arenas, pool->arena_count + 1, sizeof(void *));

	if (!arenas)
		return -ENOMEM;
	pool->arenas = arenas;
	arenas[pool->arena_count] = arena_create(size, pool->pinned);
	if (!arenas[pool->arena_count])
		return -ENOMEM;
	pool->arena_count++;
	pool->mapped += size;
	return 0;
}

int pool_resize(struct pool *pool, uint64_t size)
{
	uint64_t quota = roundup(size, page_size());
	int status = quota > pool->mapped ? add_arena(pool, quota - pool->mapped) : 0;

	if (!status)
		pool->quota = quota;
	return status;
}

uint64_t pool_size(const struct pool *pool)
{
	return pool->volume ? volume_size(pool->volume) : MAX(pool->quota, pool->used);
}

uint64_t pool_free(const struct pool *pool)
{
	return pool->volume ? volume_free(pool->volume) : pool_size(pool) - pool->used;
}

uint64_t pool_mapped(const struct pool *pool)
{
	return pool->mapped;
}

uint64_t pool_preallocation(const struct pool *pool, uint64_t size)
{
	uint64_t wanted = MIN(MAX(size, PREALLOCATE_MIN), PREALLOCATE_MAX);

	return MIN(wanted, pool_free(pool) / PREALLOCATE_SHARE);
}

/* The oldest that suits, so that a pool that has shrunk leaves its newer arenas empty. */
static struct arena *choose_arena(const struct pool *pool, uint64_t size, const char *hint)
{
	size_t i;

	for (i = 0; i < pool->arena_count; i++)
		if (arena_is_free_at(pool->arenas[i], hint))
			return pool->arenas[i];
	for (i = 0; size >= HUGE_PAGE && i < pool->arena_count; i++)
		if (arena_has_empty_block(pool->arenas[i]))
			return pool->arenas[i];
	for (i = 0; arena_is_full(pool->arenas[i]); i++)
		;
	return pool->arenas[i];
}

struct span pool_take(struct pool *pool, uint64_t size, const char *hint)
{
	struct span span;

	size = MIN(size, pool_free(pool));
	if (!size)
		return (struct span){ 0 };
	if (pool->volume) {
		uint64_t address = volume_take(pool->volume, &size, (uintptr_t)hint);

		return (struct span){ NULL, (char *)(uintptr_t)address, size };
	}
	span = arena_take(choose_arena(pool, size, hint), size, hint);
	pool->used += span.size;
	return span;
}

void pool_prefault(struct pool *pool, struct span span)
{
	if (pool->volume)
		volume_warm(pool->volume, (uintptr_t)span.memory, span.size);
	else if (!pool->pinned)
		prefaulter_start(&pool->prefaulter, span.memory, span.size);
}

void pool_zero(struct pool *pool, struct span span)
{
	if (pool->volume)
		volume_zero(pool->volume, (uintptr_t)span.memory, span.size);
	else
		memory_zero(span.memory, span.size, pool->pinned);
}

void pool_give(struct pool *pool, struct span span)
{
	struct arena **arena = pool->arenas;

	if (pool->volume) {
		volume_give(pool->volume, (uintptr_t)span.memory, span.size);
		return;
	}
	while (!arena_holds(*arena, span.memory))
		arena++;
	arena_give(*arena, span);
	pool->used -= span.size;
}

void pool_tidy(struct pool *pool)
{
	if (pool->volume && !pool->pinned)
		volume_tidy(pool->volume);
	for (size_t i = 0; i < pool->arena_count; i++)
		arena_tidy(pool->arenas[i]);
}
