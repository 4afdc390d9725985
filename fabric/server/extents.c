#include "fabric/server/extents.h"

#include <errno.h>
#include <stdlib.h>

struct extent {
	uint64_t offset; /* in the buffer */
	struct span span;
};

static struct span *last_span(const struct extents *extents)
{
	return extents->count ? &extents->items[extents->count - 1].span : NULL;
}

int extents_add(struct extents *extents, struct span span)
{
	struct span *last = last_span(extents);

	if (last && last->area == span.area && last->memory + last->size == span.memory) {
		last->size += span.size;
	} else {
		if (extents->count == extents->room) {
			size_t room = 2 * extents->room + 1;
			struct extent *items = reallocarray(extents->items, room, sizeof(*items));

			if (!items)
				return -ENOMEM;
			extents->items = items;
			extents->room = room;
		}
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no array, no room */
		extents->items[extents->count++] = (struct extent){ extents->size, span };
	}
	extents->size += span.size;
	return 0;
}

struct span extents_cut(struct extents *extents, uint64_t size)
{
	struct span *last = &extents->items[extents->count - 1].span;
	uint64_t cut = MIN(last->size, size);

	last->size -= cut;
	extents->size -= cut;
	extents->count -= !last->size;
	return (struct span){ last->area, last->memory + last->size, cut };
}

struct span extents_find(const struct extents *extents, uint64_t offset)
{
	size_t low = 0, high = extents->count;
	const struct extent *found;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (extents->items[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	found = &extents->items[low];
	offset -= found->offset;
	return (struct span){ found->span.area, found->span.memory + offset,
		              found->span.size - offset };
}

const char *extents_end(const struct extents *extents)
{
	const struct span *last = last_span(extents);

	return last ? last->memory + last->size : NULL;
}

void extents_free(struct extents *extents)
{
	free(extents->items);
}
