/* The requests about names and attributes. */
#include "fabric/server/internal.h"

#include "fabric/base/text.h"

#include <inttypes.h>

#define LIST_ENTRIES_MAX 1024
#define LIST_NAME_BYTES_MAX (24 * KIB) /* JSON may need six times as many */

/* A name in a directory, and the node that has it, if any. */
struct place {
	struct node *parent, *node;
	const char *name;
};

static int find_place(const struct request *request, const char *parent_member,
                      const char *name_member, struct place *place)
{
	int status = request_node(request, parent_member, &place->parent);

	if (status)
		return status;
	place->name = json_string_value(json_object_get(request->message, name_member));
	if (!place->name)
		return -EPROTO;
	if (!S_ISDIR(place->parent->mode))
		return -ENOTDIR;
	status = name_check(place->name);
	if (!status)
		place->node = directory_find(place->parent, place->name);
	return status;
}

static int find_existing(const struct request *request, struct place *place)
{
	int status = find_place(request, "node", "name", place);

	return status || place->node ? status : -ENOENT;
}

static int put_attributes(struct request *request, const struct node *node)
{
	int status = request_put(request, "attributes", node_attributes(node));

	request->subject.node = node;
	request->subject.complete = !status;
	return status;
}

int serve_lookup(struct request *request)
{
	struct place place;
	int status = find_existing(request, &place);

	request->subject = (struct subject){ .complete = status == -ENOENT,
		                             .looked_up = !status,
		                             .missed_in = status == -ENOENT ? place.parent : NULL };
	return status ? status : put_attributes(request, place.node);
}

int serve_stat(struct request *request)
{
	struct node *node;
	int status = request_node(request, "node", &node);

	return status ? status : put_attributes(request, node);
}

/* These two leave `*value` alone if the request has no such member. */
static int optional_number(const struct request *request, const char *name, uint32_t max,
                           uint32_t *value)
{
	const json_t *json = json_object_get(request->message, name);
	uint64_t number = *value;

	if (json && wire_number_decode(json, max, &number))
		return -EPROTO;
	*value = (uint32_t)number;
	return 0;
}

static int optional_time(const struct request *request, const char *name, struct timespec *value)
{
	const json_t *json = json_object_get(request->message, name);

	if (json_is_true(json))
		return clock_gettime(CLOCK_REALTIME, value);
	return json ? wire_time_decode(json, value) : 0;
}

/* Reads the members that are there over the node's own. */
static int read_new_attributes(const struct request *request, struct node *node)
{
	uint32_t permissions = node->mode & ALLPERMS;

	if (optional_number(request, "mode", ALLPERMS, &permissions) ||
	    optional_number(request, "uid", UINT32_MAX, &node->uid) ||
	    optional_number(request, "gid", UINT32_MAX, &node->gid) ||
	    optional_time(request, "atime", &node->atime) ||
	    optional_time(request, "mtime", &node->mtime))
		return -EPROTO;
	if (request_flag(request, "drop_set_id"))
		permissions &= ~set_id_bits(permissions);
	node->mode = (node->mode & S_IFMT) | permissions;
	return 0;
}

int serve_set(struct request *request)
{
	const json_t *length_json = json_object_get(request->message, "length");
	struct node *node, trial = { 0 };
	uint64_t length = 0;
	int status = request_node(request, "node", &node);

	if (status)
		return status;
	if (read_new_attributes(request, &trial) ||
	    (length_json && wire_number_decode(length_json, OFFSET_MAX, &length)))
		return -EPROTO;
	if (S_ISREG(node->mode) && !node->buffer->writable)
		return -EACCES;
	if (length_json)
		status = S_ISREG(node->mode) ? file_resize(request, node, length) : -EINVAL;
	if (status)
		return status;
	read_new_attributes(request, node);
	node_changed(node);
	return put_attributes(request, node);
}

int serve_list(struct request *request)
{
	const struct directory *directory;
	size_t index, name_bytes = 0;
	struct node *node;
	json_t *entries;
	uint64_t after;
	int status = request_node(request, "node", &node);

	if (status)
		return status;
	if (wire_member_decode(request->message, "after", OFFSET_MAX, &after))
		return -EPROTO;
	if (!S_ISDIR(node->mode))
		return -ENOTDIR;

	directory = node->directory;
	entries = json_array();
	for (index = directory_seek(directory, after);
	     index < directory->list_size && json_array_size(entries) < LIST_ENTRIES_MAX &&
	     name_bytes < LIST_NAME_BYTES_MAX && !status;
	     index++) {
		const struct node *child = directory->list[index].node;
		struct directory_entry entry;

		if (!child)
			continue;
		entry = (struct directory_entry){ child->cookie, child->id, child->mode & S_IFMT,
			                          child->name };
		name_bytes += strlen(child->name);
		status = json_array_append_new(entries, wire_entry_encode(&entry));
	}
	if (request_put(request, "entries", entries) || status ||
	    request_put(request, "more", json_boolean(index < directory->list_size)))
		return -ENOMEM;
	return request_put(request, "parent",
	                   json_integer((json_int_t)(node->parent ? node->parent : node)->id));
}

int serve_readlink(struct request *request)
{
	struct node *node;
	int status = request_node(request, "node", &node);

	if (status)
		return status;
	return S_ISLNK(node->mode) ? request_put(request, "target", json_string(node->target))
	                           : -EINVAL;
}

static int check_depth(struct request *request, const struct node *parent, uint32_t height)
{
	for (; parent; parent = parent->parent)
		height++;
	if (height <= DEPTH_MAX)
		return 0;
	return request_refuse(request, -ENAMETOOLONG, "directories may be %d deep", DEPTH_MAX);
}

static int check_new(struct request *request, const struct place *place, uint32_t mode,
                     const char *target)
{
	struct server *server = request->session->server;

	if (HASH_CNT(by_id, server->nodes) > server->nodes_max ||
	    server->link_bytes >= LINK_BYTES_MAX)
		nodes_end_lingering(server);
	if (!server->pool)
		return request_refuse(
			request, -EPERM,
			"cannot create %s: start the peer with --pool SIZE to allow it",
			place->name);
	if (HASH_CNT(by_id, server->nodes) > server->nodes_max)
		return request_refuse(request, -ENOSPC,
		                      "the peer has its limit of %" PRIu64 " files",
		                      server->nodes_max);
	switch (mode & S_IFMT) {
	case S_IFREG:
		return 0;
	case S_IFDIR:
		return check_depth(request, place->parent, 0);
	case S_IFLNK:
		if (!target || !*target || strlen(target) >= PATH_MAX)
			return -EINVAL;
		return server->link_bytes < LINK_BYTES_MAX ? 0 : -ENOSPC;
	default:
		return -EPERM;
	}
}

static int make_node(struct request *request, struct place *place, uint32_t uid)
{
	struct server *server = request->session->server;
	const char *target = json_string_value(json_object_get(request->message, "target"));
	uint32_t mode = 0, gid = OWNER_UNSET;
	int status;

	if (!json_object_get(request->message, "mode") ||
	    optional_number(request, "mode", S_IFMT | ALLPERMS, &mode) ||
	    optional_number(request, "gid", UINT32_MAX, &gid))
		return -EPROTO;
	if (request_flag(request, "open") && !S_ISREG(mode))
		return -EINVAL;
	status = check_new(request, place, mode, target);
	if (status)
		return status;
	if (place->parent->mode & S_ISGID) {
		gid = place->parent->gid;
		mode |= S_ISDIR(mode) ? S_ISGID : 0;
	}
	place->node = node_create(server, mode, target);
	if (!place->node)
		return -ENOMEM;
	place->node->uid = uid;
	place->node->gid = gid;
	status = directory_link(place->parent, place->node, place->name);
	if (status)
		node_release(server, place->node);
	return status;
}

int serve_make(struct request *request)
{
	bool open = request_flag(request, "open");
	uint32_t uid = OWNER_UNSET;
	struct place place;
	int status = find_place(request, "node", "name", &place);

	if (!status)
		status = optional_number(request, "uid", UINT32_MAX, &uid);
	if (status)
		return status;
	if (!place.node) {
		request->subject.changed_directory = place.parent;
		if (open && request->session->open_count >= OPENS_MAX)
			return -ENFILE;
		status = make_node(request, &place, uid);
	} else if (!open || request_flag(request, "exclusive") || !S_ISREG(place.node->mode) ||
	           (uid && uid != place.node->uid)) {
		/* The mount has checked no permission on a file that it took to be missing. */
		status = -EEXIST;
	}
	if (!status && open)
		status = file_open(request, place.node);
	return status ? status : put_attributes(request, place.node);
}

static int refuse_declared(struct request *request, const struct node *node)
{
	return request_refuse(request, -EPERM,
	                      "%s was declared by the peer, and cannot be removed or renamed",
	                      node->name);
}

static int check_removable(struct request *request, const struct node *node, bool as_directory)
{
	if (S_ISDIR(node->mode) != as_directory)
		return as_directory ? -ENOTDIR : -EISDIR;
	if (node->declared)
		return refuse_declared(request, node);
	return as_directory && node->directory->by_name ? -ENOTEMPTY : 0;
}

int serve_remove(struct request *request)
{
	struct place place;
	int status = find_existing(request, &place);

	if (!status)
		status = check_removable(request, place.node, request_flag(request, "directory"));
	if (status)
		return status;
	directory_unlink(place.node);
	node_tell_gone(place.node, NULL);
	node_linger(request->session->server, place.node);
	request->subject = (struct subject){ .complete = true, .changed_directory = place.parent };
	return 0;
}

static int check_rename(struct request *request, const struct node *node, const struct place *to)
{
	int status = 0;

	if (node->declared)
		return refuse_declared(request, node);
	for (const struct node *above = to->parent; above; above = above->parent)
		if (above == node)
			return -EINVAL;
	if (to->node)
		status = check_removable(request, to->node, S_ISDIR(node->mode));
	if (!status && S_ISDIR(node->mode))
		status = check_depth(request, to->parent, node->directory->height);
	return status;
}

int serve_rename(struct request *request)
{
	struct server *server = request->session->server;
	struct place from, to;
	int status = find_existing(request, &from);

	if (!status)
		status = find_place(request, "to_node", "to_name", &to);
	if (status)
		return status;
	if (to.node && request_flag(request, "exclusive"))
		return -EEXIST;
	status = request_put(request, "moved", json_integer((json_int_t)from.node->id));
	if (status || to.node == from.node)
		return status;
	status = check_rename(request, from.node, &to);
	if (status)
		return status;

	node_tell_gone(from.node, NULL);
	if (to.node) {
		directory_unlink(to.node);
		node_tell_gone(to.node, from.node);
		node_linger(server, to.node);
	}
	return directory_link(to.parent, from.node, to.name);
}

/* A heartbeat brings the figures for df, so that a mount's root has them without waiting. */
int serve_ping(struct request *request)
{
	const struct server *server = request->session->server;
	struct space space = { pool_size(server->pool), 0, server->nodes_max, 0 };
	uint64_t files = HASH_CNT(by_id, server->nodes) - 1;

	space.free_bytes = pool_free(server->pool);
	space.files = MAX(files, server->pool ? server->nodes_max : 0);
	space.free_files = space.files - files;
	for (const struct backing *backing = server->declared; backing; backing = backing->next) {
		const struct buffer *buffer = backing->buffer;

		space.bytes += buffer->capacity;
		if (buffer->writable)
			space.free_bytes += buffer->capacity - buffer->length;
	}
	return request_put(request, "space", wire_space_encode(&space));
}

int serve_space(struct request *request)
{
	return request_await_space(request) ? PARKED : serve_ping(request);
}
