/* A control message, and every value in it through every decoder. */
#include "fabric/base/text.h"
#include "fabric/control/handshake.h"
#include "fabric/control/operations.h"
#include "fabric/control/wire.h"
#include "tests/fuzz/target.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

static bool decoded(int result)
{
	REQUIRE(!result || result == -EPROTO);
	return !result;
}

/*
 * Whether `sent` says all that `echo` does. A decoder may ignore further items and members, and
 * the case of hex digits, and may take anything but true for false.
 */
/* NOLINTNEXTLINE(misc-no-recursion): a message has at most MESSAGE_DEPTH_MAX levels. */
static bool says_the_same(const json_t *sent, json_t *echo)
{
	const char *key;
	json_t *value;
	size_t index;
	bool same = true;

	json_array_foreach(echo, index, value)
		same = same && says_the_same(json_array_get(sent, index), value);
	json_object_foreach(echo, key, value)
		same = same && says_the_same(json_object_get(sent, key), value);
	if (json_is_array(echo) || json_is_object(echo))
		return same && sent && json_typeof(sent) == json_typeof(echo);
	if (json_is_string(echo) && json_is_string(sent))
		return !strcasecmp(json_string_value(sent), json_string_value(echo));
	return json_is_false(echo) ? !json_is_true(sent) : json_equal(sent, echo);
}

/* Takes the reference to `echo`, the encoding of what was decoded from `sent`. */
static void require_echo(const json_t *sent, json_t *echo)
{
	REQUIRE(echo && says_the_same(sent, echo));
	json_decref(echo);
}

static bool is_file_type(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || is_special_type(mode);
}

static bool is_time(struct timespec time)
{
	return time.tv_nsec >= 0 && time.tv_nsec < (long)SECOND;
}

static bool is_blob(const struct blob *blob)
{
	return blob->size && blob->size <= sizeof(blob->bytes);
}

static void check_scalars(const json_t *json)
{
	const char *name = json_string_value(json);
	int code = wire_error_code(name);
	struct blob blob;
	uint64_t number;

	if (decoded(wire_number_decode(json, UINT16_MAX, &number)))
		REQUIRE(number <= UINT16_MAX && (json_int_t)number == json_integer_value(json));
	if (decoded(wire_member_decode(json, "id", OFFSET_MAX, &number)))
		require_echo(json, json_pack("{sI}", "id", (json_int_t)number));
	if (decoded(wire_blob_decode(json, &blob))) {
		REQUIRE(is_blob(&blob));
		require_echo(json, wire_blob_encode(&blob));
	}
	REQUIRE(code < 0 && code != -ENOSYS);
	REQUIRE(code == -EIO || (name && !strcmp(wire_error_name(code), name)));
}

static void check_metadata(const json_t *json)
{
	struct directory_entry entry;
	struct attributes file;
	struct timespec time;

	if (decoded(wire_time_decode(json, &time))) {
		REQUIRE(is_time(time));
		require_echo(json, wire_time_encode(time));
	}
	if (decoded(wire_attributes_decode(json, &file))) {
		REQUIRE(file.node && is_file_type(file.mode) && file.mode <= (S_IFMT | ALLPERMS));
		REQUIRE(MAX(file.length, file.reserved) <= OFFSET_MAX);
		REQUIRE(is_time(file.atime) && is_time(file.mtime) && is_time(file.ctime));
		require_echo(json, wire_attributes_encode(&file));
	}
	if (decoded(wire_entry_decode(json, &entry))) {
		REQUIRE(entry.cookie && entry.cookie <= OFFSET_MAX / 2 && entry.node);
		REQUIRE(is_file_type(entry.type) && !name_check(entry.name));
		require_echo(json, wire_entry_encode(&entry));
	}
}

static void check_placement(const struct wire_extent *extent)
{
	uint64_t from = extent->address % CHUNK_SPAN, sum = 0;
	struct stripe first = placement_find(&extent->placement, COPY_TO_READ, from);

	REQUIRE(first.member && first.size && first.offset + first.size <= OFFSET_MAX);
	for (unsigned i = 0; i < extent->placement.count; i++)
		sum += placement_cut(&extent->placement, i, COPY_TO_READ, from, from + extent->size)
		               .size;
	REQUIRE(sum == extent->size);
}

static void check_ranges(const json_t *json)
{
	struct wire_extent extent;
	struct lock_range lock;
	struct wire_layout layout;
	struct space space;

	if (decoded(wire_extent_decode(json, &extent))) {
		REQUIRE(extent.size <= OFFSET_MAX && extent.address + extent.size > extent.address);
		REQUIRE(extent.placement.count ? !extent.key.size : is_blob(&extent.key));
		if (extent.placement.count)
			check_placement(&extent);
		require_echo(json, wire_extent_encode(&extent));
	}
	if (decoded(wire_layout_decode(json, &layout))) {
		REQUIRE(MAX(layout.length, layout.from) <= layout.capacity);
		REQUIRE(layout.capacity <= OFFSET_MAX);
		REQUIRE(layout.extent_count <= LAYOUT_EXTENTS_MAX);
		for (size_t i = 0, end = 0; i < layout.extent_count; i++) {
			REQUIRE(layout.extents[i].offset >= end);
			end = layout.extents[i].offset + layout.extents[i].size;
			REQUIRE(layout.bounced || end <= layout.to);
		}
		require_echo(json, wire_layout_encode(&layout));
	}
	free(layout.extents);
	if (decoded(wire_lock_decode(json, &lock))) {
		REQUIRE(lock.first <= lock.last && lock.last <= OFFSET_MAX);
		require_echo(json, wire_lock_encode(&lock));
	}
	if (decoded(wire_space_decode(json, &space))) {
		REQUIRE(space.free_bytes <= space.bytes && space.free_files <= space.files);
		require_echo(json, wire_space_encode(&space));
	}
}

/* A decoder of bytes leaves them in the JSON. */
static void on_copy(const json_t *json, void (*check)(const json_t *json))
{
	json_t *copy = json_deep_copy(json);

	check(copy);
	json_decref(copy);
}

/* `level` is 1 for the message itself. */
/* NOLINTNEXTLINE(misc-no-recursion): it requires the limit on levels before it descends. */
static void check_value(json_t *json, int level)
{
	const char *key;
	json_t *value;
	size_t index;

	if (json_is_array(json) || json_is_object(json))
		REQUIRE(level <= MESSAGE_DEPTH_MAX);
	/* C strings are taken from these, so a NUL would hide what follows it from every check. */
	if (json_is_string(json))
		REQUIRE(strlen(json_string_value(json)) == json_string_length(json));
	check_scalars(json);
	on_copy(json, check_metadata);
	check_ranges(json);
	json_array_foreach(json, index, value)
		check_value(value, level + 1);
	json_object_foreach(json, key, value)
		check_value(value, level + 1);
}

/* What decodes must encode to something that decodes again. */
static void check_whole(const message_t *message)
{
	struct greeting greeting;
	struct request request;
	struct welcome welcome;
	struct attach attach;
	message_t *echo;

	decoded(greeting_decode(message, &greeting));
	decoded(attach_decode(message, &attach));
	decoded(welcome_decode(message, &welcome));
	if (decoded(request_decode(message, &request)) && request.operation != OP_UNKNOWN) {
		echo = request_encode(&request);
		REQUIRE(echo && says_the_same(message, echo) && !request_decode(echo, &request));
		json_decref(echo);
	}
	for (enum operation operation = 0; operation < OP_UNKNOWN; operation++) {
		struct reply reply, again;

		if (decoded(reply_decode(message, operation, &reply))) {
			echo = reply_encode(&reply);
			REQUIRE(echo && !reply_decode(echo, operation, &again));
			REQUIRE(again.id == reply.id && again.status == reply.status);
			reply_release(&again);
			json_decref(echo);
		}
		reply_release(&reply);
	}
}

bool fuzz_message(const uint8_t *data, size_t size)
{
	json_t *message = message_decode((const char *)data, size), *again;
	char *line;

	/* With NULL too, which is what a decoder gets for a member that is missing. */
	check_value(message, 1);
	if (!message)
		return false;
	REQUIRE(json_is_object(message) && size <= MESSAGE_SIZE_MAX);
	on_copy(message, check_whole);
	line = message_encode(message);
	/* A real number can grow when it is written out, from 1e9 to 1000000000.0. */
	REQUIRE(line || size > MESSAGE_SIZE_MAX / 8);
	if (line) {
		again = message_decode(line, strlen(line));
		REQUIRE(!strchr(line, '\n') && json_equal(message, again));
		json_decref(again);
	}
	free(line);
	json_decref(message);
	return true;
}
