/* The types that a member in operations.def may have, each with its way to and from JSON. */
#pragma once

#include "fabric/control/wire.h"

struct codec {
	/* As the functions of wire.h. */
	json_t *(*encode)(const void *value);
	int (*decode)(const json_t *json, void *value);
	bool (*is_set)(const void *value); /* NULL if such a member is always required */
	void (*release)(void *value);      /* NULL if it owns no memory */
};

extern const struct codec number_codec, flag_codec, text_codec, bytes_codec, clients_codec,
	members_codec, opens_codec, attributes_codec, layout_codec, entries_codec,
	optional_number_codec, optional_flag_codec, optional_time_codec, optional_lock_codec,
	optional_space_codec;

/* clang-format off */
#define CODEC_OF(type) _Generic((type){ 0 },            \
	uint64_t: &number_codec,                        \
	bool: &flag_codec,                              \
	const char *: &text_codec,                      \
	struct byte_string: &bytes_codec,               \
	struct client_list: &clients_codec,             \
	struct member_list: &members_codec,             \
	struct open_list: &opens_codec,                 \
	struct attributes: &attributes_codec,           \
	struct wire_layout: &layout_codec,              \
	struct entry_list: &entries_codec,              \
	struct optional_number: &optional_number_codec, \
	struct optional_flag: &optional_flag_codec,     \
	struct optional_time: &optional_time_codec,     \
	struct optional_lock: &optional_lock_codec,     \
	struct optional_space: &optional_space_codec)
/* clang-format on */
