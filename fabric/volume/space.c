#include "fabric/volume/space.h"

#include "fabric/base/hash.h"
#include "fabric/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define ROWS (CHUNK_SPAN / CHUNK_ROW)
/* How many chunks, and how many runs of each map, a search for room looks at. */
#define CHUNKS_SEARCHED 4
#define RUNS_SEARCHED 16

struct chunk {
	uint64_t address, size;
	struct placement placement;
	struct extent_map free;
	bool usable, tidies;
	struct chunk *prev, *next; /* NULL unless it is partial */
};

static uint64_t whole_pages(uint64_t size)
{
	return size - size % page_size();
}

/* The first run that has `size` bytes, or else the longest that it has seen. */
static struct extent find_run(const struct extent_map *map, uint64_t size)
{
	struct extent best = { 0 }, run = { 0 };

	for (unsigned i = 0; i < RUNS_SEARCHED && best.size < size; i++) {
		run = extent_map_next(map, run.offset + run.size);
		if (!run.size)
			break;
		if (run.size > best.size)
			best = run;
	}
	return best;
}

static struct chunk *chunk_at(const struct volume_space *space, uint64_t address)
{
	return address / CHUNK_SPAN < space->chunk_room ? space->chunks[address / CHUNK_SPAN]
	                                                : NULL;
}

static void update_listing(struct volume_space *space, struct chunk *chunk, bool listed)
{
	if (listed && !chunk->prev)
		DL_APPEND(space->partial, chunk);
	if (!listed && chunk->prev) {
		DL_DELETE(space->partial, chunk);
		chunk->prev = NULL;
	}
}

static bool is_usable(const struct volume_space *space, const struct placement *placement)
{
	for (unsigned i = 0; i < placement->count; i++)
		if (!space->slabs[placement->columns[i].member].usable)
			return false;
	return true;
}

/* Chooses the members whose turn it is. */
static void choose_members(struct volume_space *space, struct placement *placement)
{
	uint32_t number = space->turn;

	placement->count = 0;
	for (uint32_t i = 0; i < space->slab_count && placement->count < COLUMNS_MAX; i++) {
		number = number % space->slab_count + 1;
		if (space->slabs[number].usable && space->slabs[number].free.bytes)
			placement->columns[placement->count++].member = number;
	}
	space->turn = placement->count == COLUMNS_MAX
	                      ? number
	                      : (space->turn + 1) % MAX(space->slab_count, 1);
}

/* Returns the chunk's size. What is too small to be cut into rows becomes a chunk of its own. */
static uint64_t choose_columns(struct volume_space *space, struct placement *placement)
{
	struct placement chosen;
	struct extent run = { 0 };
	uint64_t width;

	choose_members(space, &chosen);
	if (!chosen.count)
		return 0;
	width = whole_pages(CHUNK_ROW / chosen.count);
	placement->count = 0;
	for (const struct column *at = chosen.columns; at < chosen.columns + chosen.count; at++) {
		run = find_run(&space->slabs[at->member].free, width * ROWS);
		if (whole_pages(run.size / ROWS))
			placement->columns[placement->count++] =
				(struct column){ at->member,
				                 (uint32_t)MIN(width, whole_pages(run.size / ROWS)),
				                 run.offset };
	}
	if (placement->count)
		return placement_row(placement) * ROWS;
	placement->columns[placement->count++] =
		(struct column){ chosen.columns[chosen.count - 1].member, (uint32_t)run.size,
		                 run.offset };
	return run.size;
}

static int make_room(struct volume_space *space, uint64_t number)
{
	size_t room = 2 * number;
	struct chunk **chunks;

	if (number < space->chunk_room)
		return 0;
	chunks = reallocarray(space->chunks, room, sizeof(struct chunk *));
	if (!chunks)
		return -ENOMEM;
	memset(chunks + space->chunk_room, 0, (room - space->chunk_room) * sizeof(struct chunk *));
	space->chunks = chunks;
	space->chunk_room = room;
	return 0;
}

/* Only a column that is alone can lie inside a run, and so need memory. */
static bool take_columns(struct volume_space *space, const struct chunk *chunk)
{
	for (unsigned i = 0; i < chunk->placement.count; i++) {
		struct stripe column = placement_cut(&chunk->placement, i, 0, chunk->size);
		struct slab *slab = &space->slabs[column.member];

		if (extent_map_remove(&slab->touched, column.offset, column.offset + column.size))
			extent_map_clear(&slab->touched);
		if (extent_map_remove(&slab->free, column.offset, column.offset + column.size))
			return false;
	}
	return true;
}

/* `wanted` has the size and the placement. */
static struct chunk *chunk_create(struct volume_space *space, struct chunk wanted)
{
	uint64_t number = extent_map_gap(&space->numbers, 1, UINT64_MAX);
	struct chunk *chunk =
		wanted.size && !make_room(space, number) ? malloc(sizeof(*chunk)) : NULL;

	if (!chunk)
		return NULL;
	*chunk = wanted;
	chunk->address = number * CHUNK_SPAN;
	chunk->usable = true;
	if (extent_map_add(&chunk->free,
	                   extent_of_range(chunk->address, chunk->address + chunk->size)) ||
	    extent_map_add(&space->numbers, extent_of_range(number, number + 1)) ||
	    !take_columns(space, chunk)) {
		extent_map_clear(&chunk->free);
		free(chunk);
		return NULL;
	}
	DL_PREPEND(space->partial, chunk);
	return space->chunks[number] = chunk;
}

/* Without memory to note that something is free, it stays taken. */
static void chunk_free(struct volume_space *space, struct chunk *chunk)
{
	uint64_t number = chunk->address / CHUNK_SPAN;

	if (chunk->usable)
		space->free -= chunk->size;
	for (unsigned i = 0; i < chunk->placement.count; i++) {
		struct stripe column = placement_cut(&chunk->placement, i, 0, chunk->size);
		struct slab *slab = &space->slabs[column.member];
		struct extent range = extent_of_range(column.offset, column.offset + column.size);

		if (extent_map_add(&slab->free, range))
			continue;
		space->free += slab->usable ? column.size : 0;
		if (!chunk->tidies)
			extent_map_add(&slab->touched, range);
	}
	update_listing(space, chunk, false);
	extent_map_remove(&space->numbers, number, number + 1);
	extent_map_clear(&chunk->free);
	space->chunks[number] = NULL;
	free(chunk);
}

/* A chunk that is passed over goes to the end, so that the next search looks at others. */
static struct extent find_room(struct volume_space *space, uint64_t size)
{
	struct extent run = { 0 };
	struct chunk wanted = { 0 };

	for (unsigned i = 0; i < CHUNKS_SEARCHED && space->partial; i++) {
		struct chunk *chunk = space->partial;

		run = find_run(&chunk->free, size);
		if (run.size >= size)
			return run;
		update_listing(space, chunk, false);
		update_listing(space, chunk, true);
	}
	wanted.size = choose_columns(space, &wanted.placement);
	return chunk_create(space, wanted) ? extent_map_next(&space->partial->free, 0) : run;
}

uint64_t space_take(struct volume_space *space, uint64_t *size, uint64_t hint)
{
	struct chunk *chunk = chunk_at(space, hint);
	struct extent run =
		chunk && chunk->usable ? extent_map_next(&chunk->free, hint) : (struct extent){ 0 };

	*size = roundup(*size, page_size());
	if (!run.size || run.offset != hint)
		run = find_room(space, *size);
	*size = MIN(*size, run.size);
	chunk = chunk_at(space, run.offset);
	if (!*size || extent_map_remove(&chunk->free, run.offset, run.offset + *size)) {
		*size = 0;
		return 0;
	}
	space->free -= *size;
	update_listing(space, chunk, chunk->free.bytes);
	return run.offset;
}

uint64_t space_take_touched(struct volume_space *space, uint64_t *size)
{
	for (uint32_t i = 1; i <= space->slab_count; i++) {
		struct extent run = extent_map_next(&space->slabs[i].touched, 0);
		struct chunk wanted = { .size = MIN(run.size, CHUNK_SPAN), .tidies = true }, *chunk;

		wanted.placement =
			(struct placement){ 1, { { i, (uint32_t)wanted.size, run.offset } } };
		chunk = space->slabs[i].usable ? chunk_create(space, wanted) : NULL;
		if (chunk) {
			*size = chunk->size;
			return space_take(space, size, chunk->address);
		}
	}
	return 0;
}

void space_give(struct volume_space *space, uint64_t address, uint64_t size)
{
	for (uint64_t part; size; address += part, size -= part) {
		struct chunk *chunk = chunk_at(space, address);

		part = MIN(size, CHUNK_SPAN - address % CHUNK_SPAN);
		if (extent_map_add(&chunk->free, extent_of_range(address, address + part)))
			continue;
		if (chunk->usable)
			space->free += part;
		update_listing(space, chunk, chunk->usable);
		if (chunk->free.bytes == chunk->size)
			chunk_free(space, chunk);
	}
}

const struct placement *space_placement(const struct volume_space *space, uint64_t address)
{
	return &chunk_at(space, address)->placement;
}

void space_visit(const struct volume_space *space, uint64_t address, uint64_t size,
                 void (*visit)(void *context, struct stripe stripe), void *context)
{
	for (uint64_t part; size; address += part, size -= part) {
		const struct placement *placement = space_placement(space, address);
		uint64_t from = address % CHUNK_SPAN;

		part = MIN(size, CHUNK_SPAN - from);
		for (unsigned i = 0; i < placement->count; i++) {
			struct stripe stripe = placement_cut(placement, i, from, from + part);

			if (stripe.size)
				visit(context, stripe);
		}
	}
}

int space_add_slab(struct volume_space *space)
{
	struct slab *slabs = reallocarray(space->slabs, space->slab_count + 2, sizeof(*slabs));

	if (!slabs)
		return -ENOMEM;
	space->slabs = slabs;
	slabs[++space->slab_count] = (struct slab){ 0 };
	return 0;
}

int space_fill_slab(struct volume_space *space, uint32_t number, uint64_t size)
{
	struct slab *slab = &space->slabs[number];
	int status = extent_map_add(&slab->free, extent_of_range(0, whole_pages(size)));

	slab->size = slab->free.bytes;
	return status;
}

void space_set_usable(struct volume_space *space, uint32_t number, bool usable)
{
	space->slabs[number].usable = usable;
	space->free = 0;
	for (uint32_t i = 1; i <= space->slab_count; i++)
		space->free += space->slabs[i].usable ? space->slabs[i].free.bytes : 0;
	for (size_t i = 0; i < space->chunk_room; i++) {
		struct chunk *chunk = space->chunks[i];

		if (!chunk)
			continue;
		chunk->usable = is_usable(space, &chunk->placement);
		space->free += chunk->usable ? chunk->free.bytes : 0;
		update_listing(space, chunk, chunk->usable && chunk->free.bytes);
	}
}

void space_destroy(struct volume_space *space)
{
	for (size_t i = 0; i < space->chunk_room; i++) {
		if (space->chunks[i])
			extent_map_clear(&space->chunks[i]->free);
		free(space->chunks[i]);
	}
	for (uint32_t i = 1; i <= space->slab_count; i++) {
		extent_map_clear(&space->slabs[i].free);
		extent_map_clear(&space->slabs[i].touched);
	}
	extent_map_clear(&space->numbers);
	free(space->chunks);
	free(space->slabs);
}
