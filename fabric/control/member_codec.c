/* The codec for the list of a volume's members. */
#include "fabric/control/codecs.h"

#include <errno.h>
#include <stdlib.h>

static json_t *encode(const void *value)
{
	const struct member_list *list = value;
	json_t *array = json_array();

	for (const struct member_entry *at = list->items; at < list->items + list->count; at++)
		array = wire_append(array, json_pack("[IoiIIo]", (json_int_t)at->number,
		                                     wire_text_encode(at->address), (int)at->state,
		                                     (json_int_t)at->size, (json_int_t)at->used,
		                                     wire_text_encode(at->problem)));
	return array;
}

/* A state of a later release counts as away. */
static int decode_entry(const json_t *json, struct member_entry *entry)
{
	const char *address, *problem;
	uint64_t state;

	if (wire_item_decode(json, 0, &entry->number) ||
	    wire_text_decode(json_array_get(json, 1), &address) ||
	    wire_item_decode(json, 2, &state) || wire_item_decode(json, 3, &entry->size) ||
	    wire_item_decode(json, 4, &entry->used) ||
	    wire_text_decode(json_array_get(json, 5), &problem))
		return -EPROTO;
	entry->state = state > MEMBER_LEAVING ? MEMBER_AWAY : (enum member_state)state;
	snprintf(entry->address, sizeof(entry->address), "%s", address);
	snprintf(entry->problem, sizeof(entry->problem), "%s", problem);
	return 0;
}

static int decode(const json_t *json, void *value)
{
	struct member_list *list = value;
	int status = json_is_array(json) ? 0 : -EPROTO;

	list->items = calloc(json_array_size(json) + 1, sizeof(*list->items));
	if (!list->items)
		return -ENOMEM;
	for (; !status && list->count < json_array_size(json); list->count++)
		status = decode_entry(json_array_get(json, list->count), &list->items[list->count]);
	return status;
}

static void release(void *value)
{
	free(((struct member_list *)value)->items);
}

const struct codec members_codec = { encode, decode, NULL, release };
