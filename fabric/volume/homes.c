#include "fabric/volume/homes.h"

#include "fabric/base/hash.h"
#include "fabric/volume/chunk.h"

static bool is_mirrored(const struct column *column)
{
	return column->homes[0].member && column->homes[1].member;
}

static bool can_do_without(const struct volume_space *space, const struct column *column,
                           unsigned copy)
{
	const struct slab_state *own = state_of(space, column->homes[copy]);
	const struct slab_state *other = state_of(space, column->homes[!copy]);

	return is_mirrored(column) && own->out && (other->up || (own->lost && !other->lost));
}

bool homes_drop(struct volume_space *space, stripe_visitor *zero, void *context)
{
	bool any = false;

	for (size_t number = 0; number < space->chunk_room; number++) {
		struct chunk *chunk = space->chunks[number];

		for (unsigned i = 0; chunk && i < chunk->placement.count * COPIES_MAX; i++) {
			unsigned index = i / COPIES_MAX, copy = i % COPIES_MAX;
			struct column *column = &chunk->placement.columns[index];

			if (!can_do_without(space, column, copy))
				continue;
			zero(context,
			     placement_cut(&chunk->placement, index, copy, 0, chunk->size));
			slabs_give(&space->slabs, column->homes[copy], column_size(chunk, index),
			           false);
			column->homes[copy] = (struct home){ 0 };
			chunk->doubted &= ~(1U << index);
			chunk_changed(space, chunk);
			any = true;
		}
	}
	return any;
}

void homes_doubt(struct volume_space *space, uint64_t address, uint64_t size)
{
	for (uint64_t part; size; address += part, size -= part) {
		struct chunk *chunk = chunk_at(space, address);
		uint64_t from = address % CHUNK_SPAN;
		uint32_t before = chunk->doubted;

		part = MIN(size, CHUNK_SPAN - from);
		for (unsigned i = 0; i < chunk->placement.count; i++)
			if (is_mirrored(&chunk->placement.columns[i]) &&
			    placement_cut(&chunk->placement, i, 0, from, from + part).size)
				chunk->doubted |= 1U << i;
		if (chunk->doubted != before)
			chunk_changed(space, chunk);
	}
}

/* A column with a home that is not up has to wait until that is back, or dropped. */
static bool choose(struct volume_space *space, const struct chunk *chunk, unsigned index,
                   struct mend *mend)
{
	const struct column *column = &chunk->placement.columns[index];
	const struct slab_state *other;

	for (unsigned copy = 0; copy < COPIES_MAX; copy++)
		if (column->homes[copy].member && !state_of(space, column->homes[copy])->up)
			return false;
	*mend = (struct mend){ chunk->address,
		               index,
		               1,
		               *column,
		               column_size(chunk, index),
		               .in_place = chunk->doubted >> index & 1,
		               .home = column->homes[1] };
	if (mend->in_place)
		return true;
	mend->copy = !lacks_home(space, column, 0);
	if (!lacks_home(space, column, mend->copy))
		return false;
	other = state_of(space, column->homes[!mend->copy]);
	mend->home = slabs_find_home(&space->slabs, mend->size, other->usable ? other->domain : 0);
	return mend->home.member;
}

void homes_select(struct volume_space *space, uint64_t bytes, struct selection *selection)
{
	struct chunk *chunk;
	struct mend mend;

	DL_FOREACH2(space->needy, chunk, needy_next) {
		uint64_t found = 0;

		for (unsigned i = 0; i < chunk->placement.count; i++) {
			found += choose(space, chunk, i, &mend) ? mend.size : 0;
			for (unsigned copy = 0; copy < COPIES_MAX; copy++) {
				const struct slab_state *state =
					state_of(space, chunk->placement.columns[i].homes[copy]);

				selection->moves |= state->up && !state->usable;
			}
		}
		if (found &&
		    (extent_map_add(&selection->addresses,
		                    extent_of_range(chunk->address, chunk->address + CHUNK_SPAN)) ||
		     found >= bytes))
			return;
		bytes -= found;
	}
}

bool homes_plan(struct volume_space *space, uint64_t address, unsigned index, struct mend *mend)
{
	const struct chunk *chunk = chunk_at(space, address);
	uint64_t end, from, to;

	if (!chunk || !chunk->need || index >= chunk->placement.count ||
	    !choose(space, chunk, index, mend) ||
	    (!mend->in_place && !slabs_take(&space->slabs, mend->home, mend->size)))
		return false;
	slabs_survey(&space->slabs);
	end = address + chunk->size;
	from = extent_map_gap(&chunk->free, address, end);
	to = from;
	for (uint64_t at = from; at < end; at = extent_map_gap(&chunk->free, to, end))
		to = MIN(extent_map_next(&chunk->free, at).offset, end);
	mend->from =
		placement_cut(&chunk->placement, index, COPY_TO_READ, from - address, to - address);
	mend->to = (struct stripe){ mend->home.member,
		                    mend->home.offset + mend->from.offset -
		                            column_home(&mend->before, COPY_TO_READ).offset,
		                    mend->from.size };
	return true;
}

/* A lease may still point into the home that a move leaves, so that keeps its bytes. */
bool homes_conclude(struct volume_space *space, const struct mend *mend, bool copied)
{
	struct chunk *chunk = chunk_at(space, mend->address);
	struct column *column = &chunk->placement.columns[mend->index];
	struct home *home = &column->homes[mend->copy];

	for (unsigned copy = 0; copy < COPIES_MAX; copy++)
		copied &= column->homes[copy].member == mend->before.homes[copy].member;
	if (!copied || !state_of(space, mend->home)->up)
		return false;
	if (mend->in_place)
		chunk->doubted &= ~(1U << mend->index);
	else if (home->member)
		slabs_abandon(&space->slabs, *home, mend->size);
	*home = mend->home;
	chunk_changed(space, chunk);
	return true;
}
