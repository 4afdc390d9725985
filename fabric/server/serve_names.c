/* The handlers for names. */
#include "fabric/base/text.h"
#include "fabric/server/custody.h"
#include "fabric/server/names.h"
#include "fabric/server/serve_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LIST_ENTRIES_MAX 1024
#define LIST_NAME_BYTES_MAX (24 * KIB) /* JSON may need six times as many */
#define LEASED_LIST_DIVISOR 4          /* of both, to leave room for the leases */

/* A name in a directory, and the node that has it, if any. */
struct place {
	struct node *parent, *node;
	struct entry *entry;
};

static int find_place(const struct task *task, uint64_t parent, const char *name,
                      struct place *place)
{
	int status;

	*place = (struct place){ .parent = task_find(task, parent) };
	if (!place->parent)
		return -ESTALE;
	if (!node_directory(place->parent))
		return -ENOTDIR;
	status = name ? name_check(name) : 0;
	if (name && !status)
		place->entry = directory_find(node_directory(place->parent), name);
	place->node = place->entry ? place->entry->node : NULL;
	return status;
}

static int find_existing(const struct task *task, const char *name, struct place *place)
{
	return find_place(task, task->request.node, name, place) ?: place->node ? 0 : -ENOENT;
}

int serve_lookup(struct task *task, const struct lookup_request *request,
                 struct lookup_reply *reply)
{
	struct place place;
	int status = find_existing(task, request->name, &place);

	if (!status || status == -ENOENT)
		task_offer_lease(task, place.parent);
	if (status)
		return status;
	reply->bounced = open_files_bounce(task->caller->files, place.node);
	return task_describe(task, place.node);
}

int serve_list(struct task *task, const struct list_request *request, struct list_reply *reply)
{
	struct entry_list *entries = &reply->entries;
	uint64_t cookie = request->after;
	size_t name_bytes = 0, divisor = request->leases ? LEASED_LIST_DIVISOR : 1;
	const struct entry *entry;
	struct node *node;
	int status = task_node(task, &node);

	if (status || !S_ISDIR(node_mode(node)))
		return status ?: -ENOTDIR;
	entries->items = malloc(LIST_ENTRIES_MAX * sizeof(*entries->items));
	if (!entries->items)
		return -ENOMEM;
	while ((entry = directory_next(node_directory(node), cookie)) &&
	       entries->count < LIST_ENTRIES_MAX / divisor &&
	       name_bytes < LIST_NAME_BYTES_MAX / divisor) {
		cookie = entry->cookie;
		entries->items[entries->count++] =
			(struct directory_entry){ cookie, node_id(entry->node),
			                          node_mode(entry->node) & S_IFMT, entry->name };
		name_bytes += strlen(entry->name);
	}
	task_offer_lease(task, node);
	reply->more = entry;
	reply->parent = node_id(node_parent(node) ?: node);
	return 0;
}

int serve_readlink(struct task *task, const struct readlink_request *request UNUSED,
                   struct readlink_reply *reply)
{
	struct node *node;
	int status = task_node(task, &node);

	if (status)
		return status;
	reply->target = node_target(node);
	return reply->target ? 0 : -EINVAL;
}

/* Recalls from all of the nodes at once, so that the waits overlap. Some may be NULL. */
#define await_leases(task, ...) await_all(task, (struct node *[OUTCOME_NODES_MAX]){ __VA_ARGS__ })

static int await_all(struct task *task, struct node *const *nodes)
{
	int status = 0;

	for (size_t i = 0; i < OUTCOME_NODES_MAX; i++)
		if (nodes[i] && task_await_leases(task, nodes[i]))
			status = TASK_PARKED;
	return status;
}

static int check_parent(struct task *task, const struct node *parent)
{
	if (!node_names(parent)->declared)
		return 0;
	return task_refuse(task, -EPERM, "%s was declared by the peer, and takes no other names",
	                   node_name(parent));
}

static int make_node(struct task *task, const struct make_request *request, struct place *place)
{
	struct attributes parent = node_attributes(place->parent);
	struct new_entry entry = { request->name,
		                   (uint32_t)request->mode,
		                   number_or(request->uid, OWNER_UNSET),
		                   number_or(request->gid, OWNER_UNSET),
		                   .target = request->target,
		                   .device = (uint32_t)request->device };
	int status;

	if (request->open && open_files_count(task->caller->files) >= OPENS_MAX)
		return -ENFILE;
	if (request->open ? !S_ISREG(entry.mode) : request->unnamed)
		return -EINVAL;
	status = check_parent(task, place->parent)
	                 ?: node_check_create(place->parent, &entry, &task->outcome->advice)
	                 ?: await_leases(task, request->unnamed ? NULL : place->parent);
	if (status)
		return status;
	if (parent.mode & S_ISGID) {
		entry.gid = parent.gid;
		entry.mode |= S_ISDIR(entry.mode) ? S_ISGID : 0;
	}
	place->node = request->unnamed ? node_new(node_tree(place->parent), &entry)
	                               : node_create(place->parent, &entry);
	return place->node ? 0 : -ENOMEM;
}

/* The mount has checked no permission on a file that it took to be missing. */
static bool may_open_existing(const struct make_request *request, const struct node *node)
{
	uint32_t uid = number_or(request->uid, OWNER_UNSET);

	return request->open && !request->exclusive && node_buffer(node) &&
	       (!uid || uid == node_attributes(node).uid);
}

int serve_make(struct task *task, const struct make_request *request, struct make_reply *reply)
{
	struct open_request open = { .write = request->write,
		                     .truncate = request->truncate && !request->unnamed,
		                     .again = request->again };
	struct open_reply opened = { 0 };
	struct place place;
	int status =
		find_place(task, request->node, request->unnamed ? NULL : request->name, &place);

	if (status)
		return status;
	if (request->mode > (S_IFMT | ALLPERMS) ||
	    MAX(MAX(request->uid.value, request->gid.value), request->device) > UINT32_MAX)
		return -EPROTO;
	if (!place.node)
		status = make_node(task, request, &place);
	else if (!may_open_existing(request, place.node))
		status = -EEXIST;
	if (!status && request->open)
		status = file_open(task, place.node, &open, &opened);
	reply->layout = opened.layout;
	reply->generation = opened.generation;
	if (!status)
		task_describe(task, place.node);
	/* Only its opens keep a file that has no name. */
	if (request->unnamed && place.node) {
		node_names(place.node)->linkable = true;
		node_put(place.node);
	}
	return status;
}

static int refuse_kept(struct task *task, const struct node *node)
{
	if (!node_is_declared(node) && !node_names(node)->declared)
		return custody_check_change(task, node);
	return task_refuse(task, -EPERM,
	                   "%s was declared by the peer, and cannot be removed, renamed or linked",
	                   node_name(node));
}

int serve_link(struct task *task, const struct link_request *request, struct link_reply *reply)
{
	struct tree *tree = task->caller->store->tree;
	/* This comes first, because it may free a removed node. */
	int status = tree_check_room(tree, NULL, &task->outcome->advice);
	struct node *node;
	struct place to;

	if (!status)
		status = task_node(task, &node)
		                 ?: find_place(task, request->to_node, request->to_name, &to);
	if (status || to.node)
		return status ?: -EEXIST;
	if (node_directory(node))
		return -EPERM;
	if (!node_names(node)->count && !node_names(node)->linkable)
		return -ENOENT;
	status = refuse_kept(task, node) ?: check_parent(task, to.parent) ?: await_leases(task, node, to.parent);
	if (!status)
		status = node_link(node, to.parent, request->to_name);
	reply->attributes = node_attributes(node);
	return status;
}

static int check_removable(struct task *task, const struct node *node, bool as_directory)
{
	if (S_ISDIR(node_mode(node)) != as_directory)
		return as_directory ? -ENOTDIR : -EISDIR;
	return as_directory && directory_count(node_directory(node)) ? -ENOTEMPTY
	                                                             : refuse_kept(task, node);
}

int serve_remove(struct task *task, const struct remove_request *request,
                 struct remove_reply *reply UNUSED)
{
	struct place place;
	int status = find_existing(task, request->name, &place);

	if (!status)
		status = check_removable(task, place.node, request->directory)
		                 ?: await_leases(task, place.parent, place.node);
	if (!status)
		entry_remove(place.entry);
	return status;
}

static int check_move(struct task *task, const struct node *node, const struct node *parent)
{
	return refuse_kept(task, node) ?: check_parent(task, parent) ?: node_check_move(node, parent, &task->outcome->advice);
}

static int check_rename(struct task *task, const struct place *from, const struct place *to)
{
	int status = check_move(task, from->node, to->parent);

	if (status || !to->node)
		return status;
	return task->request.rename.exchange
	               ? check_move(task, to->node, from->parent)
	               : check_removable(task, to->node, node_directory(from->node));
}

int serve_rename(struct task *task, const struct rename_request *request,
                 struct rename_reply *reply)
{
	struct place from, to;
	int status = find_existing(task, request->name, &from);

	if (!status)
		status = find_place(task, request->to_node, request->to_name, &to);
	if (status)
		return status;
	if (to.node && request->exclusive)
		return -EEXIST;
	if (!to.node && request->exchange)
		return -ENOENT;
	reply->moved = node_id(from.node);
	reply->exchanged = request->exchange ? node_id(to.node) : 0;
	if (to.node == from.node)
		return 0;
	status = check_rename(task, &from, &to)
	                 ?: await_leases(task, from.parent, from.node, to.parent, to.node);
	if (status || !request->exchange)
		return status ?: entry_move(from.entry, to.parent, request->to_name);
	entries_exchange(from.entry, to.entry);
	return 0;
}
