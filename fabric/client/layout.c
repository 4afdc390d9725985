#include "fabric/client/layout.h"

#include "fabric/base/extent_map.h"
#include "fabric/client/lease.h"
#include "fabric/client/router.h"

#include <errno.h>
#include <stdlib.h>

/* 64 GiB in single pages. Past it, a peer is making us run out of memory. */
#define EXTENTS_MAX (1U << 24)

struct layout {
	struct layout_state state;
	struct extent_map extents;
	struct extent_map preallocated; /* ranges among those */
	unsigned uses;
	uint64_t recalled; /* the grant to give up once there is no use, or 0 */
};

struct layout *layout_create(void)
{
	struct layout *layout = calloc(1, sizeof(*layout));

	if (layout)
		layout->state.epoch = 1;
	return layout;
}

static void forget_extents(struct layout *layout)
{
	extent_map_clear(&layout->extents);
	extent_map_clear(&layout->preallocated);
	layout->state.epoch++;
}

void layout_destroy(struct layout *layout)
{
	if (layout)
		forget_extents(layout);
	free(layout);
}

const struct layout_state *layout_state(const struct layout *layout)
{
	return &layout->state;
}

/* Under one grant an extent never moves, so we add the parts that we lack. */
static int add_extent(struct layout *layout, const struct wire_extent *wire,
                      struct endpoint *endpoint)
{
	uint64_t at = wire->offset, end = at + wire->size, key;
	int status = 0;

	while (!status && (at = extent_map_gap(&layout->extents, at, end)) < end) {
		uint64_t to = MIN(end, extent_map_next(&layout->extents, at).offset);

		status = layout->extents.count < EXTENTS_MAX
		                 ? extent_import_key(endpoint, wire, &key)
		                 : -ENOMEM;
		if (!status && wire->preallocated)
			status = extent_map_add(&layout->preallocated, extent_of_range(at, to));
		if (!status)
			status = extent_map_add(
				&layout->extents,
				(struct extent){ at, to - at, wire->address + (at - wire->offset),
			                         key });
	}
	if (status || wire->preallocated)
		return status;
	return extent_map_remove(&layout->preallocated, wire->offset, end);
}

static int add_extents(struct layout *layout, const struct wire_layout *wire,
                       struct endpoint *endpoint)
{
	int status = 0;

	for (size_t i = 0; i < wire->extent_count && !status; i++)
		status = add_extent(layout, &wire->extents[i], endpoint);
	if (status)
		forget_extents(layout);
	return status;
}

int layout_accept(struct layout *layout, const struct wire_layout *wire, struct endpoint *endpoint)
{
	struct layout_state *state = &layout->state;
	uint64_t reach;

	state->fixed = wire->fixed;
	state->sparse = wire->sparse;
	if (!endpoint || !wire->grant)
		return 0;
	if (wire->grant != state->grant || (wire->writable && !state->writable) || wire->bounced ||
	    state->bounced)
		forget_extents(layout);
	state->grant = wire->grant;
	state->length = wire->length;
	state->writable = wire->writable;
	state->may_shrink = wire->may_shrink;
	state->bounced = wire->bounced;
	state->watched = wire->watched;
	state->tag = wire->tag;
	if (!wire->bounced)
		return add_extents(layout, wire, endpoint);
	/* One extent with no address stands for all that the bounce buffer reaches. */
	reach = wire->writable ? wire->capacity : wire->length;
	if (reach && extent_map_add(&layout->extents, extent_of_range(0, reach)))
		return -ENOMEM;
	state->bounce.address = wire->extents->address;
	return endpoint_import_key(endpoint, &wire->extents->key, &state->bounce.key);
}

void layout_borrow(struct layout *layout, const struct lease *lease)
{
	if (layout->state.grant || layout->uses)
		return;
	forget_extents(layout);
	for (size_t i = 0; i < lease->extent_count; i++)
		if (extent_map_add(&layout->extents, lease->extents[i]))
			return;
	layout->state =
		(struct layout_state){ GRANT_OF_LEASE, lease->attributes.length,
		                       layout->state.epoch, .sparse = true, .stamp = lease->stamp };
}

void layout_end_borrowing(struct layout *layout)
{
	if (layout->state.grant != GRANT_OF_LEASE)
		return;
	layout->state.grant = 0;
	forget_extents(layout);
}

/* Where the first preallocated range from `offset` on starts, if it is in the way of a read. */
static uint64_t usable_until(const struct layout *layout, uint64_t offset, bool write)
{
	return write ? UINT64_MAX : extent_map_next(&layout->preallocated, offset).offset;
}

uint64_t layout_find(const struct layout *layout, uint64_t offset, bool write,
                     struct remote *remote)
{
	struct extent extent = extent_map_next(&layout->extents, offset);

	if (extent.offset != offset)
		return 0;
	*remote = (struct remote){ extent.address, extent.key };
	return MIN(extent.size, usable_until(layout, offset, write) - offset);
}

uint64_t layout_gap_size(const struct layout *layout, uint64_t offset)
{
	struct extent preallocated = extent_map_next(&layout->preallocated, offset);

	return preallocated.offset == offset
	               ? preallocated.size
	               : extent_map_next(&layout->extents, offset).offset - offset;
}

uint64_t layout_first_gap(const struct layout *layout, uint64_t from, uint64_t to, bool write)
{
	return extent_map_gap(&layout->extents, from, MIN(to, usable_until(layout, from, write)));
}

bool layout_needs_extend(const struct layout *layout, uint64_t from, uint64_t to)
{
	return to > layout->state.length || usable_until(layout, from, false) < to;
}

void layout_extend(struct layout *layout, uint64_t grant, uint64_t from, uint64_t to)
{
	if (layout->state.grant != grant)
		return;
	layout->state.length = MAX(layout->state.length, to);
	/* If this fails, it only costs another message later. */
	extent_map_remove(&layout->preallocated, from, to);
}

void layout_end_writing(struct layout *layout)
{
	int status = extent_map_remove(&layout->extents, layout->state.length, UINT64_MAX);

	layout->state.writable = false;
	for (struct extent range = { 0 };
	     !status &&
	     (range = extent_map_next(&layout->preallocated, range.offset + range.size)).size;)
		status = extent_map_remove(&layout->extents, range.offset,
		                           range.offset + range.size);
	extent_map_clear(&layout->preallocated);
	if (status)
		forget_extents(layout);
}

void layout_void(struct layout *layout)
{
	layout->state.grant = layout->recalled = 0;
	layout->state.watched = false;
	forget_extents(layout);
}

void layout_begin_use(struct layout *layout)
{
	layout->uses++;
}

void layout_end_use(struct layout *layout)
{
	layout->uses--;
}

void layout_recall(struct layout *layout, uint64_t grant)
{
	layout->state.grant = 0;
	layout->recalled = grant;
}

uint64_t layout_take_recalled(struct layout *layout)
{
	uint64_t grant = layout->uses ? 0 : layout->recalled;

	if (grant)
		layout->recalled = 0;
	return grant;
}
