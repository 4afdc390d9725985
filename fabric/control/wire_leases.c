/*
 * A lease is [attributes, number, extents], as far as it has those. Attributes that the reply has
 * already are null. One that has ended is its node.
 */
#include "fabric/control/wire.h"

#include <errno.h>

static json_t *encode_lease(const struct wire_lease *lease, const struct attributes *described)
{
	uint64_t number = lease->entries ?: lease->generation;
	json_t *json, *extents;

	if (lease->ended)
		return json_integer((json_int_t)lease->attributes.node);
	json = wire_append(json_array(), described && described->node == lease->attributes.node
	                                         ? json_null()
	                                         : wire_attributes_encode(&lease->attributes));
	if (number)
		json = wire_append(json, json_integer((json_int_t)number));
	if (!lease->placed)
		return json;
	extents = json_array();
	for (size_t i = 0; i < lease->extent_count; i++)
		extents = wire_append(extents, wire_extent_encode(&lease->extents[i]));
	return wire_append(json, extents);
}

json_t *wire_leases_encode(const struct lease_list *leases, const struct attributes *described)
{
	json_t *json = json_array();

	for (size_t i = 0; i < leases->count; i++)
		json = wire_append(json, encode_lease(&leases->items[i], described));
	return json;
}

static int decode_extents(const json_t *json, struct wire_lease *lease)
{
	size_t count = json_array_size(json);
	uint64_t end = 0;

	if (!json_is_array(json) || count > LEASE_EXTENTS_MAX || !lease->generation)
		return -EPROTO;
	if (count && !(lease->extents = reallocarray(NULL, count, sizeof(*lease->extents))))
		return -ENOMEM;
	for (; lease->extent_count < count; lease->extent_count++) {
		struct wire_extent *extent = &lease->extents[lease->extent_count];

		if (wire_extent_decode(json_array_get(json, lease->extent_count), extent) ||
		    extent->size > lease->attributes.length - end)
			return -EPROTO;
		extent->offset = end;
		end += extent->size;
	}
	lease->placed = true;
	return end == lease->attributes.length ? 0 : -EPROTO;
}

static int decode_lease(const json_t *json, const struct attributes *described,
                        struct wire_lease *lease)
{
	const json_t *extents = json_array_get(json, 2);
	uint64_t number = 0;

	lease->ended = json_is_integer(json);
	if (lease->ended)
		return wire_number_decode(json, OFFSET_MAX, &lease->attributes.node);
	if (described && json_is_null(json_array_get(json, 0)))
		lease->attributes = *described;
	else if (wire_attributes_decode(json_array_get(json, 0), &lease->attributes))
		return -EPROTO;
	if ((json_array_size(json) > 1 && wire_item_decode(json, 1, &number)) ||
	    (lease->attributes.node == ROOT_NODE && !S_ISDIR(lease->attributes.mode)))
		return -EPROTO;
	lease->entries = S_ISDIR(lease->attributes.mode) ? number : 0;
	lease->generation = S_ISREG(lease->attributes.mode) ? number : 0;
	return extents ? decode_extents(extents, lease) : 0;
}

int wire_leases_decode(const json_t *json, const struct attributes *described,
                       struct lease_list *leases)
{
	size_t count = json_array_size(json);
	int status = !json || json_is_array(json) ? 0 : -EPROTO;

	if (count && !(leases->items = calloc(count, sizeof(*leases->items))))
		return -ENOMEM;
	for (size_t i = 0; i < count && !status; i++)
		status = decode_lease(json_array_get(json, i), described,
		                      &leases->items[leases->count++]);
	return status;
}
