/*
 * Where a volume's memory lies. Its addresses are cut into chunks, and each chunk into rows. A row
 * takes `width` bytes from each column in turn. Each copy of a column has a home: one range of one
 * member's slab.
 *
 *   address    0     w     2w    3w    4w
 *   lies in    A[0]  B[0]  A[w]  B[w]  A[2w] ...
 *
 * A row is about as long as the longest request of FUSE, so that each request uses every column.
 */
#pragma once

#include "fabric/base/util.h"

#define CHUNK_SPAN (16 * MIB) /* from one chunk's first address to the next's */
#define CHUNK_ROW MIB
#define COLUMNS_MAX 8
#define COPIES_MAX 2
#define COPY_TO_READ COPIES_MAX /* stands for the first that has a home */

struct home {
	uint32_t member; /* 0: this copy is missing */
	uint64_t offset; /* in the slab */
};

/* It has at least one home. A home keeps its index when the other is dropped. */
struct column {
	uint32_t width; /* not 0 */
	struct home homes[COPIES_MAX];
};

struct placement {
	unsigned count; /* 0: the memory is not a volume's */
	struct column columns[COLUMNS_MAX];
};

/* A range of one home. */
struct stripe {
	uint32_t member;
	uint64_t offset, size;
};

static inline struct home column_home(const struct column *column, unsigned copy)
{
	return column->homes[copy == COPY_TO_READ ? !column->homes[0].member : copy];
}

static inline uint64_t placement_row(const struct placement *placement)
{
	uint64_t row = placement->columns->width;

	for (unsigned i = 1; i < placement->count; i++)
		row += placement->columns[i].width;
	return row;
}

/* How many of the chunk's first `size` bytes lie in that column. */
static inline uint64_t placement_share(const struct placement *placement, unsigned index,
                                       uint64_t size)
{
	uint64_t row = placement_row(placement), rest = size % row;

	for (unsigned i = 0; i < index; i++)
		rest -= MIN(rest, placement->columns[i].width);
	return size / row * placement->columns[index].width +
	       MIN(rest, placement->columns[index].width);
}

/* What a copy of a column has of a range of the chunk, which may be nothing. */
static inline struct stripe placement_cut(const struct placement *placement, unsigned index,
                                          unsigned copy, uint64_t from, uint64_t to)
{
	struct home home = column_home(&placement->columns[index], copy);
	uint64_t before = placement_share(placement, index, from);

	return (struct stripe){ home.member, home.offset + before,
		                home.member ? placement_share(placement, index, to) - before : 0 };
}

/* The bytes from `from` on that also follow each other in a slab. */
static inline struct stripe placement_find(const struct placement *placement, unsigned copy,
                                           uint64_t from)
{
	uint64_t row = placement_row(placement), rest = from % row;
	const struct column *column = placement->columns;

	for (; rest >= column->width; column++)
		rest -= column->width;
	return (struct stripe){
		column_home(column, copy).member,
		column_home(column, copy).offset + from / row * column->width + rest,
		MIN(CHUNK_SPAN - from, placement->count == 1 ? CHUNK_SPAN : column->width - rest)
	};
}
