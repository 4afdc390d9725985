#include "fabric/base/extent_map.h"

#include "fabric/base/util.h"

#include <errno.h>
#include <search.h>
#include <stdbool.h>
#include <stdlib.h>

/* The extents on either side of an offset. `above` is the first that ends after it. */
struct neighbours {
	uint64_t offset;
	struct extent *below, *above;
};

static uint64_t end_of(const struct extent *extent)
{
	return extent->offset + extent->size;
}

/* tfind() gives only a match, but its way down the tree passes both neighbours of a miss. */
static int note_neighbour(const void *wanted, const void *item)
{
	struct neighbours *found = (struct neighbours *)wanted;
	struct extent *extent = (struct extent *)item;

	if (end_of(extent) <= found->offset) {
		found->below = extent;
		return 1;
	}
	found->above = extent;
	return extent->offset <= found->offset ? 0 : -1;
}

static struct neighbours find(const struct extent_map *map, uint64_t offset)
{
	struct neighbours found = { .offset = offset };

	tfind(&found, &map->root, note_neighbour);
	return found;
}

static int compare(const void *one, const void *other)
{
	uint64_t left = ((const struct extent *)one)->offset;
	uint64_t right = ((const struct extent *)other)->offset;

	return (left > right) - (left < right);
}

/* Drops what lies before `offset`. */
static void cut_front(struct extent *extent, uint64_t offset)
{
	uint64_t cut = offset > extent->offset ? offset - extent->offset : 0;

	extent->offset += cut;
	extent->address += cut;
	extent->size -= cut;
}

struct extent extent_map_next(const struct extent_map *map, uint64_t offset)
{
	const struct extent *above = find(map, offset).above;
	struct extent extent = above ? *above : (struct extent){ .offset = UINT64_MAX };

	cut_front(&extent, offset);
	return extent;
}

uint64_t extent_map_end(const struct extent_map *map)
{
	const struct extent *last = find(map, UINT64_MAX).below;

	return last ? end_of(last) : 0;
}

/* Most files have no gap, and then their many extents need not be visited. */
static bool is_dense(const struct extent_map *map)
{
	return map->bytes == extent_map_end(map);
}

uint64_t extent_map_gap(const struct extent_map *map, uint64_t from, uint64_t to)
{
	if (is_dense(map))
		return MIN(MAX(from, map->bytes), to);
	while (from < to) {
		struct extent next = extent_map_next(map, from);

		if (next.offset > from)
			return from;
		from += next.size;
	}
	return to;
}

uint64_t extent_map_covered(const struct extent_map *map, uint64_t from, uint64_t to)
{
	uint64_t covered = 0;

	if (from < to && is_dense(map))
		return MIN(to, map->bytes) - MIN(from, map->bytes);
	for (struct extent next; (next = extent_map_next(map, from)).offset < to;
	     from = end_of(&next))
		covered += MIN(next.size, to - next.offset);
	return covered;
}

static int insert(struct extent_map *map, struct extent extent)
{
	struct extent *item = malloc(sizeof(*item));

	if (item)
		*item = extent;
	if (!item || !tsearch(item, &map->root, compare)) {
		free(item);
		return -ENOMEM;
	}
	map->count++;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the tree has it */
	return 0;
}

static void erase(struct extent_map *map, struct extent *extent)
{
	tdelete(extent, &map->root, compare);
	map->count--;
	free(extent);
}

static bool joins(const struct extent *first, const struct extent *second)
{
	return first && second && end_of(first) == second->offset && first->key == second->key &&
	       first->address + first->size == second->address;
}

int extent_map_add(struct extent_map *map, struct extent extent)
{
	struct neighbours beside = find(map, extent.offset);
	uint64_t added = extent.size;

	if (joins(beside.below, &extent)) {
		if (joins(&extent, beside.above)) {
			extent.size += beside.above->size;
			erase(map, beside.above);
		}
		beside.below->size += extent.size;
	} else if (joins(&extent, beside.above)) {
		extent.size += beside.above->size;
		*beside.above = extent;
	} else if (insert(map, extent)) {
		return -ENOMEM;
	}
	map->bytes += added;
	return 0;
}

int extent_map_remove(struct extent_map *map, uint64_t from, uint64_t to)
{
	struct extent *extent;

	while (from < to && (extent = find(map, from).above) && extent->offset < to) {
		uint64_t size = MIN(end_of(extent), to) - MAX(extent->offset, from);

		if (extent->offset < from) {
			struct extent rest = *extent;

			cut_front(&rest, MIN(end_of(extent), to));
			if (rest.size && insert(map, rest))
				return -ENOMEM;
			extent->size = from - extent->offset;
		} else if (size < extent->size) {
			cut_front(extent, to);
		} else {
			erase(map, extent);
		}
		map->bytes -= size;
	}
	return 0;
}

void extent_map_clear(struct extent_map *map)
{
	tdestroy(map->root, free);
	*map = (struct extent_map){ 0 };
}
