/* The operations on names and attributes. */
#include "fs/internal.h"

#define BLOCK_SIZE 4096

static struct inode_key key_of_result(const struct pending *pending, const struct result *result)
{
	return key_of_entry(pending->inode, result->attributes.node,
	                    S_ISDIR(result->attributes.mode));
}

/*
 * Returns for how long the kernel may keep them. It takes the answer to a change in even after an
 * invalidation that has overtaken it, so that answer is never kept.
 */
static double show(const struct pending *pending, struct inode *inode, struct stat *stat,
                   uint64_t now)
{
	return pages_show(pending->request, inode, pending->use, &stat->st_mtim, now) &&
	                       !pending->changes
	               ? cache_attribute_lifetime(pending->fs, inode, now)
	               : 0;
}

struct fuse_entry_param make_entry(const struct pending *pending, struct inode *inode,
                                   struct lookup name, const struct attributes *attributes,
                                   uint64_t now)
{
	struct fuse_entry_param entry = { (uintptr_t)inode,
		                          .attr = inode_stat(pending->fs, inode, attributes) };

	entry.attr_timeout = show(pending, inode, &entry.attr, now);
	entry.entry_timeout = cache_name_lifetime(pending->fs, pending->inode, inode, now);
	/* Of a name that is not kept, renames.c has to see whether a stat follows. */
	if (entry.entry_timeout > 0)
		renames_note_kept(pending->request, inode, name);
	else if (!S_ISDIR(attributes->mode))
		entry.attr_timeout = 0;
	return entry;
}

static void reply_inode(struct pending *pending, const struct result *result, struct inode *inode)
{
	uint64_t now = clock_now();
	struct fuse_entry_param entry;

	if (!inode) {
		fuse_reply_err(pending->request, ENOMEM);
		return;
	}
	entry = make_entry(pending, inode, pending->lookup, &result->attributes, now);
	if (kernel_reply_entry(pending, &entry, now))
		inode_forget(pending->fs, inode, 1);
}

static void reply_entry(struct pending *pending, const struct result *result)
{
	reply_inode(pending, result, inode_get(pending->fs, key_of_result(pending, result)));
}

static void reply_found(struct pending *pending, const struct result *result)
{
	struct inode_key key = key_of_result(pending, result);
	struct inode *known = inode_find(pending->fs, key);

	if (!known || !page_owner_defers(pending, known))
		reply_inode(pending, result,
		            renames_get_inode(pending, &key, result->attributes.ctime));
}

static void reply_missing(struct pending *pending)
{
	uint64_t now = clock_now();
	struct fuse_entry_param entry = { .entry_timeout = cache_name_lifetime(
						  pending->fs, pending->inode, NULL, now) };

	if (entry.entry_timeout > 0)
		kernel_reply_entry(pending, &entry, now);
	else
		fuse_reply_err(pending->request, ENOENT);
}

static void reply_stat(const struct pending *pending, struct stat stat)
{
	uint64_t now = clock_now();
	double lifetime = show(pending, pending->inode, &stat, now);

	if (!cache_hold_reply(pending->request, pending->inode, &stat, now))
		kernel_reply_attributes(pending, &stat, lifetime, now);
}

static void reply_attributes(struct pending *pending, const struct result *result)
{
	if (pending->changes || !page_owner_defers(pending, pending->inode))
		reply_stat(pending, inode_stat(pending->fs, pending->inode, &result->attributes));
}

/* The peer keeps nothing of what was removed, but a program may be in it, or have it by O_PATH. */
static void reply_last_attributes(struct pending *pending)
{
	struct result result = { .attributes = pending->inode->seen };

	result.attributes.links = 0;
	reply_attributes(pending, &result);
}

static struct waiter *wait_on(fuse_req_t request, struct inode *inode, typeof(reply_done) *reply)
{
	return pending_start(request, (struct pending){ .reply = reply, .inode = inode });
}

/* For a request that makes or removes a name. */
static struct waiter *wait_on_name(fuse_req_t request, struct inode *parent, const char *name,
                                   typeof(reply_done) *reply)
{
	return pending_start(
		request, (struct pending){ .reply = reply,
	                                   .inode = parent,
	                                   .changes = true,
	                                   .lookup = renames_name(fs_of(request), parent, name) });
}

static void on_lookup(fuse_req_t request, fuse_ino_t id, const char *name)
{
	struct inode *parent = inode_of(request, id);
	struct pending wanted = { .reply = reply_found,
		                  .reply_missing = reply_missing,
		                  .inode = parent,
		                  .lookup = renames_observe(request, parent, name) };
	struct waiter *waiter;

	if (root_has(fs_of(request), parent, name))
		root_look_up(request, name);
	else if ((waiter = pending_start(request, wanted)))
		peer_lookup(parent->key.peer, parent->key.node, name, waiter);
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
	inode_forget(fs_of(request), inode_of(request, id), lookups);
	fuse_reply_none(request);
}

/* It has a file only before a read, a write or a seek to the end. */
static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
	struct fs *fs = fs_of(request);
	struct inode *inode = inode_of(request, id);
	bool cached =
		file && S_ISREG(inode->seen.mode) && file->fh && descriptor_of(file)->mode.cached;
	struct pending wanted = { .fs = fs,
		                  .request = request,
		                  .unique = fs->unique,
		                  .reply = reply_attributes,
		                  .reply_removed = reply_last_attributes,
		                  .inode = inode,
		                  .use = cached ? FOR_CACHED_READ : FOR_STAT };
	struct waiter *waiter;

	renames_observe(request, inode, NULL);
	if (cached && fs->settings.cache == CACHE_AUTO) {
		pages_note_reader(request, inode);
		handle_catch_up(handle_of(file));
	}
	if (is_dropped(inode)) {
		fuse_reply_err(request, ESTALE);
	} else if (!inode->key.peer) {
		struct stat stat = inode_local_stat(fs, inode);

		fuse_reply_attr(request, &stat, FOR_EVER);
	} else if (inode->key.node == ROOT_NODE) {
		reply_stat(&wanted, inode_local_stat(fs, inode));
	} else if ((waiter = pending_start(request, wanted))) {
		peer_stat(inode->key.peer, inode->key.node, waiter);
	}
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *stat, int which,
                       struct fuse_file_info *file)
{
	static const struct timespec now = { .tv_nsec = UTIME_NOW };
	const struct timespec *atime = which & FUSE_SET_ATTR_ATIME_NOW ? &now : &stat->st_atim;
	const struct timespec *mtime = which & FUSE_SET_ATTR_MTIME_NOW ? &now : &stat->st_mtim;
	uint32_t permissions = stat->st_mode & ALLPERMS;
	uint64_t length = (uint64_t)stat->st_size;
	struct new_attributes wanted = {
		.length = which & FUSE_SET_ATTR_SIZE ? &length : NULL,
		.permissions = which & FUSE_SET_ATTR_MODE ? &permissions : NULL,
		.uid = which & FUSE_SET_ATTR_UID ? &stat->st_uid : NULL,
		.gid = which & FUSE_SET_ATTR_GID ? &stat->st_gid : NULL,
		.atime = which & FUSE_SET_ATTR_ATIME ? atime : NULL,
		.mtime = which & FUSE_SET_ATTR_MTIME ? mtime : NULL,
	};
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	renames_observe(request, inode, NULL);
	if (file && wanted.length)
		wanted.through = handle_of(file);
	if (!inode->key.peer)
		fuse_reply_err(request, EPERM);
	else if ((waiter = pending_start(request, (struct pending){ .reply = reply_attributes,
	                                                            .inode = inode,
	                                                            .changes = true,
	                                                            .use = FOR_SETATTR })))
		peer_set(inode->key.peer, inode->key.node, &wanted, waiter);
}

static void reply_target(struct pending *pending, const struct result *result)
{
	fuse_reply_readlink(pending->request, result->data);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id)
{
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter = wait_on(request, inode, reply_target);

	if (waiter)
		peer_readlink(inode->key.peer, inode->key.node, waiter);
}

bool describe_new_node(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                       struct new_node *node)
{
	const struct fuse_ctx *caller = fuse_req_ctx(request);

	if (!inode_of(request, parent)->key.peer) {
		log_print(&fs_of(request)->loop->log, LOG_NOTICE,
		          "cannot create %s at the top of the mount: use a peer's directory",
		          name ?: "a file");
		fuse_reply_err(request, EPERM);
		return false;
	}
	*node = (struct new_node){
		inode_of(request, parent)->key.node, name, mode, caller->uid, caller->gid, NULL, 0
	};
	return true;
}

static void make(fuse_req_t request, fuse_ino_t id, const char *name, mode_t mode,
                 const char *target, dev_t device)
{
	struct inode *parent = inode_of(request, id);
	struct waiter *waiter;
	struct new_node node;

	if (!describe_new_node(request, id, name, mode, &node))
		return;
	node.target = target;
	node.device = (uint32_t)device;
	waiter = wait_on_name(request, parent, name, reply_entry);
	if (waiter)
		peer_make(parent->key.peer, &node, waiter);
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
	make(request, parent, name, mode, NULL, device);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	make(request, parent, name, S_IFDIR | (mode & ALLPERMS), NULL, 0);
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
	make(request, parent, name, S_IFLNK | ACCESSPERMS, target, 0);
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
	struct inode *inode = inode_of(request, id), *to = inode_of(request, parent);
	struct waiter *waiter;

	if (!inode->key.peer || !to->key.peer)
		fuse_reply_err(request, EPERM);
	else if (inode->key.peer != to->key.peer)
		fuse_reply_err(request, EXDEV);
	else if ((waiter = wait_on_name(request, to, name, reply_entry)))
		peer_link(to->key.peer, inode->key.node, to->key.node, name, waiter);
}

static void reply_name_gone(struct pending *pending, const struct result *result)
{
	if (pending->to)
		cache_move_name(pending->inode, pending->to);
	renames_apply(pending, result);
	reply_done(pending, result);
}

static void remove_name(fuse_req_t request, fuse_ino_t id, const char *name, bool directory)
{
	struct inode *parent = inode_of(request, id);
	struct waiter *waiter;

	if (root_has(fs_of(request), parent, name))
		fuse_reply_err(request, EPERM);
	else if ((waiter = wait_on_name(request, parent, name, reply_name_gone)))
		peer_remove(parent->key.peer, parent->key.node, name, directory, waiter);
}

static void on_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	remove_name(request, parent, name, false);
}

static void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	remove_name(request, parent, name, true);
}

static void on_rename(fuse_req_t request, fuse_ino_t id, const char *name, fuse_ino_t new_id,
                      const char *new_name, unsigned flags)
{
	struct inode *from = inode_of(request, id), *to = inode_of(request, new_id);
	struct pending wanted = { .reply = reply_name_gone,
		                  .inode = from,
		                  .to = to,
		                  .lookup = renames_name(fs_of(request), from, name),
		                  .to_lookup = renames_name(fs_of(request), to, new_name) };
	struct waiter *waiter;

	if (root_has(fs_of(request), from, name) || root_has(fs_of(request), to, new_name))
		fuse_reply_err(request, EPERM);
	else if (from->key.peer != to->key.peer)
		fuse_reply_err(request, EXDEV);
	else if ((waiter = pending_start(request, wanted)))
		peer_rename(from->key.peer, from->key.node, name, to->key.node, new_name, flags,
		            waiter);
}

void add_space(struct statvfs *total, const struct space *space)
{
	total->f_bsize = total->f_frsize = BLOCK_SIZE;
	total->f_namemax = NAME_MAX;
	total->f_blocks += howmany(space->bytes, BLOCK_SIZE);
	total->f_bavail = total->f_bfree += space->free_bytes / BLOCK_SIZE;
	total->f_files += space->files;
	total->f_favail = total->f_ffree += space->free_files;
}

static void reply_space(struct pending *pending, const struct result *result)
{
	struct statvfs total = { 0 };

	add_space(&total, &result->space);
	fuse_reply_statfs(pending->request, &total);
}

static void on_statfs(fuse_req_t request, fuse_ino_t id)
{
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (!inode->key.peer)
		root_statfs(request);
	else if ((waiter = wait_on(request, inode, reply_space)))
		peer_space(inode->key.peer, waiter);
}

void add_name_operations(struct fuse_lowlevel_ops *operations)
{
	operations->lookup = on_lookup;
	operations->forget = on_forget;
	operations->getattr = on_getattr;
	operations->setattr = on_setattr;
	operations->readlink = on_readlink;
	operations->mknod = on_mknod;
	operations->mkdir = on_mkdir;
	operations->symlink = on_symlink;
	operations->link = on_link;
	operations->unlink = on_unlink;
	operations->rmdir = on_rmdir;
	operations->rename = on_rename;
	operations->statfs = on_statfs;
}
