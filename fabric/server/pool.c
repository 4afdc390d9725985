#include "fabric/server/pool.h"

#include "fabric/base/memory.h"
#include "fabric/base/prefault.h"

#include <stdlib.h>

/* Registering pins a whole segment, and holds up the loop meanwhile. */
#define SEGMENT_MAX (256 * MIB)
#define SEGMENTS_WANTED 32
/* Small files come and go at the pool's start, where a huge page would be cleared each time. */
#define SMALL_PAGES_UP_TO (8 * MIB)
#define SPARE_MAX (128 * KIB)

#define PREALLOCATE_MIN (64 * KIB)
#define PREALLOCATE_MAX (64 * MIB)
#define PREALLOCATE_SHARE 16 /* of what is free, at most */

struct segment {
	struct area area;
	size_t used; /* pages */
};

struct pool {
	char *memory;
	bool pinned;
	size_t page, pages, free_pages;
	size_t block_pages, segment_pages; /* a block is a huge page */
	uint64_t *used;                    /* a bit for each page */
	uint16_t *block_used;
	size_t lowest_page, lowest_block; /* none below is free */
	struct segment *segments;
	size_t spare, spare_end; /* the free pages among these may be resident */
	struct prefaulter prefaulter;
};

static bool is_used(const struct pool *pool, size_t page)
{
	return page >= pool->pages || (pool->used[page / 64] >> page % 64 & 1);
}

static void mark(struct pool *pool, size_t first, size_t count, bool used)
{
	for (size_t page = first; page < first + count; page++) {
		pool->used[page / 64] ^= (uint64_t)1 << page % 64;
		pool->block_used[page / pool->block_pages] += used ? 1 : -1;
	}
	pool->segments[first / pool->segment_pages].used += used ? count : -count;
	pool->free_pages += used ? -count : count;
}

struct pool *pool_create(uint64_t size, bool pinned)
{
	struct pool *pool = calloc(1, sizeof(*pool));
	uint64_t segment = MIN(roundup(size / SEGMENTS_WANTED + 1, HUGE_PAGE), SEGMENT_MAX);

	if (!pool)
		return NULL;
	pool->pinned = pinned;
	pool->prefaulter = PREFAULTER_INITIALIZER;
	pool->page = page_size();
	pool->pages = pool->free_pages = howmany(size, pool->page);
	pool->block_pages = HUGE_PAGE / pool->page;
	pool->segment_pages = segment / pool->page;
	pool->used = calloc(howmany(pool->pages, 64), sizeof(*pool->used));
	pool->block_used = calloc(howmany(size, HUGE_PAGE), sizeof(*pool->block_used));
	pool->segments = calloc(howmany(size, segment), sizeof(*pool->segments));
	if (pool->used && pool->block_used && pool->segments)
		pool->memory = memory_map(size, SMALL_PAGES_UP_TO);
	if (!pool->memory) {
		pool_destroy(pool);
		return NULL;
	}
	for (uint64_t offset = 0; offset < size; offset += segment)
		pool->segments[offset / segment].area = (struct area){
			.memory = pool->memory + offset,
			.size = MIN(segment, pool_size(pool) - offset),
		};
	return pool;
}

void pool_destroy(struct pool *pool)
{
	if (!pool)
		return;
	prefaulter_stop(&pool->prefaulter);
	for (size_t i = 0; pool->memory && i < howmany(pool->pages, pool->segment_pages); i++)
		area_revoke(&pool->segments[i].area);
	memory_unmap(pool->memory, pool_size(pool));
	free(pool->used);
	free(pool->block_used);
	free(pool->segments);
	free(pool);
}

uint64_t pool_size(const struct pool *pool)
{
	return pool ? pool->pages * pool->page : 0;
}

uint64_t pool_free(const struct pool *pool)
{
	return pool ? pool->free_pages * pool->page : 0;
}

uint64_t pool_preallocation(const struct pool *pool, uint64_t size)
{
	uint64_t wanted = MIN(MAX(size, PREALLOCATE_MIN), PREALLOCATE_MAX);

	return MIN(wanted, pool_free(pool) / PREALLOCATE_SHARE);
}

/* Large pieces start in an empty block, and small ones fill the gaps. Some page must be free. */
static size_t find_start(struct pool *pool, size_t count)
{
	size_t word;

	if (count >= pool->block_pages) {
		size_t blocks = pool->pages / pool->block_pages;

		while (pool->lowest_block < blocks && pool->block_used[pool->lowest_block])
			pool->lowest_block++;
		if (pool->lowest_block < blocks)
			return pool->lowest_block * pool->block_pages;
	}
	for (word = pool->lowest_page / 64; pool->used[word] == UINT64_MAX; word++)
		;
	pool->lowest_page = word * 64 + (size_t)__builtin_ctzll(~pool->used[word]);
	return pool->lowest_page;
}

struct span pool_take(struct pool *pool, uint64_t size, const char *hint)
{
	size_t wanted = howmany(size, pool->page), count = 0;
	size_t first = hint ? (size_t)(hint - pool->memory) / pool->page : pool->pages;

	if (!pool->free_pages)
		return (struct span){ 0 };
	if (is_used(pool, first))
		first = find_start(pool, wanted);
	wanted = MIN(wanted, pool->segment_pages - first % pool->segment_pages);
	while (count < wanted && !is_used(pool, first + count))
		count++;
	mark(pool, first, count, true);
	return (struct span){
		.area = &pool->segments[first / pool->segment_pages].area,
		.memory = pool->memory + first * pool->page,
		.size = count * pool->page,
	};
}

void pool_prefault(struct pool *pool, struct span span)
{
	if (!pool->pinned && span.size >= 2 * HUGE_PAGE)
		prefaulter_start(&pool->prefaulter, span.memory, span.size);
}

static void release_spare(struct pool *pool)
{
	for (size_t end = pool->spare; end < pool->spare_end; pool->spare = ++end) {
		while (end < pool->spare_end && !is_used(pool, end))
			end++;
		memory_zero(pool->memory + pool->spare * pool->page,
		            (end - pool->spare) * pool->page, false);
	}
}

void pool_give(struct pool *pool, struct span span)
{
	size_t first = (size_t)(span.memory - pool->memory) / pool->page;
	size_t end = first + span.size / pool->page;

	release_spare(pool);
	mark(pool, first, end - first, false);
	pool->lowest_page = MIN(pool->lowest_page, first);
	pool->lowest_block = MIN(pool->lowest_block, first / pool->block_pages);
	if (pool->pinned)
		return;

	/* A huge page makes its free neighbours resident too. */
	if (!pool->block_used[first / pool->block_pages])
		first -= first % pool->block_pages;
	if (!pool->block_used[(end - 1) / pool->block_pages])
		end = MIN(roundup(end, pool->block_pages), pool->pages);
	/*
	 * A small file gives back the room that it took ahead, and the next takes it. Releasing
	 * that in between would split each huge page, and cost every such file a page fault.
	 */
	if ((end - first) * pool->page <= SPARE_MAX) {
		pool->spare = first;
		pool->spare_end = end;
	} else {
		memory_zero(pool->memory + first * pool->page, (end - first) * pool->page, false);
	}
}

void pool_tidy(struct pool *pool)
{
	release_spare(pool);
	for (size_t i = 0; i < howmany(pool->pages, pool->segment_pages); i++) {
		struct area *area = &pool->segments[i].area;

		if (!pool->segments[i].used) {
			area_revoke(area);
			memory_zero(area->memory, area->size, false);
			continue;
		}
		/* pool_prefault() may have reached a block after it was given back. */
		for (size_t at = 0; !pool->pinned && at < area->size; at += HUGE_PAGE)
			if (!pool->block_used[(size_t)(area->memory + at - pool->memory) /
			                      HUGE_PAGE])
				memory_zero(area->memory + at, MIN(HUGE_PAGE, area->size - at),
				            false);
	}
}
