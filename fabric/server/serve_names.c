/* The handlers for names and attributes. */
#include "fabric/base/text.h"
#include "fabric/server/declared.h"
#include "fabric/server/serve_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LIST_ENTRIES_MAX 1024
#define LIST_NAME_BYTES_MAX (24 * KIB) /* JSON may need six times as many */

/* A name in a directory, and the node that has it, if any. */
struct place {
	struct node *parent, *node;
};

static int find_place(const struct task *task, uint64_t parent, const char *name,
                      struct place *place)
{
	int status;

	*place = (struct place){ .parent = tree_find(task->caller->store->tree, parent) };
	if (!place->parent)
		return -ESTALE;
	status = S_ISDIR(node_mode(place->parent)) ? name_check(name) : -ENOTDIR;
	if (!status)
		place->node = node_child(place->parent, name);
	return status;
}

static int find_existing(const struct task *task, const char *name, struct place *place)
{
	return find_place(task, task->request.node, name, place) ?: place->node ? 0 : -ENOENT;
}

/* The last step of a handler whose reply has the node's attributes. */
static int describe(struct task *task, const struct node *node)
{
	task->outcome->reply.attributes = node_attributes(node);
	task->outcome->scope.node = node;
	task->outcome->scope.complete = true;
	return 0;
}

int serve_lookup(struct task *task, const struct lookup_request *request,
                 struct lookup_reply *reply)
{
	struct place place;
	int status = find_existing(task, request->name, &place);

	if (status == -ENOENT)
		task->outcome->scope =
			(struct lease_scope){ .complete = true, .missed_in = place.parent };
	if (status)
		return status;
	reply->bounced = open_files_bounce(task->caller->files, place.node);
	task->outcome->scope.looked_up = true;
	return describe(task, place.node);
}

int serve_stat(struct task *task, const struct stat_request *request UNUSED,
               struct stat_reply *reply UNUSED)
{
	struct node *node;

	return task_node(task, &node) ?: describe(task, node);
}

static uint32_t number_or(struct optional_number number, uint32_t otherwise)
{
	return number.set ? (uint32_t)number.value : otherwise;
}

static void apply_time(const struct optional_time *wanted, struct timespec *time)
{
	if (wanted->now)
		clock_gettime(CLOCK_REALTIME, time);
	else if (wanted->set)
		*time = wanted->value;
}

static void apply_attributes(struct node *node, const struct set_request *request)
{
	struct attributes attributes = node_attributes(node);

	attributes.mode = number_or(request->mode, attributes.mode);
	attributes.uid = number_or(request->uid, attributes.uid);
	attributes.gid = number_or(request->gid, attributes.gid);
	apply_time(&request->atime, &attributes.atime);
	apply_time(&request->mtime, &attributes.mtime);
	if (request->drop_set_id)
		attributes.mode &= ~set_id_bits(attributes.mode);
	node_set_attributes(node, &attributes);
}

int serve_set(struct task *task, const struct set_request *request, struct set_reply *reply UNUSED)
{
	struct node *node;
	int status = task_node(task, &node);

	if (status)
		return status;
	if (request->mode.value > ALLPERMS ||
	    MAX(request->uid.value, request->gid.value) > UINT32_MAX)
		return -EPROTO;
	if (node_buffer(node) && !buffer_traits(node_buffer(node))->writable)
		return -EACCES;
	if (request->length.set)
		status = node_buffer(node) ? file_resize(task, node, request->length.value)
		                           : -EINVAL;
	if (!status)
		status = task_await_leases(task, node);
	if (status)
		return status;
	apply_attributes(node, request);
	return describe(task, node);
}

int serve_list(struct task *task, const struct list_request *request, struct list_reply *reply)
{
	struct entry_list *entries = &reply->entries;
	uint64_t cookie = request->after;
	size_t name_bytes = 0;
	struct node *node, *child;
	int status = task_node(task, &node);

	if (status || !S_ISDIR(node_mode(node)))
		return status ?: -ENOTDIR;
	entries->items = malloc(LIST_ENTRIES_MAX * sizeof(*entries->items));
	if (!entries->items)
		return -ENOMEM;
	while ((child = node_next_child(node, &cookie)) && entries->count < LIST_ENTRIES_MAX &&
	       name_bytes < LIST_NAME_BYTES_MAX) {
		entries->items[entries->count++] =
			(struct directory_entry){ cookie, node_id(child), node_mode(child) & S_IFMT,
			                          node_name(child) };
		name_bytes += strlen(node_name(child));
	}
	reply->more = child;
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

static int make_node(struct task *task, const struct make_request *request, struct place *place)
{
	struct attributes parent = node_attributes(place->parent);
	struct new_entry entry = { request->name, (uint32_t)request->mode,
		                   number_or(request->uid, OWNER_UNSET),
		                   number_or(request->gid, OWNER_UNSET),
		                   .target = request->target };
	int status;

	if (request->open && open_files_count(task->caller->files) >= OPENS_MAX)
		return -ENFILE;
	if (request->open && !S_ISREG(entry.mode))
		return -EINVAL;
	status = node_check_create(place->parent, &entry, &task->outcome->advice)
	                 ?: task_await_leases(task, NULL);
	if (status)
		return status;
	if (parent.mode & S_ISGID) {
		entry.gid = parent.gid;
		entry.mode |= S_ISDIR(entry.mode) ? S_ISGID : 0;
	}
	task->outcome->scope.changed_directory = place->parent;
	place->node = node_create(place->parent, &entry);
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
		                     .truncate = request->truncate,
		                     .again = request->again };
	struct open_reply opened = { 0 };
	struct place place;
	int status = find_place(task, request->node, request->name, &place);

	if (status)
		return status;
	if (request->mode > (S_IFMT | ALLPERMS) ||
	    MAX(request->uid.value, request->gid.value) > UINT32_MAX)
		return -EPROTO;
	if (!place.node)
		status = make_node(task, request, &place);
	else if (!may_open_existing(request, place.node))
		status = -EEXIST;
	if (!status && request->open)
		status = file_open(task, place.node, &open, &opened);
	reply->layout = opened.layout;
	reply->generation = opened.generation;
	return status ?: describe(task, place.node);
}

static int refuse_declared(struct task *task, const struct node *node)
{
	if (!node_is_declared(node))
		return 0;
	return task_refuse(task, -EPERM,
	                   "%s was declared by the peer, and cannot be removed or renamed",
	                   node_name(node));
}

static int check_removable(struct task *task, const struct node *node, bool as_directory)
{
	if (S_ISDIR(node_mode(node)) != as_directory)
		return as_directory ? -ENOTDIR : -EISDIR;
	return as_directory && !node_is_empty(node) ? -ENOTEMPTY : refuse_declared(task, node);
}

int serve_remove(struct task *task, const struct remove_request *request,
                 struct remove_reply *reply UNUSED)
{
	struct place place;
	int status = find_existing(task, request->name, &place);

	if (!status)
		status = check_removable(task, place.node, request->directory)
		                 ?: task_await_leases(task, NULL);
	if (status)
		return status;
	node_remove(place.node);
	task->outcome->scope =
		(struct lease_scope){ .complete = true, .changed_directory = place.parent };
	return 0;
}

static int check_rename(struct task *task, const struct node *node, const struct place *to)
{
	int status = refuse_declared(task, node);

	for (const struct node *above = to->parent; above && !status; above = node_parent(above))
		status = above == node ? -EINVAL : 0;
	if (!status && to->node)
		status = check_removable(task, to->node, S_ISDIR(node_mode(node)));
	return status ?: node_check_move(node, to->parent, &task->outcome->advice);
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
	reply->moved = node_id(from.node);
	if (to.node == from.node)
		return 0;
	status = check_rename(task, from.node, &to) ?: task_await_leases(task, NULL);
	return status ?: node_move(from.node, to.parent, request->to_name);
}

static struct optional_space space_of(const struct store *store)
{
	const struct pool *pool = buffers_pool(store->buffers);
	uint64_t files = MAX(tree_count(store->tree), pool ? tree_limit(store->tree) : 0);
	struct space space = { pool_size(pool), pool_free(pool), files,
		               files - tree_count(store->tree) };

	declared_add_space(store->declared, &space);
	return (struct optional_space){ true, space };
}

/* A heartbeat brings the figures for df, so that a mount's root has them without waiting. */
int serve_ping(struct task *task, const struct ping_request *request UNUSED,
               struct ping_reply *reply)
{
	reply->space = space_of(task->caller->store);
	return 0;
}

int serve_space(struct task *task, const struct space_request *request UNUSED,
                struct space_reply *reply)
{
	if (task_await_space(task))
		return TASK_PARKED;
	reply->space = space_of(task->caller->store);
	return 0;
}
