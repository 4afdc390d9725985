/* The codecs for the lists of a peer's clients, and of what each has open. */
#include "fabric/control/codecs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static json_t *encode_clients(const void *value)
{
	const struct client_list *list = value;
	json_t *array = json_array();

	for (const struct client_entry *at = list->items; at < list->items + list->count; at++)
		array = wire_append(
			array,
			json_pack("[IoooIbbII]", (json_int_t)at->number,
		                  wire_text_encode(at->address), wire_text_encode(at->host),
		                  wire_text_encode(at->program), (json_int_t)at->pid, at->may_write,
		                  at->connected, (json_int_t)at->opens, (json_int_t)at->locks));
	return array;
}

static int decode_client(const json_t *json, struct client_entry *entry)
{
	const char *address, *host, *program;

	entry->may_write = json_is_true(json_array_get(json, 5));
	entry->connected = json_is_true(json_array_get(json, 6));
	if (wire_item_decode(json, 0, &entry->number) ||
	    wire_text_decode(json_array_get(json, 1), &address) ||
	    wire_text_decode(json_array_get(json, 2), &host) ||
	    wire_text_decode(json_array_get(json, 3), &program) ||
	    wire_item_decode(json, 4, &entry->pid) || wire_item_decode(json, 7, &entry->opens) ||
	    wire_item_decode(json, 8, &entry->locks))
		return -EPROTO;
	snprintf(entry->address, sizeof(entry->address), "%s", address);
	snprintf(entry->host, sizeof(entry->host), "%s", host);
	snprintf(entry->program, sizeof(entry->program), "%s", program);
	return 0;
}

static int decode_clients(const json_t *json, void *value)
{
	struct client_list *list = value;
	int status = json_is_array(json) ? 0 : -EPROTO;

	list->items = calloc(json_array_size(json) + 1, sizeof(*list->items));
	if (!list->items)
		return -ENOMEM;
	for (; !status && list->count < json_array_size(json); list->count++)
		status =
			decode_client(json_array_get(json, list->count), &list->items[list->count]);
	return status;
}

static void release_clients(void *value)
{
	free(((struct client_list *)value)->items);
}

const struct codec clients_codec = { encode_clients, decode_clients, NULL, release_clients };

static json_t *encode_open(const struct open_entry *entry)
{
	json_t *locks = json_array();

	for (size_t i = 0; i < MIN(entry->lock_count, OPEN_ENTRY_LOCKS_MAX); i++)
		locks = wire_append(locks, wire_lock_encode(&entry->locks[i]));
	return json_pack("[IobIIIIo]", (json_int_t)entry->cookie, wire_text_encode(entry->path),
	                 entry->unlinked, (json_int_t)entry->bytes, (json_int_t)entry->readers,
	                 (json_int_t)entry->writers, (json_int_t)entry->lock_count, locks);
}

static json_t *encode_opens(const void *value)
{
	const struct open_list *list = value;
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		array = wire_append(array, encode_open(&list->items[i]));
	return array;
}

static int decode_open(const json_t *json, struct open_entry *entry)
{
	const char *path;

	entry->unlinked = json_is_true(json_array_get(json, 2));
	if (wire_item_decode(json, 0, &entry->cookie) ||
	    wire_text_decode(json_array_get(json, 1), &path) ||
	    wire_item_decode(json, 3, &entry->bytes) ||
	    wire_item_decode(json, 4, &entry->readers) ||
	    wire_item_decode(json, 5, &entry->writers) ||
	    wire_item_decode(json, 6, &entry->lock_count))
		return -EPROTO;
	for (size_t i = 0; i < MIN(entry->lock_count, OPEN_ENTRY_LOCKS_MAX); i++)
		if (wire_lock_decode(json_array_get(json_array_get(json, 7), i), &entry->locks[i]))
			return -EPROTO;
	entry->path = strdup(path);
	return entry->path ? 0 : -ENOMEM;
}

static int decode_opens(const json_t *json, void *value)
{
	struct open_list *list = value;
	int status = json_is_array(json) ? 0 : -EPROTO;

	list->items = calloc(json_array_size(json) + 1, sizeof(*list->items));
	if (!list->items)
		return -ENOMEM;
	for (; !status && list->count < json_array_size(json); list->count++)
		status = decode_open(json_array_get(json, list->count), &list->items[list->count]);
	return status;
}

static void release_opens(void *value)
{
	open_list_free(*(struct open_list *)value);
}

const struct codec opens_codec = { encode_opens, decode_opens, NULL, release_opens };
