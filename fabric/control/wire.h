/*
 * The values that control messages carry, to and from JSON. No state and no I/O.
 *
 * An encoder returns a new reference, or NULL without memory. A decoder takes NULL, returns 0 or
 * -EPROTO (or -ENOMEM if it fills an array), and checks every range, so that its caller can do
 * arithmetic on what it gets. Strings that it gives point into the JSON.
 */
#pragma once

#include "fabric/control/message.h"
#include "fabric/control/types.h"

#include <jansson.h>

/* Adds a member to an object, and takes `value`. Returns false if either is NULL, or without
 * memory. */
static inline bool wire_put(json_t *object, const char *name, json_t *value)
{
	return !json_object_set_new_nocheck(object, name, value);
}

/* Returns `array` with `item` added. If that fails, both are freed and it returns NULL. */
json_t *wire_append(json_t *array, json_t *item);

/* An integer from 0 to `max`. */
int wire_number_decode(const json_t *json, uint64_t max, uint64_t *number);
/* The same for the member `name` of an object. */
int wire_member_decode(const json_t *object, const char *name, uint64_t max, uint64_t *number);

/* One up to OFFSET_MAX, from an array. */
int wire_item_decode(const json_t *array, size_t index, uint64_t *number);

/* Any bytes but NUL, as a string where they are UTF-8. */
json_t *wire_text_encode(const char *text);
int wire_text_decode(const json_t *json, const char **text);

/* The decoder leaves the bytes inside `json`, with a NUL after them, for `bytes` to point at. */
json_t *wire_bytes_encode(struct byte_string bytes);
int wire_bytes_decode(const json_t *json, struct byte_string *bytes);

json_t *wire_blob_encode(const struct blob *blob);
int wire_blob_decode(const json_t *json, struct blob *blob);

json_t *wire_time_encode(struct timespec time);
int wire_time_decode(const json_t *json, struct timespec *time);

json_t *wire_attributes_encode(const struct attributes *from);
int wire_attributes_decode(const json_t *json, struct attributes *to);

json_t *wire_extent_encode(const struct wire_extent *extent);
int wire_extent_decode(const json_t *json, struct wire_extent *extent);

/* The caller frees the decoded extents, even after a failure. */
json_t *wire_layout_encode(const struct wire_layout *layout);
int wire_layout_decode(const json_t *json, struct wire_layout *layout);

/* lease_list_free() is due even after a failure. */
/* `described`: the attributes that their reply has, or NULL. */
json_t *wire_leases_encode(const struct lease_list *leases, const struct attributes *described);
int wire_leases_decode(const json_t *json, const struct attributes *described,
                       struct lease_list *leases);

json_t *wire_entry_encode(const struct directory_entry *entry);
int wire_entry_decode(const json_t *json, struct directory_entry *entry);

json_t *wire_lock_encode(const struct lock_range *lock);
int wire_lock_decode(const json_t *json, struct lock_range *lock);

json_t *wire_space_encode(const struct space *space);
int wire_space_decode(const json_t *json, struct space *space);

/* Errors travel by name. One that the protocol does not have becomes EIO. */
const char *wire_error_name(int negative_errno);
int wire_error_code(const char *name);
