/* The part of wire.h for layouts. */
#include "fabric/control/wire.h"

#include <errno.h>
#include <stdlib.h>

/* For "o*" in json_pack(): a flag that is not set is left out. */
static json_t *flag(bool set)
{
	return set ? json_true() : NULL;
}

static json_t *number_if(bool wanted, uint64_t number)
{
	return wanted ? json_integer((json_int_t)number) : NULL;
}

static json_t *encode_extents(const struct wire_layout *layout)
{
	json_t *extents = json_array();

	for (size_t i = 0; i < layout->extent_count; i++) {
		const struct wire_extent *extent = &layout->extents[i];
		json_t *item = wire_extent_encode(extent);

		if (layout->sparse)
			item = wire_append(item, json_integer((json_int_t)extent->offset));
		if (layout->sparse && extent->preallocated)
			item = wire_append(item, json_true());
		extents = wire_append(extents, item);
	}
	return extents;
}

json_t *wire_layout_encode(const struct wire_layout *layout)
{
	return json_pack("{sIsIsIso*so*so*so*so*so*so*so}", "grant", (json_int_t)layout->grant,
	                 "length", (json_int_t)layout->length, "from", (json_int_t)layout->from,
	                 "to", number_if(layout->sparse, layout->to), "capacity",
	                 number_if(!layout->sparse, layout->capacity), "writable",
	                 flag(layout->writable), "fixed", flag(layout->fixed), "fragile",
	                 flag(layout->may_shrink), "bounced", flag(layout->bounced), "tag",
	                 number_if(layout->watched, layout->tag), "extents",
	                 encode_extents(layout));
}

static int decode_extents(const json_t *array, struct wire_layout *layout)
{
	size_t count = json_array_size(array);
	uint64_t at = layout->bounced ? 0 : layout->from;
	uint64_t end = layout->bounced ? BOUNCE_SIZE : layout->to;

	if (!json_is_array(array) || count > LAYOUT_EXTENTS_MAX)
		return -EPROTO;
	if (count && !(layout->extents = malloc(count * sizeof(*layout->extents))))
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		struct wire_extent *extent = &layout->extents[layout->extent_count++];
		const json_t *item = json_array_get(array, i);

		extent->offset = at;
		extent->preallocated = layout->sparse && json_is_true(json_array_get(item, 4));
		if (wire_extent_decode(item, extent) ||
		    (layout->sparse && wire_item_decode(item, 3, &extent->offset)) ||
		    extent->offset < at || extent->offset + extent->size > end)
			return -EPROTO;
		at = extent->offset + extent->size;
	}
	return layout->bounced && (layout->sparse || count != 1 || at != end) ? -EPROTO : 0;
}

int wire_layout_decode(const json_t *json, struct wire_layout *layout)
{
	const json_t *tag = json_object_get(json, "tag");
	uint64_t number = 0;

	*layout = (struct wire_layout){
		.set = true,
		.sparse = json_object_get(json, "to"),
		.writable = json_is_true(json_object_get(json, "writable")),
		.fixed = json_is_true(json_object_get(json, "fixed")),
		.may_shrink = json_is_true(json_object_get(json, "fragile")),
		.bounced = json_is_true(json_object_get(json, "bounced")),
		.watched = tag,
	};
	if (wire_member_decode(json, layout->sparse ? "to" : "capacity", OFFSET_MAX, &layout->to))
		return -EPROTO;
	layout->capacity = layout->sparse ? OFFSET_MAX : layout->to;
	if ((tag && wire_number_decode(tag, UINT32_MAX, &number)) ||
	    wire_member_decode(json, "grant", OFFSET_MAX, &layout->grant) ||
	    wire_member_decode(json, "length", layout->capacity, &layout->length) ||
	    wire_member_decode(json, "from", layout->to, &layout->from))
		return -EPROTO;
	layout->tag = (uint32_t)number;
	return decode_extents(json_object_get(json, "extents"), layout);
}
