#include "fabric/server/layouts.h"

#include "fabric/base/array.h"
#include "fabric/base/bytes.h"
#include "fabric/control/message.h"
#include "fabric/volume/volume.h"

#include <errno.h>
#include <stdlib.h>

/* Past what a client needs. On a card, listing memory pins it, and that holds up the loop. */
#define AHEAD_MAX (256 * MIB)

int layout_add(struct wire_layout *layout, struct piece piece, struct layout_keys keys,
               struct error *error)
{
	struct wire_extent *extent =
		array_grow(layout->extents, layout->extent_count, sizeof(*extent));
	struct span span = piece.span;

	if (!extent)
		return fail(error, -ENOMEM, "the peer is out of memory");
	layout->extents = extent;
	extent += layout->extent_count++;
	extent->offset = piece.offset;
	extent->preallocated = piece.preallocated;
	extent->placement.count = 0;
	if (keys.volume && !span.area) {
		extent->address = (uintptr_t)span.memory;
		extent->size = span.size;
		volume_place(keys.volume, extent);
		return 0;
	}
	extent->size = MIN(span.size, endpoint_key_span(keys.endpoint, span.area, span.memory));
	return endpoint_export(keys.endpoint, span.area, span.memory, keys.access, &extent->address,
	                       &extent->key, error);
}

int layout_list(struct wire_layout *layout, const struct extents *extents,
                struct layout_range range, uint64_t limit, struct layout_keys keys,
                struct error *error)
{
	bool hides_preallocated = layout->sparse && !layout->writable;
	bool is_costly = layout->sparse && (keys.volume || endpoint_info(keys.endpoint)->pins);
	uint64_t at = layout->from;
	size_t text = 0;
	struct piece piece;

	while ((piece = extents_next(extents, at)).offset < limit &&
	       (piece.offset == at || piece.offset < range.to || range.read_ahead) &&
	       (!is_costly || at < range.to || at - layout->from < AHEAD_MAX) &&
	       layout->extent_count < LAYOUT_EXTENTS_MAX && text < MESSAGE_SIZE_MAX / 2) {
		const struct wire_extent *added;
		int status;

		piece.span.size = MIN(piece.span.size, limit - piece.offset);
		at = piece.offset + piece.span.size;
		if (piece.preallocated && hides_preallocated)
			continue;
		status = layout_add(layout, piece, keys, error);
		if (status)
			return status;
		added = &layout->extents[layout->extent_count - 1];
		text += extent_text_size(added);
		at = added->offset + added->size;
	}
	layout->to = MIN(piece.offset, limit);
	return 0;
}
