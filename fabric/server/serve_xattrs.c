/* The handlers for extended attributes. Which names a user may use is left to the client. */
#include "fabric/server/serve_files.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>

int serve_getxattr(struct task *task, const struct getxattr_request *request,
                   struct getxattr_reply *reply)
{
	const struct xattr *found;
	struct node *node;
	int status = task_node(task, &node);

	if (status)
		return status;
	found = xattrs_find(node_xattrs(node), request->name);
	if (found)
		reply->value = found->value;
	return found ? 0 : -ENODATA;
}

int serve_listxattr(struct task *task, const struct listxattr_request *request UNUSED,
                    struct listxattr_reply *reply)
{
	struct node *node;
	int status = task_node(task, &node);

	if (status)
		return status;
	task->outcome->scratch = malloc(node_xattrs(node)->names_size + 1);
	if (!task->outcome->scratch)
		return -ENOMEM;
	xattrs_list(node_xattrs(node), task->outcome->scratch);
	reply->names =
		(struct byte_string){ task->outcome->scratch, node_xattrs(node)->names_size };
	return 0;
}

static int find_changeable(struct task *task, const char *name, struct node **node)
{
	int status = task_node(task, node);

	if (status)
		return status;
	if (node_buffer(*node) && !buffer_traits(node_buffer(*node))->writable)
		return -EACCES;
	/* A write takes this one away, so earlier writes have to be reported first. */
	if (node_buffer(*node) && !strcmp(name, "security.capability") &&
	    file_recall_writers(task, *node))
		return TASK_PARKED;
	return task_await_leases(task, *node);
}

int serve_setxattr(struct task *task, const struct setxattr_request *request,
                   struct setxattr_reply *reply UNUSED)
{
	struct node *node;
	int status = find_changeable(task, request->name, &node);
	bool exists = !status && xattrs_find(node_xattrs(node), request->name);

	if (status)
		return status;
	if (exists ? request->create : request->replace)
		return exists ? -EEXIST : -ENODATA;
	status = node_set_xattr(node, request->name, request->value);
	if (status != -ENOSPC)
		return status;
	return task_refuse(
		task, status,
		"extended attributes may take %d MiB on a peer, and their names %d KiB on a file",
		(int)(XATTR_BYTES_MAX / MIB), (int)(XATTR_LIST_MAX / KIB));
}

int serve_removexattr(struct task *task, const struct removexattr_request *request,
                      struct removexattr_reply *reply UNUSED)
{
	struct node *node;

	return find_changeable(task, request->name, &node)
	               ?: node_remove_xattr(node, request->name);
}
