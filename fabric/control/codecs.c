#include "fabric/control/codecs.h"

#include <errno.h>

/* For a bool, and for every struct that starts with `bool set`. */
static bool starts_with_true(const void *value)
{
	return *(const bool *)value;
}

/* For a uint64_t, and for struct attributes, which starts with its node. */
static bool starts_with_number(const void *value)
{
	return *(const uint64_t *)value;
}

static json_t *encode_number(const void *value)
{
	return json_integer((json_int_t) * (const uint64_t *)value);
}

static int decode_number(const json_t *json, void *value)
{
	return wire_number_decode(json, OFFSET_MAX, value);
}

const struct codec number_codec = { encode_number, decode_number, starts_with_number, NULL };

static json_t *encode_flag(const void *value)
{
	return json_boolean(*(const bool *)value);
}

static int decode_flag(const json_t *json, void *value)
{
	*(bool *)value = json_is_true(json);
	return 0;
}

const struct codec flag_codec = { encode_flag, decode_flag, starts_with_true, NULL };

static json_t *encode_text(const void *value)
{
	return wire_text_encode(*(const char *const *)value);
}

static int decode_text(const json_t *json, void *value)
{
	return wire_text_decode(json, value);
}

/* Also for a struct byte_string, which starts with its pointer. */
static bool has_text(const void *value)
{
	return *(const char *const *)value;
}

const struct codec text_codec = { encode_text, decode_text, has_text, NULL };

static json_t *encode_bytes(const void *value)
{
	return wire_bytes_encode(*(const struct byte_string *)value);
}

static int decode_bytes(const json_t *json, void *value)
{
	return wire_bytes_decode(json, value);
}

const struct codec bytes_codec = { encode_bytes, decode_bytes, has_text, NULL };

static json_t *encode_attributes(const void *value)
{
	return wire_attributes_encode(value);
}

static int decode_attributes(const json_t *json, void *value)
{
	return wire_attributes_decode(json, value);
}

const struct codec attributes_codec = { encode_attributes, decode_attributes, starts_with_number,
	                                NULL };

static json_t *encode_layout(const void *value)
{
	return wire_layout_encode(value);
}

static int decode_layout(const json_t *json, void *value)
{
	return wire_layout_decode(json, value);
}

static void release_layout(void *value)
{
	free(((struct wire_layout *)value)->extents);
}

const struct codec layout_codec = { encode_layout, decode_layout, starts_with_true,
	                            release_layout };

static json_t *encode_entries(const void *value)
{
	const struct entry_list *list = value;
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		array = wire_append(array, wire_entry_encode(&list->items[i]));
	return array;
}

static int decode_entries(const json_t *json, void *value)
{
	struct entry_list *list = value;

	if (!json_is_array(json))
		return -EPROTO;
	list->items = reallocarray(NULL, json_array_size(json) + 1, sizeof(*list->items));
	if (!list->items)
		return -ENOMEM;
	for (; list->count < json_array_size(json); list->count++)
		if (wire_entry_decode(json_array_get(json, list->count), &list->items[list->count]))
			return -EPROTO;
	return 0;
}

static bool has_entries(const void *value)
{
	return ((const struct entry_list *)value)->count;
}

static void release_entries(void *value)
{
	free(((struct entry_list *)value)->items);
}

const struct codec entries_codec = { encode_entries, decode_entries, has_entries, release_entries };

static json_t *encode_optional_time(const void *value)
{
	const struct optional_time *time = value;

	return time->now ? json_true() : wire_time_encode(time->value);
}

static int decode_optional_time(const json_t *json, void *value)
{
	struct optional_time *time = value;

	time->now = json_is_true(json);
	time->set = time->now || !wire_time_decode(json, &time->value);
	return time->set ? 0 : -EPROTO;
}

const struct codec optional_time_codec = { encode_optional_time, decode_optional_time,
	                                   starts_with_true, NULL };

/* Defines the codec of a struct `name` from the functions for its `value`. */
#define OPTIONAL_CODEC(name, encode, decode)                                                       \
	static json_t *encode_##name(const void *optional)                                         \
	{                                                                                          \
		return encode(&((const struct name *)optional)->value);                            \
	}                                                                                          \
	static int decode_##name(const json_t *json, void *optional)                               \
	{                                                                                          \
		int status = decode(json, &((struct name *)optional)->value);                      \
		((struct name *)optional)->set = !status;                                          \
		return status;                                                                     \
	}                                                                                          \
	const struct codec name##_codec = { encode_##name, decode_##name, starts_with_true, NULL }

OPTIONAL_CODEC(optional_number, encode_number, decode_number);
OPTIONAL_CODEC(optional_flag, encode_flag, decode_flag);
OPTIONAL_CODEC(optional_lock, wire_lock_encode, wire_lock_decode);
OPTIONAL_CODEC(optional_space, wire_space_encode, wire_space_decode);
