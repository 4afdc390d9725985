/*
 * Where the bytes of a file lie, with gaps between them. Each call takes logarithmic time for each
 * extent that it meets.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Neighbours are joined if they have one key, and their addresses follow each other too. */
struct extent {
	uint64_t offset, size;
	uint64_t address, key;
};

/* Starts out zeroed. Read `bytes` and `count` freely. */
struct extent_map {
	void *root;
	uint64_t bytes;
	size_t count;
};

/* The first extent at or after `offset`, cut to start there. If none, an empty one at UINT64_MAX.
 */
struct extent extent_map_next(const struct extent_map *map, uint64_t offset);
/* Where the last extent ends, or 0. */
uint64_t extent_map_end(const struct extent_map *map);
/* The first offset from `from` on that no extent covers, or `to` if there is none before that. */
uint64_t extent_map_gap(const struct extent_map *map, uint64_t from, uint64_t to);
/* How many bytes of that range are covered. */
uint64_t extent_map_covered(const struct extent_map *map, uint64_t from, uint64_t to);

/* These two give -ENOMEM, and have then changed nothing. The new extent must lie in a gap. */
int extent_map_add(struct extent_map *map, struct extent extent);
/* It needs memory only to cut the middle out of an extent. */
int extent_map_remove(struct extent_map *map, uint64_t from, uint64_t to);
void extent_map_clear(struct extent_map *map);

/* For a map that is only a set of ranges. */
static inline struct extent extent_of_range(uint64_t from, uint64_t to)
{
	return (struct extent){ from, to - from, from, 0 };
}

/* Adds what such a set lacks of the range. After -ENOMEM, it may have added a part. */
static inline int extent_map_cover(struct extent_map *map, uint64_t from, uint64_t to)
{
	int status = 0;

	while (!status && (from = extent_map_gap(map, from, to)) < to) {
		uint64_t next = extent_map_next(map, from).offset;

		status = extent_map_add(map, extent_of_range(from, next < to ? next : to));
	}
	return status;
}
