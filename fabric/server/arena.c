#include "fabric/server/arena.h"

#include "fabric/base/memory.h"

#include <stdlib.h>

/* Registering pins a whole segment, and holds up the loop meanwhile. */
#define SEGMENT_MAX (256 * MIB)
#define SEGMENTS_WANTED 32
/* Small files come and go at the arena's start, where a huge page would be cleared each time. */
#define SMALL_PAGES_UP_TO (8 * MIB)
#define SPARE_MAX (128 * KIB)

struct segment {
	struct area area;
	size_t used; /* pages */
};

struct arena {
	char *memory;
	bool pinned;
	size_t page, pages, free_pages;
	size_t block_pages, segment_pages; /* a block is a huge page */
	uint64_t *used;                    /* a bit for each page */
	uint16_t *block_used;
	size_t lowest_page, lowest_block; /* none below is free */
	struct segment *segments;
	size_t spare, spare_end; /* the free pages among these may be resident */
};

static bool is_used(const struct arena *arena, size_t page)
{
	return page >= arena->pages || (arena->used[page / 64] >> page % 64 & 1);
}

static void mark(struct arena *arena, size_t first, size_t count, bool used)
{
	for (size_t page = first; page < first + count; page++) {
		arena->used[page / 64] ^= (uint64_t)1 << page % 64;
		arena->block_used[page / arena->block_pages] += used ? 1 : -1;
	}
	arena->segments[first / arena->segment_pages].used += used ? count : -count;
	arena->free_pages += used ? -count : count;
}

struct arena *arena_create(uint64_t size, bool pinned)
{
	struct arena *arena = calloc(1, sizeof(*arena));
	uint64_t segment = MIN(roundup(size / SEGMENTS_WANTED + 1, HUGE_PAGE), SEGMENT_MAX);

	if (!arena)
		return NULL;
	arena->pinned = pinned;
	arena->page = page_size();
	arena->pages = arena->free_pages = howmany(size, arena->page);
	arena->block_pages = HUGE_PAGE / arena->page;
	arena->segment_pages = segment / arena->page;
	arena->used = calloc(howmany(arena->pages, 64), sizeof(*arena->used));
	arena->block_used = calloc(howmany(size, HUGE_PAGE), sizeof(*arena->block_used));
	arena->segments = calloc(howmany(size, segment), sizeof(*arena->segments));
	if (arena->used && arena->block_used && arena->segments)
		arena->memory = memory_map(size, SMALL_PAGES_UP_TO);
	if (!arena->memory) {
		arena_destroy(arena);
		return NULL;
	}
	for (uint64_t offset = 0; offset < size; offset += segment)
		arena->segments[offset / segment].area = (struct area){
			.memory = arena->memory + offset,
			.size = MIN(segment, arena_size(arena) - offset),
		};
	return arena;
}

void arena_destroy(struct arena *arena)
{
	if (!arena)
		return;
	for (size_t i = 0; arena->memory && i < howmany(arena->pages, arena->segment_pages); i++)
		area_revoke(&arena->segments[i].area);
	memory_unmap(arena->memory, arena_size(arena));
	free(arena->used);
	free(arena->block_used);
	free(arena->segments);
	free(arena);
}

uint64_t arena_size(const struct arena *arena)
{
	return arena->pages * arena->page;
}

bool arena_holds(const struct arena *arena, const char *memory)
{
	return (uintptr_t)memory - (uintptr_t)arena->memory < arena_size(arena);
}

bool arena_is_free_at(const struct arena *arena, const char *memory)
{
	return arena_holds(arena, memory) &&
	       !is_used(arena, (size_t)(memory - arena->memory) / arena->page);
}

bool arena_is_full(const struct arena *arena)
{
	return !arena->free_pages;
}

bool arena_has_empty_block(struct arena *arena)
{
	size_t blocks = arena->pages / arena->block_pages;

	while (arena->lowest_block < blocks && arena->block_used[arena->lowest_block])
		arena->lowest_block++;
	return arena->lowest_block < blocks;
}

/* Large pieces start in an empty block, and small ones fill the gaps. Some page must be free. */
static size_t find_start(struct arena *arena, size_t count)
{
	size_t word;

	if (count >= arena->block_pages && arena_has_empty_block(arena))
		return arena->lowest_block * arena->block_pages;
	for (word = arena->lowest_page / 64; arena->used[word] == UINT64_MAX; word++)
		;
	arena->lowest_page = word * 64 + (size_t)__builtin_ctzll(~arena->used[word]);
	return arena->lowest_page;
}

struct span arena_take(struct arena *arena, uint64_t size, const char *hint)
{
	size_t wanted = howmany(size, arena->page), count = 0;
	size_t first = arena_is_free_at(arena, hint) ? (size_t)(hint - arena->memory) / arena->page
	                                             : find_start(arena, wanted);

	wanted = MIN(wanted, arena->segment_pages - first % arena->segment_pages);
	while (count < wanted && !is_used(arena, first + count))
		count++;
	mark(arena, first, count, true);
	return (struct span){
		.area = &arena->segments[first / arena->segment_pages].area,
		.memory = arena->memory + first * arena->page,
		.size = count * arena->page,
	};
}

static void release_spare(struct arena *arena)
{
	for (size_t end = arena->spare; end < arena->spare_end; arena->spare = ++end) {
		while (end < arena->spare_end && !is_used(arena, end))
			end++;
		memory_zero(arena->memory + arena->spare * arena->page,
		            (end - arena->spare) * arena->page, false);
	}
}

void arena_give(struct arena *arena, struct span span)
{
	size_t first = (size_t)(span.memory - arena->memory) / arena->page;
	size_t end = first + span.size / arena->page;

	release_spare(arena);
	mark(arena, first, end - first, false);
	arena->lowest_page = MIN(arena->lowest_page, first);
	arena->lowest_block = MIN(arena->lowest_block, first / arena->block_pages);
	if (arena->pinned)
		return;

	/* A huge page makes its free neighbours resident too. */
	if (!arena->block_used[first / arena->block_pages])
		first -= first % arena->block_pages;
	if (!arena->block_used[(end - 1) / arena->block_pages])
		end = MIN(roundup(end, arena->block_pages), arena->pages);
	/*
	 * A small file gives back the room that it took ahead, and the next takes it. Releasing
	 * that in between would split each huge page, and cost every such file a page fault.
	 */
	if ((end - first) * arena->page <= SPARE_MAX) {
		arena->spare = first;
		arena->spare_end = end;
	} else {
		memory_zero(arena->memory + first * arena->page, (end - first) * arena->page,
		            false);
	}
}

void arena_tidy(struct arena *arena)
{
	release_spare(arena);
	for (size_t i = 0; i < howmany(arena->pages, arena->segment_pages); i++) {
		struct area *area = &arena->segments[i].area;

		if (!arena->segments[i].used) {
			area_revoke(area);
			memory_zero(area->memory, area->size, false);
			continue;
		}
		/* Prefaulting may have reached a block after it was given back. */
		for (size_t at = 0; !arena->pinned && at < area->size; at += HUGE_PAGE)
			if (!arena->block_used[(size_t)(area->memory + at - arena->memory) /
			                       HUGE_PAGE])
				memory_zero(area->memory + at, MIN(HUGE_PAGE, area->size - at),
				            false);
	}
}
