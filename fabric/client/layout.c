#include "fabric/client/layout.h"

#include <errno.h>
#include <stdlib.h>

/* 64 GiB in single pages. Past it, a peer is making us run out of memory. */
#define EXTENTS_MAX (1U << 24)

struct extent {
	uint64_t offset, size;
	struct remote remote;
};

struct layout {
	struct layout_state state;
	struct extent *extents;
	size_t extent_count, extent_capacity;
	unsigned uses;
	uint64_t recalled; /* the grant to give up once there is no use, or 0 */
};

struct layout *layout_create(void)
{
	return calloc(1, sizeof(struct layout));
}

void layout_destroy(struct layout *layout)
{
	if (layout)
		free(layout->extents);
	free(layout);
}

const struct layout_state *layout_state(const struct layout *layout)
{
	return &layout->state;
}

static void forget_extents(struct layout *layout)
{
	layout->extent_count = 0;
	layout->state.mapped = 0;
}

static int append_extent(struct layout *layout, uint64_t size, struct remote remote)
{
	struct extent *last =
		layout->extent_count ? &layout->extents[layout->extent_count - 1] : NULL;

	if (last && last->remote.key == remote.key &&
	    last->remote.address + last->size == remote.address) {
		last->size += size;
	} else {
		if (layout->extent_count == layout->extent_capacity) {
			size_t capacity = 2 * layout->extent_capacity + 1;
			struct extent *extents =
				capacity > EXTENTS_MAX
					? NULL
					: reallocarray(layout->extents, capacity, sizeof(*extents));

			if (!extents)
				return -ENOMEM;
			layout->extents = extents;
			layout->extent_capacity = capacity;
		}
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no array, no capacity */
		layout->extents[layout->extent_count++] =
			(struct extent){ layout->state.mapped, size, remote };
	}
	layout->state.mapped += size;
	return 0;
}

/* Under one grant the peer's extents only grow, so we add those that continue ours. */
static int add_extents(struct layout *layout, const struct wire_layout *wire,
                       struct endpoint *endpoint)
{
	uint64_t offset = wire->from;
	int status = 0;

	for (size_t i = 0; i < wire->extent_count && !status; offset += wire->extents[i++].size) {
		const struct wire_extent *extent = &wire->extents[i];
		uint64_t known = layout->state.mapped - offset;
		struct remote remote = { .address = extent->address + known };

		if (offset <= layout->state.mapped && extent->size > known)
			status = endpoint_import_key(endpoint, &extent->key, &remote.key)
			                 ?: append_extent(layout, extent->size - known, remote);
	}
	return status;
}

int layout_accept(struct layout *layout, const struct wire_layout *wire, struct endpoint *endpoint)
{
	struct layout_state *state = &layout->state;

	state->fixed = wire->fixed;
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
	state->mapped = wire->writable ? wire->capacity : wire->length;
	state->bounce.address = wire->extents->address;
	return endpoint_import_key(endpoint, &wire->extents->key, &state->bounce.key);
}

uint64_t layout_find(const struct layout *layout, uint64_t offset, struct remote *remote)
{
	size_t low = 0, high = layout->extent_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct extent *extent = &layout->extents[middle];

		if (offset < extent->offset) {
			high = middle;
		} else if (offset - extent->offset >= extent->size) {
			low = middle + 1;
		} else {
			*remote = extent->remote;
			remote->address += offset - extent->offset;
			return extent->size - (offset - extent->offset);
		}
	}
	return 0;
}

void layout_extend(struct layout *layout, uint64_t grant, uint64_t length)
{
	if (layout->state.grant == grant)
		layout->state.length = MAX(layout->state.length, length);
}

void layout_end_writing(struct layout *layout)
{
	uint64_t end = MIN(layout->state.mapped, layout->state.length);

	layout->state.writable = false;
	layout->state.mapped = end;
	while (layout->extent_count && layout->extents[layout->extent_count - 1].offset >= end)
		layout->extent_count--;
	if (layout->extent_count)
		layout->extents[layout->extent_count - 1].size =
			end - layout->extents[layout->extent_count - 1].offset;
}

void layout_void(struct layout *layout)
{
	layout->state.grant = layout->recalled = 0;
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
