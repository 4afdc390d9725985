#include "fabric/control/wire.h"

#include "fabric/base/bytes.h"
#include "fabric/base/text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

/*
 * A client may pass any of these on to the kernel. ENOSYS must never be among them, because it
 * would switch an operation off for the whole mount.
 */
#define ERROR(name)                                                                                \
	{                                                                                          \
		name, #name                                                                        \
	}
static const struct {
	int code;
	const char *name;
} errors[] = {
	ERROR(EACCES), ERROR(EAGAIN),  ERROR(EBADF),        ERROR(EDEADLK),    ERROR(EEXIST),
	ERROR(EFBIG),  ERROR(EILSEQ),  ERROR(EINTR),        ERROR(EINVAL),     ERROR(EIO),
	ERROR(EISDIR), ERROR(ELOOP),   ERROR(ENAMETOOLONG), ERROR(ENFILE),     ERROR(ENOENT),
	ERROR(ENOLCK), ERROR(ENOMEM),  ERROR(ENOSPC),       ERROR(ENOTDIR),    ERROR(ENOTEMPTY),
	ERROR(EPERM),  ERROR(EPROTO),  ERROR(ESTALE),       ERROR(EOPNOTSUPP), ERROR(EUSERS),
	ERROR(E2BIG),  ERROR(ENODATA), ERROR(ENXIO),        ERROR(ERANGE),
};

static const char *const lock_types[] = { "none", "shared", "exclusive" };

const char *wire_error_name(int negative_errno)
{
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
		if (errors[i].code == -negative_errno)
			return errors[i].name;
	return "EIO";
}

int wire_error_code(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(errors); i++)
		if (!strcmp(errors[i].name, name))
			return -errors[i].code;
	return -EIO;
}

int wire_number_decode(const json_t *json, uint64_t max, uint64_t *number)
{
	json_int_t value = json_integer_value(json);

	if (!json_is_integer(json) || value < 0 || (uint64_t)value > max)
		return -EPROTO;
	*number = (uint64_t)value;
	return 0;
}

int wire_member_decode(const json_t *object, const char *name, uint64_t max, uint64_t *number)
{
	return wire_number_decode(json_object_get(object, name), max, number);
}

int wire_item_decode(const json_t *array, size_t index, uint64_t *number)
{
	return wire_number_decode(json_array_get(array, index), OFFSET_MAX, number);
}

static int item32(const json_t *array, size_t index, uint32_t *number)
{
	uint64_t wide = 0;
	int status = wire_number_decode(json_array_get(array, index), UINT32_MAX, &wide);

	*number = (uint32_t)wide;
	return status;
}

/* Addresses and lock owners use all 64 bits, so they travel as two's complement. */
static int item_bits(const json_t *array, size_t index, uint64_t *bits)
{
	const json_t *json = json_array_get(array, index);

	*bits = (uint64_t)json_integer_value(json);
	return json_is_integer(json) ? 0 : -EPROTO;
}

json_t *wire_append(json_t *array, json_t *item)
{
	if (!json_array_append_new(array, item))
		return array;
	json_decref(array);
	return NULL;
}

static json_t *numbers_encode(const uint64_t *numbers, size_t count)
{
	json_t *array = json_array();

	for (size_t i = 0; i < count; i++)
		array = wire_append(array, json_integer((json_int_t)numbers[i]));
	return array;
}

#define NUMBERS(...)                                                                               \
	numbers_encode((uint64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))

json_t *wire_bytes_encode(struct byte_string bytes)
{
	char *text = malloc(HEX_SIZE(bytes.size));
	json_t *json = NULL;

	if (text) {
		hex_encode(text, bytes.data, bytes.size);
		json = wire_append(json_array(), json_string_nocheck(text));
	}
	free(text);
	return json;
}

int wire_bytes_decode(const json_t *json, struct byte_string *bytes)
{
	const json_t *hex = json_array_get(json, 0);
	size_t room = json_string_length(hex) / 2;
	char *data = malloc(room + 1);
	ssize_t size;
	json_t *kept;

	if (!data)
		return -ENOMEM;
	size = json_is_string(hex) ? hex_decode(data, room, json_string_value(hex)) : -1;
	kept = size < 0 ? NULL : json_stringn_nocheck(data, (size_t)size);
	free(data);
	if (json_array_append_new((json_t *)json, kept))
		return size < 0 ? -EPROTO : -ENOMEM;
	*bytes = (struct byte_string){ json_string_value(kept), (size_t)size };
	return 0;
}

json_t *wire_text_encode(const char *text)
{
	return json_string(text) ?: wire_bytes_encode((struct byte_string){ text, strlen(text) });
}

int wire_text_decode(const json_t *json, const char **text)
{
	struct byte_string bytes;
	int status;

	*text = json_string_value(json);
	if (*text)
		return 0;
	status = wire_bytes_decode(json, &bytes);
	if (status || strlen(bytes.data) != bytes.size || !text_check(bytes.data))
		return status ?: -EPROTO;
	*text = bytes.data;
	return 0;
}

static int item_name(const json_t *array, size_t index, const char **name)
{
	return wire_text_decode(json_array_get(array, index), name) || name_check(*name) ? -EPROTO
	                                                                                 : 0;
}

json_t *wire_blob_encode(const struct blob *blob)
{
	char text[HEX_SIZE(sizeof(blob->bytes))];

	hex_encode(text, blob->bytes, blob->size);
	return json_string_nocheck(text);
}

int wire_blob_decode(const json_t *json, struct blob *blob)
{
	ssize_t size;

	if (!json_is_string(json))
		return -EPROTO;
	size = hex_decode(blob->bytes, sizeof(blob->bytes), json_string_value(json));
	if (size <= 0)
		return -EPROTO;
	blob->size = (size_t)size;
	return 0;
}

static int item_time(const json_t *array, size_t index, struct timespec *time)
{
	uint64_t seconds, nanoseconds;

	if (item_bits(array, index, &seconds) ||
	    wire_number_decode(json_array_get(array, index + 1), SECOND - 1, &nanoseconds))
		return -EPROTO;
	*time = (struct timespec){ (time_t)seconds, (long)nanoseconds };
	return 0;
}

#define TIME(time) (uint64_t)(time).tv_sec, (uint64_t)(time).tv_nsec

json_t *wire_time_encode(struct timespec time)
{
	return NUMBERS(TIME(time));
}

int wire_time_decode(const json_t *json, struct timespec *time)
{
	return item_time(json, 0, time);
}

static bool known_type(uint32_t type)
{
	return type == S_IFREG || type == S_IFDIR || type == S_IFLNK ||
	       (!(type & ~S_IFMT) && is_special_type(type));
}

/* The times are half of the text, so the last items are left out where they say nothing new. */
json_t *wire_attributes_encode(const struct attributes *from)
{
	uint64_t numbers[] = { from->node,        from->mode,        from->links,
		               from->uid,         from->gid,         from->length,
		               from->reserved,    TIME(from->atime), TIME(from->mtime),
		               TIME(from->ctime), from->device,      from->xattrs };
	size_t count = ARRAY_SIZE(numbers);

	if (!from->device && !from->xattrs) {
		count -= 2;
		if (same_time(from->ctime, from->mtime))
			count -= same_time(from->mtime, from->atime) ? 4 : 2;
	}
	return numbers_encode(numbers, count);
}

static int item_time_or(const json_t *array, size_t index, struct timespec otherwise,
                        struct timespec *time)
{
	*time = otherwise;
	return index < json_array_size(array) ? item_time(array, index, time) : 0;
}

int wire_attributes_decode(const json_t *json, struct attributes *to)
{
	if (wire_item_decode(json, 0, &to->node) || item32(json, 1, &to->mode) ||
	    item32(json, 2, &to->links) || item32(json, 3, &to->uid) || item32(json, 4, &to->gid) ||
	    wire_item_decode(json, 5, &to->length) || wire_item_decode(json, 6, &to->reserved) ||
	    item_time(json, 7, &to->atime) || item_time_or(json, 9, to->atime, &to->mtime) ||
	    item_time_or(json, 11, to->mtime, &to->ctime))
		return -EPROTO;
	to->device = to->xattrs = 0;
	if (json_array_size(json) > 13 &&
	    (item32(json, 13, &to->device) || item32(json, 14, &to->xattrs)))
		return -EPROTO;
	return to->node && known_type(to->mode & ~(uint32_t)ALLPERMS) ? 0 : -EPROTO;
}

/* One copy of a column, as it is sent. */
struct wire_column {
	uint32_t member, width;
	uint64_t offset;
};

/* Copies that no column has are left out, from the end. */
static json_t *placement_encode(const struct placement *placement)
{
	struct blob blob = { .size = placement->count * sizeof(struct wire_column) };
	json_t *copies = json_array();

	for (unsigned copy = 0; copy < COPIES_MAX; copy++) {
		struct wire_column columns[COLUMNS_MAX];
		bool wanted = !copy;

		for (unsigned i = 0; i < placement->count; i++) {
			struct home home = placement->columns[i].homes[copy];

			columns[i] = (struct wire_column){ htole32(home.member),
				                           htole32(placement->columns[i].width),
				                           htole64(home.offset) };
			wanted |= home.member != 0;
		}
		memcpy(blob.bytes, columns, blob.size);
		if (wanted)
			copies = wire_append(copies, wire_blob_encode(&blob));
	}
	return copies;
}

static int copy_decode(const json_t *json, unsigned copy, struct placement *placement)
{
	struct wire_column columns[COLUMNS_MAX];
	ssize_t size = hex_decode(columns, sizeof(columns), json_string_value(json) ?: "");
	unsigned count = (unsigned)size / sizeof(*columns);

	if (size <= 0 || size % sizeof(*columns) || (copy && count != placement->count))
		return -EPROTO;
	placement->count = count;
	for (unsigned i = 0; i < count; i++) {
		struct column *column = &placement->columns[i];

		if (!copy)
			*column = (struct column){ .width = le32toh(columns[i].width) };
		column->homes[copy] =
			(struct home){ le32toh(columns[i].member), le64toh(columns[i].offset) };
		if (column->width != le32toh(columns[i].width) ||
		    column->homes[copy].offset > OFFSET_MAX - CHUNK_SPAN)
			return -EPROTO;
	}
	return 0;
}

/* A client that ignored a copy would not write to it, so further ones are malformed. */
static int placement_decode(const json_t *json, struct wire_extent *extent)
{
	struct placement *placement = &extent->placement;
	size_t copies = json_array_size(json);

	extent->key.size = 0;
	if (!copies || copies > COPIES_MAX ||
	    extent->size > CHUNK_SPAN - extent->address % CHUNK_SPAN)
		return -EPROTO;
	for (unsigned copy = 0; copy < copies; copy++)
		if (copy_decode(json_array_get(json, copy), copy, placement))
			return -EPROTO;
	for (unsigned i = 0; i < placement->count; i++)
		if (!placement->columns[i].width ||
		    !column_home(&placement->columns[i], COPY_TO_READ).member)
			return -EPROTO;
	return 0;
}

json_t *wire_extent_encode(const struct wire_extent *extent)
{
	return json_pack("[IIo]", (json_int_t)extent->size, (json_int_t)extent->address,
	                 extent->placement.count ? placement_encode(&extent->placement)
	                                         : wire_blob_encode(&extent->key));
}

int wire_extent_decode(const json_t *json, struct wire_extent *extent)
{
	const json_t *key = json_array_get(json, 2);

	extent->placement.count = 0;
	if (wire_item_decode(json, 0, &extent->size) || item_bits(json, 1, &extent->address) ||
	    !extent->size || extent->address > UINT64_MAX - extent->size)
		return -EPROTO;
	return json_is_array(key) ? placement_decode(key, extent)
	                          : wire_blob_decode(key, &extent->key);
}

json_t *wire_entry_encode(const struct directory_entry *entry)
{
	return json_pack("[IIIo]", (json_int_t)entry->cookie, (json_int_t)entry->node,
	                 (json_int_t)entry->type, wire_text_encode(entry->name));
}

int wire_entry_decode(const json_t *json, struct directory_entry *entry)
{
	/* Half the range, so that a client can put entries of its own first. */
	if (wire_number_decode(json_array_get(json, 0), OFFSET_MAX / 2, &entry->cookie) ||
	    wire_item_decode(json, 1, &entry->node) || item32(json, 2, &entry->type) ||
	    !entry->cookie || !entry->node || !known_type(entry->type) ||
	    item_name(json, 3, &entry->name))
		return -EPROTO;
	return 0;
}

json_t *wire_lock_encode(const struct lock_range *lock)
{
	return json_pack("[sbIIII]", lock_types[lock->type], lock->flock, (json_int_t)lock->first,
	                 (json_int_t)lock->last, (json_int_t)lock->owner, (json_int_t)lock->pid);
}

int wire_lock_decode(const json_t *json, struct lock_range *lock)
{
	const char *type = json_string_value(json_array_get(json, 0));

	lock->flock = json_is_true(json_array_get(json, 1));
	lock->ofd = false;
	if (!type || wire_item_decode(json, 2, &lock->first) ||
	    wire_item_decode(json, 3, &lock->last) || item_bits(json, 4, &lock->owner) ||
	    item32(json, 5, &lock->pid) || lock->first > lock->last ||
	    (lock->flock && (lock->first || lock->last != OFFSET_MAX)))
		return -EPROTO;
	for (size_t i = 0; i < ARRAY_SIZE(lock_types); i++) {
		if (!strcmp(type, lock_types[i])) {
			lock->type = (enum lock_type)i;
			return 0;
		}
	}
	return -EPROTO;
}

json_t *wire_space_encode(const struct space *space)
{
	uint64_t numbers[] = { space->bytes,      space->free_bytes, space->files,
		               space->free_files, space->pool_size,  space->pool_used,
		               space->members,    space->members_up, space->copies,
		               space->repair,     space->to_repair,  space->repaired };

	return numbers_encode(numbers, ARRAY_SIZE(numbers) - (space->members      ? 0
	                                                      : space->tells_pool ? 6
	                                                                          : 8));
}

int wire_space_decode(const json_t *json, struct space *space)
{
	if (wire_item_decode(json, 0, &space->bytes) ||
	    wire_item_decode(json, 1, &space->free_bytes) ||
	    wire_item_decode(json, 2, &space->files) ||
	    wire_item_decode(json, 3, &space->free_files) || space->free_bytes > space->bytes ||
	    space->free_files > space->files)
		return -EPROTO;
	space->tells_pool = !wire_item_decode(json, 4, &space->pool_size) &&
	                    !wire_item_decode(json, 5, &space->pool_used);
	if (!space->tells_pool || wire_item_decode(json, 6, &space->members) ||
	    wire_item_decode(json, 7, &space->members_up) ||
	    wire_item_decode(json, 8, &space->copies) ||
	    wire_number_decode(json_array_get(json, 9), REPAIR_NO_ROOM, &space->repair) ||
	    wire_item_decode(json, 10, &space->to_repair) ||
	    wire_item_decode(json, 11, &space->repaired))
		space->members = space->members_up = space->copies = space->repair =
			space->to_repair = space->repaired = 0;
	return 0;
}
