/* The calls about names and attributes. */
#include "fabric/client/internal.h"

#include "fabric/base/text.h"

int decode_attributes(struct call *call, const json_t *reply, struct result *result)
{
	if (result->status)
		return 0;
	if (wire_attributes_decode(json_object_get(reply, "attributes"), &result->attributes))
		return -EPROTO;
	/* What is found by name cannot be the root, and what is asked for by number is itself. */
	if (call->name)
		return result->attributes.node == ROOT_NODE ? -EPROTO : 0;
	return result->attributes.node == call->node ? 0 : -EPROTO;
}

static bool refuse_name(const char *name, struct waiter *waiter)
{
	int status = name_check(name);

	if (status)
		waiter_fail(waiter, status);
	return status;
}

static void ask(struct peer *peer, json_t *message, typeof(decode_attributes) *decode,
                struct waiter *waiter)
{
	call_start((struct call){ .peer = peer,
	                          .flags = CALL_REPEATABLE,
	                          .message = message,
	                          .decode = decode,
	                          .waiter = waiter });
}

/* The name has to last as long as the call, so the call gets the message's copy. */
static void set_place(struct call *call, uint64_t parent, json_t *message)
{
	call->message = message;
	call->node = parent;
	call->name = json_string_value(json_object_get(message, "name"));
}

void peer_lookup(struct peer *peer, uint64_t parent, const char *name, struct waiter *waiter)
{
	struct call call = { .peer = peer,
		             .flags = CALL_REPEATABLE,
		             .decode = decode_attributes,
		             .waiter = waiter };
	bool census;

	if (refuse_name(name, waiter) || lease_lookup(peer, parent, name, waiter))
		return;
	census = lease_wants_census(&peer->lease, parent, &call.census);
	set_place(&call, parent,
	          json_pack("{sssIssso*}", "op", "lookup", NODE(parent), "name", name, "census",
	                    census ? json_integer((json_int_t)call.census) : NULL));
	call_start(call);
}

void peer_stat(struct peer *peer, uint64_t node, struct waiter *waiter)
{
	if (!lease_stat(peer, node, waiter))
		call_start((struct call){ .peer = peer,
		                          .flags = CALL_REPEATABLE,
		                          .message = json_pack("{sssI}", "op", "stat", NODE(node)),
		                          .node = node,
		                          .decode = decode_attributes,
		                          .waiter = waiter });
}

static json_t *time_or_now(const struct timespec *time)
{
	return time->tv_nsec == UTIME_NOW ? json_true() : wire_time_encode(*time);
}

void peer_set(struct peer *peer, uint64_t node, const struct new_attributes *wanted,
              struct waiter *waiter)
{
	json_t *message = json_pack("{sssI}", "op", "set", NODE(node));

#define PUT(name, member, value) (wanted->member && json_object_set_new(message, name, value))
	if (PUT("length", length, json_integer((json_int_t)*wanted->length)) ||
	    PUT("mode", permissions, json_integer(*wanted->permissions)) ||
	    PUT("uid", uid, json_integer(*wanted->uid)) ||
	    PUT("gid", gid, json_integer(*wanted->gid)) ||
	    PUT("atime", atime, time_or_now(wanted->atime)) ||
	    PUT("mtime", mtime, time_or_now(wanted->mtime)) ||
	    PUT("drop_set_id", drop_set_id, json_true())) {
		json_decref(message);
		message = NULL;
	}
#undef PUT
	call_start((struct call){ .peer = peer,
	                          .flags = wanted->length ? CALL_ERASES : 0,
	                          .message = message,
	                          .node = node,
	                          .handle = wanted->through,
	                          .decode = decode_attributes,
	                          .waiter = waiter });
}

bool describe_making(struct call *call, const struct new_node *node)
{
	int status = name_check(node->name);

	if (!status && node->target)
		status = text_check(node->target);
	if (status) {
		waiter_fail(call->waiter, status);
		return false;
	}
	set_place(call, node->parent,
	          json_pack("{sssIsssIsIsIss*}", "op", "make", NODE(node->parent), "name",
	                    node->name, "mode", (json_int_t)node->mode, "uid",
	                    (json_int_t)node->uid, "gid", (json_int_t)node->gid, "target",
	                    node->target));
	return true;
}

void peer_make(struct peer *peer, const struct new_node *node, struct waiter *waiter)
{
	struct call call = { .peer = peer, .decode = decode_attributes, .waiter = waiter };

	if (describe_making(&call, node))
		call_start(call);
}

void peer_remove(struct peer *peer, uint64_t parent, const char *name, bool directory,
                 struct waiter *waiter)
{
	struct call call = { .peer = peer, .waiter = waiter };

	if (refuse_name(name, waiter))
		return;
	set_place(&call, parent,
	          json_pack("{sssIssso*}", "op", "remove", NODE(parent), "name", name, "directory",
	                    wire_flag(directory)));
	call_start(call);
}

static int decode_moved(struct call *call UNUSED, const json_t *reply, struct result *result)
{
	result->attributes.node = (uint64_t)json_integer_value(json_object_get(reply, "moved"));
	return 0;
}

void peer_rename(struct peer *peer, uint64_t parent, const char *name, uint64_t new_parent,
                 const char *new_name, bool replace, struct waiter *waiter)
{
	if (!refuse_name(name, waiter) && !refuse_name(new_name, waiter))
		call_start((struct call){
			.peer = peer,
			.message = json_pack("{sssIsssIsssb}", "op", "rename", NODE(parent), "name",
		                             name, "to_node", (json_int_t)new_parent, "to_name",
		                             new_name, "exclusive", !replace),
			.decode = decode_moved,
			.waiter = waiter });
}

static int decode_target(struct call *call UNUSED, const json_t *reply, struct result *result)
{
	if (result->status)
		return 0;
	result->data = json_string_value(json_object_get(reply, "target"));
	return result->data && *result->data && strlen(result->data) < PATH_MAX ? 0 : -EPROTO;
}

void peer_readlink(struct peer *peer, uint64_t node, struct waiter *waiter)
{
	ask(peer, json_pack("{sssI}", "op", "readlink", NODE(node)), decode_target, waiter);
}

static int decode_space(struct call *call UNUSED, const json_t *reply, struct result *result)
{
	return result->status ? 0
	                      : wire_space_decode(json_object_get(reply, "space"), &result->space);
}

void peer_space(struct peer *peer, struct waiter *waiter)
{
	ask(peer, json_pack("{ss}", "op", "space"), decode_space, waiter);
}

void peer_barrier(struct peer *peer, struct waiter *waiter)
{
	ask(peer, json_pack("{ss}", "op", "ping"), NULL, waiter);
}

/* Checks the entries, and measures their names. Rising cookies mean that a listing ends. */
static int measure_entries(const json_t *entries, uint64_t after, size_t *name_bytes)
{
	struct directory_entry entry;
	const json_t *item;
	size_t index;

	json_array_foreach(entries, index, item) {
		if (wire_entry_decode(item, &entry) || entry.cookie <= after)
			return -EPROTO;
		after = entry.cookie;
		*name_bytes += strlen(entry.name) + 1;
	}
	return json_is_array(entries) ? 0 : -EPROTO;
}

static int decode_listing(struct call *call, const json_t *reply, struct result *result)
{
	const json_t *entries = json_object_get(reply, "entries");
	struct listing head = { .more = json_is_true(json_object_get(reply, "more")),
		                .count = json_array_size(entries) };
	size_t name_bytes = 0;
	char *name;

	if (result->status || !call->waiter)
		return 0;
	wire_member_decode(call->message, "after", OFFSET_MAX, &head.after);
	if (wire_member_decode(reply, "parent", OFFSET_MAX, &head.parent) ||
	    measure_entries(entries, head.after, &name_bytes) || (head.more && !head.count))
		return -EPROTO;
	result->listing = malloc(sizeof(head) + head.count * sizeof(head.entries[0]) + name_bytes);
	if (!result->listing)
		return -ENOMEM;

	*result->listing = head;
	name = (char *)&result->listing->entries[head.count];
	for (size_t i = 0; i < head.count; i++) {
		struct directory_entry *entry = &result->listing->entries[i];
		char *copy = name;

		wire_entry_decode(json_array_get(entries, i), entry);
		name = stpcpy(copy, entry->name) + 1;
		entry->name = copy;
	}
	return 0;
}

void peer_list(struct peer *peer, uint64_t node, uint64_t after, struct waiter *waiter)
{
	ask(peer, json_pack("{sssIsI}", "op", "list", NODE(node), "after", (json_int_t)after),
	    decode_listing, waiter);
}
