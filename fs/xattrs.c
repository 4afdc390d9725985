/* Extended attributes. The kernel has checked who may use which namespace. */
#include "fs/internal.h"

#include <linux/limits.h>

static int check_name(const struct inode *inode, const char *name)
{
	return inode->key.peer ? -xattr_check_namespace(name) : EOPNOTSUPP;
}

static void reply_bytes(const struct pending *pending, const char *data, size_t size)
{
	if (!pending->size)
		fuse_reply_xattr(pending->request, size);
	else if (size > pending->size)
		fuse_reply_err(pending->request, ERANGE);
	else
		fuse_reply_buf(pending->request, data, size);
}

static void reply_value(struct pending *pending, const struct result *result)
{
	reply_bytes(pending, result->data, result->size);
}

/* The kernel leaves it to us to hide trusted names from ordinary users. */
static void reply_names(struct pending *pending, const struct result *result)
{
	bool trusted = !fuse_req_ctx(pending->request)->uid;
	char names[XATTR_LIST_MAX], *end = names;

	for (const char *at = result->data; at < result->data + result->size; at += strlen(at) + 1)
		if (trusted || strncmp(at, "trusted.", strlen("trusted.")) != 0)
			end = stpcpy(end, at) + 1;
	reply_bytes(pending, names, (size_t)(end - names));
}

/* Another directory may have its name by now, and ESTALE makes the kernel look that up. */
static void reply_stale(struct pending *pending)
{
	fuse_reply_err(pending->request, ESTALE);
}

static struct waiter *wait_on(fuse_req_t request, struct inode *inode, size_t size,
                              typeof(reply_done) *reply)
{
	return pending_start(
		request,
		(struct pending){ .reply = reply,
	                          .reply_removed = reply == reply_done ? NULL : reply_stale,
	                          .inode = inode,
	                          .size = size });
}

static void on_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t size)
{
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (check_name(inode, name))
		fuse_reply_err(request, check_name(inode, name));
	/* The kernel asks for this one before writes, to drop it. The peer does that by itself. */
	else if (!inode->seen.xattrs && !strcmp(name, "security.capability"))
		fuse_reply_err(request, ENODATA);
	else if ((waiter = wait_on(request, inode, size, reply_value)))
		peer_get_xattr(inode->key.peer, inode->key.node, name, waiter);
}

static void on_listxattr(fuse_req_t request, fuse_ino_t id, size_t size)
{
	struct inode *inode = inode_of(request, id);
	const struct peer_status *peer = inode->key.peer ? peer_status(inode->key.peer) : NULL;
	struct waiter *waiter;

	/* Listing the mount's root must not wait for a sick peer. */
	if (!peer || peer->protocol < 2 || (inode->key.node == ROOT_NODE && !peer->root.xattrs))
		reply_bytes(&(struct pending){ .request = request, .size = size }, "", 0);
	else if ((waiter = wait_on(request, inode, size, reply_names)))
		peer_list_xattrs(inode->key.peer, inode->key.node, waiter);
}

static void on_setxattr(fuse_req_t request, fuse_ino_t id, const char *name, const char *value,
                        size_t size, int flags)
{
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (check_name(inode, name)) {
		fuse_reply_err(request, check_name(inode, name));
	} else if ((waiter = wait_on(request, inode, 0, reply_done))) {
		inode->seen.xattrs++;
		peer_set_xattr(inode->key.peer, inode->key.node, name,
		               (struct byte_string){ value, size }, flags, waiter);
	}
}

static void on_removexattr(fuse_req_t request, fuse_ino_t id, const char *name)
{
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (check_name(inode, name))
		fuse_reply_err(request, check_name(inode, name));
	else if ((waiter = wait_on(request, inode, 0, reply_done)))
		peer_remove_xattr(inode->key.peer, inode->key.node, name, waiter);
}

void add_xattr_operations(struct fuse_lowlevel_ops *operations)
{
	operations->getxattr = on_getxattr;
	operations->listxattr = on_listxattr;
	operations->setxattr = on_setxattr;
	operations->removexattr = on_removexattr;
}
