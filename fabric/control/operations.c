#define KEEP_MEMBER_MACROS
#include "fabric/control/operations.h"

#include "fabric/base/error.h"
#include "fabric/base/text.h"
#include "fabric/control/codecs.h"

#include <errno.h>
#include <string.h>

enum presence {
	MEMBER_REQUIRED,
	MEMBER_OPTIONAL,
	MEMBER_HINT,
};

/* A list of them ends with one that has no name. */
struct member {
	const char *name;
	size_t offset; /* in a struct request or a struct reply */
	const struct codec *codec;
	enum presence presence;
};

struct operation_row {
	const char *name;
	enum right right;
	bool (*is_repeatable)(const struct request *request);
	const struct member *(*request_members)(void);
	const struct member *(*reply_members)(void);
};

/* Each list is inside a function, where `start` and `body` can name the struct that it is for. */
#define MEMBER(presence, wire_name, type, name)                                                    \
	{ wire_name, start + offsetof(body, name), CODEC_OF(type), presence },
#define DEFINE_MEMBERS(name, kind, ...)                                                            \
	static const struct member *name##_##kind##_members(void)                                  \
	{                                                                                          \
		typedef struct name##_##kind body UNUSED;                                          \
		enum {                                                                             \
			start = offsetof(struct kind, name)                                        \
		};                                                                                 \
		static const struct member members[] = { __VA_ARGS__{ 0 } };                       \
		return members;                                                                    \
	}
#define OPERATION(NAME, name, right, repeatable, request_members, reply_members)                   \
	DEFINE_MEMBERS(name, request, request_members)                                             \
	DEFINE_MEMBERS(name, reply, reply_members)                                                 \
	static bool name##_is_repeatable(const struct request *whole)                              \
	{                                                                                          \
		const struct name##_request *request UNUSED = &whole->name;                        \
		return repeatable;                                                                 \
	}
#include "fabric/control/operations.def"

static const struct operation_row operations[] = {
#define OPERATION(NAME, name, right, ...)                                                          \
	[OP_##NAME] = { #name, right, name##_is_repeatable, name##_request_members,                \
		        name##_reply_members },
#include "fabric/control/operations.def"
};

static const struct member no_members[] = { { 0 } };

static const struct member *members_of_request(enum operation operation)
{
	return operation == OP_UNKNOWN ? no_members : operations[operation].request_members();
}

static const struct member *members_of_reply(enum operation operation)
{
	return operation == OP_UNKNOWN ? no_members : operations[operation].reply_members();
}

enum right request_right(const struct request *request)
{
	return operations[request->operation].right;
}

bool request_is_repeatable(const struct request *request)
{
	return operations[request->operation].is_repeatable(request);
}

bool request_changes_node(const struct request *request)
{
	if (request->operation == OP_OPEN)
		return request->open.write || request->open.truncate;
	if (request->operation == OP_MAP)
		return request->map.size;
	return request_right(request) == RIGHT_WRITE && !request_is_repeatable(request);
}

/* NULL unless the member is a string that is there. `size` counts the NUL that follows it. */
static const char **text_of(const struct request *request, const struct member *member,
                            size_t *size)
{
	const char **text = (const char **)((const char *)request + member->offset);

	if ((member->codec != &text_codec && member->codec != &bytes_codec) || !*text)
		return NULL;
	*size = 1 + (member->codec == &text_codec ? strlen(*text)
	                                          : ((const struct byte_string *)text)->size);
	return text;
}

int request_check_version_1(const struct request *request)
{
	size_t size;

	if (request->operation == OP_LINK)
		return -EPERM;
	if (request->operation == OP_RENAME && request->rename.exchange)
		return -EINVAL;
	if (request->operation == OP_MAKE && request->make.unnamed)
		return -EOPNOTSUPP;
	for (const struct member *at = members_of_request(request->operation); at->name; at++)
		if (at->codec == &text_codec && text_of(request, at, &size) &&
		    text_check(*text_of(request, at, &size)))
			return -EILSEQ;
	return 0;
}

size_t request_text_size(const struct request *request)
{
	size_t total = 0, size;

	for (const struct member *at = members_of_request(request->operation); at->name; at++)
		if (text_of(request, at, &size))
			total += size;
	return total;
}

void request_keep_text(struct request *request, char *storage)
{
	size_t size;

	for (const struct member *at = members_of_request(request->operation); at->name; at++) {
		const char **text = text_of(request, at, &size);

		if (text) {
			*text = memcpy(storage, *text, size - 1);
			storage[size - 1] = '\0';
			storage += size;
		}
	}
}

/* `failed`: the message is a reply with an error, and so has no required members. */
static bool encode_members(json_t *message, const struct member *member, const void *whole,
                           bool failed)
{
	for (; member->name; member++) {
		const void *value = (const char *)whole + member->offset;
		bool wanted = member->presence == MEMBER_REQUIRED ? !failed
		                                                  : member->codec->is_set(value);

		if (wanted && !wire_put(message, member->name, member->codec->encode(value)))
			return false;
	}
	return true;
}

static int decode_members(const json_t *message, const struct member *member, void *whole,
                          bool failed)
{
	for (; member->name; member++) {
		const json_t *json = json_object_get(message, member->name);
		int status;

		if (member->presence == MEMBER_REQUIRED ? failed : !json)
			continue;
		status = member->codec->decode(json, (char *)whole + member->offset);
		if (status && member->presence != MEMBER_HINT)
			return status;
	}
	return 0;
}

bool message_is_request(const message_t *message)
{
	return json_is_string(json_object_get(message, "op"));
}

message_t *request_encode(const struct request *request)
{
	json_t *message = json_object();

	if (wire_put(message, "op", json_string_nocheck(operations[request->operation].name)) &&
	    encode_members(message, members_of_request(request->operation), request, false) &&
	    (!request->id || wire_put(message, "id", json_integer((json_int_t)request->id))))
		return message;
	json_decref(message);
	return NULL;
}

int request_decode(const message_t *message, struct request *request)
{
	const char *name = json_string_value(json_object_get(message, "op"));

	memset(request, 0, sizeof(*request));
	while (request->operation < OP_UNKNOWN &&
	       (!name || strcmp(operations[request->operation].name, name) != 0))
		request->operation++;
	wire_member_decode(message, "id", OFFSET_MAX, &request->id);
	return name ? decode_members(message, members_of_request(request->operation), request,
	                             false)
	            : -EPROTO;
}

static const struct attributes *attributes_in(const struct reply *reply)
{
	return !reply->status && members_of_reply(reply->operation)->codec == &attributes_codec
	               ? &reply->attributes
	               : NULL;
}

message_t *reply_encode(const struct reply *reply)
{
	char advice[ESCAPED_SIZE(sizeof(struct error))];
	json_t *message = json_object();

	if (reply->advice)
		wire_put(message, "message",
		         json_string(text_escape(advice, sizeof(advice), reply->advice)));
	if (encode_members(message, members_of_reply(reply->operation), reply, reply->status) &&
	    (!reply->leases.count ||
	     wire_put(message, "leases",
	              wire_leases_encode(&reply->leases, attributes_in(reply)))) &&
	    wire_put(message, "re", json_integer((json_int_t)reply->id)) &&
	    (!reply->status ||
	     wire_put(message, "error", json_string_nocheck(wire_error_name(reply->status)))) &&
	    (!reply->root.node || wire_put(message, "root", wire_attributes_encode(&reply->root))))
		return message;
	json_decref(message);
	return NULL;
}

int reply_decode_id(const message_t *message, uint64_t *id)
{
	return wire_member_decode(message, "re", OFFSET_MAX, id);
}

int reply_decode(const message_t *message, enum operation operation, struct reply *reply)
{
	const json_t *error = json_object_get(message, "error");
	const json_t *root = json_object_get(message, "root");

	memset(reply, 0, sizeof(*reply));
	reply->operation = operation;
	reply->status = error ? wire_error_code(json_string_value(error)) : 0;
	reply->advice = json_string_value(json_object_get(message, "message"));
	if (reply_decode_id(message, &reply->id) ||
	    (root && (wire_attributes_decode(root, &reply->root) || !S_ISDIR(reply->root.mode))))
		return -EPROTO;
	return decode_members(message, members_of_reply(operation), reply, reply->status)
	               ?: wire_leases_decode(json_object_get(message, "leases"),
	                                     attributes_in(reply), &reply->leases);
}

void reply_release(struct reply *reply)
{
	for (const struct member *at = members_of_reply(reply->operation); at->name; at++)
		if (at->codec->release)
			at->codec->release((char *)reply + at->offset);
	lease_list_free(reply->leases);
}
