/*
 * Requests and replies as structs, and to and from messages. operations.def has a row for each.
 *
 * The strings of a decoded struct point into its message. Decoders return 0, -EPROTO or -ENOMEM,
 * and encoders a new message or, without memory, NULL.
 */
#pragma once

#include "fabric/control/message.h"
#include "fabric/control/types.h"

enum operation {
#define OPERATION(NAME, ...) OP_##NAME,
#include "fabric/control/operations.def"
	OP_UNKNOWN, /* of a later release */
};

enum right {
	RIGHT_READ,
	RIGHT_WRITE,
};

#define REQUIRED(type, name) MEMBER(MEMBER_REQUIRED, #name, type, name)
#define OPTIONAL(type, name) MEMBER(MEMBER_OPTIONAL, #name, type, name)
#define HINT(type, name) MEMBER(MEMBER_HINT, #name, type, name)
#define FLAG(name) OPTIONAL(bool, name)
#define NONE

#define MEMBER(presence, wire_name, type, name) type name;
#define OPERATION(NAME, name, right, repeatable, request_members, reply_members)                   \
	struct name##_request {                                                                    \
		request_members                                                                    \
	};                                                                                         \
	struct name##_reply {                                                                      \
		reply_members                                                                      \
	};
#include "fabric/control/operations.def"
#undef MEMBER

#ifndef KEEP_MEMBER_MACROS
#undef REQUIRED
#undef OPTIONAL
#undef HINT
#undef FLAG
#undef NONE
#endif

struct request {
	enum operation operation;
	uint64_t id; /* 0: it wants no reply */
	union {
		uint64_t node; /* the first member of every request that is about one */
#define OPERATION(NAME, name, ...) struct name##_request name;
#include "fabric/control/operations.def"
	};
};

/* Zero it with memset(), since an initializer need only zero the first member of a union. */
struct reply {
	enum operation operation;
	uint64_t id;
	int status;             /* 0 or a negative errno */
	const char *advice;     /* on a failure, for the client's log; or NULL */
	struct attributes root; /* if they have changed */
	struct lease_list leases;
	union {
		struct attributes attributes; /* the first member of every reply that has them */
#define OPERATION(NAME, name, ...) struct name##_reply name;
#include "fabric/control/operations.def"
	};
};

enum right request_right(const struct request *request);
bool request_is_repeatable(const struct request *request);
/* Whether it may change its `node`, or lead to transfers that do. */
bool request_changes_node(const struct request *request);

/* Returns 0 if protocol 1 can carry it, and otherwise the error that its caller is to get. */
int request_check_version_1(const struct request *request);

/* The room that request_keep_text() needs. */
size_t request_text_size(const struct request *request);
/* Copies the request's strings to `storage`, and points it at the copies. */
void request_keep_text(struct request *request, char *storage);

/* Otherwise it is a reply. */
bool message_is_request(const message_t *message);

message_t *request_encode(const struct request *request);
/* Sets `operation` and `id` even if the other members are malformed. */
int request_decode(const message_t *message, struct request *request);

message_t *reply_encode(const struct reply *reply);
/* The id of the request that it answers, from which the caller knows the operation. */
int reply_decode_id(const message_t *message, uint64_t *id);
/* reply_release() is due even after a failure. */
int reply_decode(const message_t *message, enum operation operation, struct reply *reply);
/* Frees the arrays that a reply owns. */
void reply_release(struct reply *reply);
