#include "fabric/server/extents.h"

#include "fabric/base/memory.h"

static uint64_t page_start(uint64_t offset)
{
	return offset - offset % page_size();
}

static uint64_t page_end(uint64_t offset)
{
	return roundup(offset, page_size());
}

static struct extent extent_of(uint64_t offset, struct span span)
{
	return (struct extent){ offset, span.size, (uintptr_t)span.memory, (uintptr_t)span.area };
}

int extents_init(struct extents *extents, struct area *areas, size_t count)
{
	int status = 0;

	for (size_t i = 0; i < count && !status; i++) {
		struct span span = { &areas[i], areas[i].memory, areas[i].size };

		status = extent_map_add(&extents->all, extent_of(extents->all.bytes, span));
	}
	if (status)
		extents_free(extents);
	return status;
}

void extents_free(struct extents *extents)
{
	extent_map_clear(&extents->all);
	extent_map_clear(&extents->preallocated);
}

struct piece extents_next(const struct extents *extents, uint64_t offset)
{
	struct extent extent = extent_map_next(&extents->all, offset);
	struct extent spare = extent_map_next(&extents->preallocated, extent.offset);
	bool preallocated = spare.offset == extent.offset;

	return (struct piece){
		extent.offset,
		{ (struct area *)(uintptr_t)extent.key, (char *)(uintptr_t)extent.address,
		  MIN(extent.size, preallocated ? spare.size : spare.offset - extent.offset) },
		preallocated,
	};
}

uint64_t extents_seek(const struct extents *extents, uint64_t from, uint64_t to, bool hole)
{
	struct piece piece;

	if (hole)
		return extent_map_gap(
			&extents->all, from,
			MIN(to, extent_map_next(&extents->preallocated, from).offset));
	while ((piece = extents_next(extents, from)).offset < to && piece.preallocated)
		from = piece.offset + piece.span.size;
	return MIN(piece.offset, to);
}

uint64_t extents_missing(const struct extents *extents, uint64_t from, uint64_t to)
{
	if (from >= to)
		return 0;
	return page_end(to) - page_start(from) -
	       extent_map_covered(&extents->all, page_start(from), page_end(to));
}

bool extents_are_preallocated(const struct extents *extents, uint64_t from, uint64_t to)
{
	return extent_map_next(&extents->preallocated, from).offset < to;
}

static void note_change(struct extents *extents, uint64_t from, uint64_t to)
{
	extents->changed_from = extents->changed_to ? MIN(extents->changed_from, from) : from;
	extents->changed_to = MAX(extents->changed_to, to);
}

/* Where the memory before `offset` ends, so that what follows can join it. Or NULL. */
static const char *memory_before(const struct extents *extents, uint64_t offset)
{
	struct extent last = extent_map_next(&extents->all, offset - 1);

	return offset && last.offset < offset ? (const char *)(uintptr_t)last.address + 1 : NULL;
}

static bool add_preallocated(struct extents *extents, uint64_t offset, struct span span)
{
	if (extent_map_add(&extents->all, extent_of(offset, span)))
		return false;
	/* If this fails the pages count as committed, which costs only their memory. */
	if (extent_map_add(&extents->preallocated, extent_of_range(offset, offset + span.size)))
		note_change(extents, offset, offset + span.size);
	return true;
}

static void fill(struct extents *extents, struct pool *pool, uint64_t from, uint64_t to,
                 bool prefault)
{
	while ((from = extent_map_gap(&extents->all, from, to)) < to) {
		uint64_t size = MIN(to, extent_map_next(&extents->all, from).offset) - from;
		struct span span = pool_take(pool, size, memory_before(extents, from));

		if (!span.size)
			return;
		if (!add_preallocated(extents, from, span)) {
			pool_give(pool, span);
			return;
		}
		if (prefault && span.size >= 2 * HUGE_PAGE)
			pool_prefault(pool, span);
	}
}

void extents_fill(struct extents *extents, struct pool *pool, uint64_t from, uint64_t to)
{
	if (from < to)
		fill(extents, pool, page_start(from), page_end(to), false);
}

void extents_fill_for_write(struct extents *extents, struct pool *pool, uint64_t from, uint64_t to,
                            uint64_t length)
{
	uint64_t more;

	if (page_start(from) > extent_map_end(&extents->all))
		extents->run_start = from;
	extents_fill(extents, pool, from, to);
	if (to < MAX(length, extents->run_start) || extents_missing(extents, from, to))
		return;
	/* After a gap the next may come soon, and what was preallocated in it is stranded. */
	more = pool_preallocation(pool, to);
	if (extents->run_start)
		more = page_start(MIN(more - MIN(more, extents->preallocated.bytes),
		                      from - MIN(from, extents->run_start)));
	fill(extents, pool, page_end(to), page_end(MIN(to + more, INT64_MAX)), true);
}

int extents_commit(struct extents *extents, uint64_t from, uint64_t to)
{
	if (from >= to || !extents_are_preallocated(extents, page_start(from), page_end(to)))
		return 0;
	note_change(extents, page_start(from), page_end(to));
	return extent_map_remove(&extents->preallocated, page_start(from), page_end(to));
}

int extents_commit_write(struct extents *extents, uint64_t from, uint64_t to, uint64_t length)
{
	if (page_start(from) > page_end(length))
		extents->run_start = from;
	return extents_commit(extents, from, to);
}

void extents_release(struct extents *extents, struct pool *pool, struct piece piece)
{
	uint64_t from = page_end(piece.offset), to = page_start(piece.offset + piece.span.size);

	/* With no memory to cut an extent in two, its pages stay, and are zero. */
	if (from >= to || extent_map_remove(&extents->preallocated, from, to) ||
	    extent_map_remove(&extents->all, from, to))
		return;
	if (!piece.preallocated)
		note_change(extents, from, to);
	pool_give(pool, (struct span){ piece.span.area, piece.span.memory + (from - piece.offset),
	                               to - from });
	if (extents->run_start > extent_map_end(&extents->all))
		extents->run_start = 0;
}

void extents_release_preallocated(struct extents *extents, struct pool *pool)
{
	while (extents->preallocated.count)
		extents_release(
			extents, pool,
			extents_next(extents, extent_map_next(&extents->preallocated, 0).offset));
}

int extents_forget(struct extents *extents, uint64_t from, uint64_t to)
{
	return from < to ? extent_map_remove(&extents->all, from, to) : 0;
}

int extents_restore(struct extents *extents, uint64_t offset, struct span span)
{
	return extent_map_add(&extents->all, extent_of(offset, span));
}
