#include "fabric/volume/chunk.h"

#include "fabric/base/hash.h"
#include "fabric/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* How many chunks a search for room looks at. */
#define CHUNKS_SEARCHED 4

static void update_listing(struct volume_space *space, struct chunk *chunk, bool listed)
{
	if (listed && !chunk->prev)
		DL_APPEND(space->partial, chunk);
	if (!listed && chunk->prev) {
		DL_DELETE(space->partial, chunk);
		chunk->prev = NULL;
	}
}

static void update_free(struct volume_space *space, struct chunk *chunk)
{
	space->free_in_chunks -= chunk->counted;
	chunk->counted = chunk->usable ? chunk->free.bytes : 0;
	space->free_in_chunks += chunk->counted;
	update_listing(space, chunk, chunk->counted);
}

static void set_need(struct volume_space *space, struct chunk *chunk, uint64_t need)
{
	if (need && !chunk->need)
		DL_APPEND2(space->needy, chunk, needy_prev, needy_next);
	if (!need && chunk->need)
		DL_DELETE2(space->needy, chunk, needy_prev, needy_next);
	space->to_mend += need - chunk->need;
	chunk->need = need;
}

void chunk_review(struct volume_space *space, struct chunk *chunk)
{
	uint64_t need = 0;

	chunk->usable = !chunk->tidies;
	for (unsigned i = 0; i < chunk->placement.count && !chunk->tidies; i++) {
		const struct column *column = &chunk->placement.columns[i];
		bool readable = false, needy = chunk->doubted >> i & 1;

		for (unsigned copy = 0; copy < COPIES_MAX; copy++) {
			struct home home = column->homes[copy];

			chunk->usable &= !home.member || state_of(space, home)->usable;
			readable |= state_of(space, home)->up;
			needy |= lacks_home(space, column, copy);
		}
		need += readable && needy ? column_size(chunk, i) : 0;
	}
	update_free(space, chunk);
	set_need(space, chunk, need);
}

void chunk_changed(struct volume_space *space, struct chunk *chunk)
{
	chunk_review(space, chunk);
	if (space->changed && !chunk->tidies)
		space->changed(space->context, chunk->address);
}

void space_review(struct volume_space *space)
{
	slabs_survey(&space->slabs);
	for (size_t i = 0; i < space->chunk_room; i++)
		if (space->chunks[i])
			chunk_review(space, space->chunks[i]);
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

struct chunk *chunk_create(struct volume_space *space, const struct chunk *wanted)
{
	uint64_t number = wanted->address / CHUNK_SPAN;
	struct chunk *chunk = make_room(space, number) ? NULL : malloc(sizeof(*chunk));

	if (!chunk)
		return NULL;
	*chunk = *wanted;
	if (!extent_map_add(&chunk->free,
	                    extent_of_range(chunk->address, chunk->address + chunk->size)) &&
	    !extent_map_add(&space->numbers, extent_of_range(number, number + 1)))
		return space->chunks[number] = chunk;
	extent_map_clear(&chunk->free);
	free(chunk);
	return NULL;
}

/* Without memory to note that its number is free, that stays taken. */
void chunk_destroy(struct volume_space *space, struct chunk *chunk)
{
	uint64_t number = chunk->address / CHUNK_SPAN;

	extent_map_clear(&chunk->free);
	update_free(space, chunk);
	set_need(space, chunk, 0);
	extent_map_remove(&space->numbers, number, number + 1);
	space->chunks[number] = NULL;
	free(chunk);
}

static void give_homes(struct volume_space *space, const struct chunk *chunk)
{
	for (unsigned i = 0; i < chunk->placement.count; i++)
		for (unsigned copy = 0; copy < COPIES_MAX; copy++)
			if (chunk->placement.columns[i].homes[copy].member)
				slabs_give(&space->slabs, chunk->placement.columns[i].homes[copy],
				           column_size(chunk, i), !chunk->tidies);
	slabs_survey(&space->slabs);
}

static uint64_t next_address(const struct volume_space *space)
{
	return extent_map_gap(&space->numbers, 1, UINT64_MAX) * CHUNK_SPAN;
}

/* A chunk that is passed over goes to the end, so that the next search looks at others. */
static struct extent find_room(struct volume_space *space, uint64_t size)
{
	struct extent run = { 0 };
	struct chunk wanted = { .address = next_address(space) }, *chunk;

	for (unsigned i = 0; i < CHUNKS_SEARCHED && space->partial; i++) {
		chunk = space->partial;
		run = find_run(&chunk->free, size);
		if (run.size >= size)
			return run;
		update_listing(space, chunk, false);
		update_listing(space, chunk, true);
	}
	wanted.size = slabs_place(&space->slabs, &wanted.placement);
	chunk = wanted.size ? chunk_create(space, &wanted) : NULL;
	if (!chunk) {
		give_homes(space, &wanted);
		return run;
	}
	DL_PREPEND(space->partial, chunk);
	chunk_changed(space, chunk);
	return extent_map_next(&chunk->free, 0);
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
	space->taken += *size;
	update_free(space, chunk);
	return run.offset;
}

uint64_t space_adopt(struct volume_space *space, struct home home, uint64_t size)
{
	struct chunk *chunk =
		chunk_create(space, &(struct chunk){ next_address(space),
	                                             size,
	                                             { 1, { { (uint32_t)size, { home } } } },
	                                             .tidies = true });

	if (!chunk)
		return 0;
	extent_map_clear(&chunk->free);
	return chunk->address;
}

uint64_t space_take_touched(struct volume_space *space, uint64_t *size)
{
	for (uint32_t i = 1; i <= space->slabs.count; i++) {
		struct extent run = extent_map_next(&space->slabs.items[i].touched, 0);
		struct home home = { i, run.offset };
		uint64_t address;

		*size = MIN(run.size, CHUNK_SPAN);
		if (!*size || !state_of(space, home)->usable ||
		    !slabs_take(&space->slabs, home, *size))
			continue;
		address = space_adopt(space, home, *size);
		if (!address)
			slabs_give(&space->slabs, home, *size, false);
		slabs_survey(&space->slabs);
		return address;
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
		space->taken -= chunk->tidies ? 0 : part;
		update_free(space, chunk);
		if (chunk->free.bytes == chunk->size) {
			give_homes(space, chunk);
			chunk_destroy(space, chunk);
		}
	}
}

const struct placement *space_placement(const struct volume_space *space, uint64_t address)
{
	return &chunk_at(space, address)->placement;
}

void space_visit(const struct volume_space *space, uint64_t address, uint64_t size,
                 stripe_visitor *visit, void *context)
{
	for (uint64_t part; size; address += part, size -= part) {
		const struct placement *placement = space_placement(space, address);
		uint64_t from = address % CHUNK_SPAN;

		part = MIN(size, CHUNK_SPAN - from);
		for (unsigned i = 0; i < placement->count * COPIES_MAX; i++) {
			struct stripe stripe = placement_cut(placement, i / COPIES_MAX,
			                                     i % COPIES_MAX, from, from + part);

			if (stripe.size)
				visit(context, stripe);
		}
	}
}

void space_destroy(struct volume_space *space)
{
	for (size_t i = 0; i < space->chunk_room; i++)
		if (space->chunks[i])
			chunk_destroy(space, space->chunks[i]);
	slabs_destroy(&space->slabs);
	extent_map_clear(&space->numbers);
	free(space->chunks);
}
