/* The operations on open files. A status file has no handle. */
#include "fs/internal.h"

#include <fcntl.h>
#include <unistd.h>

/*
 * An append lands where the peer says, so it must not pass through the kernel's cache. Nor need a
 * file that is opened to be written, for which the cache is one more copy. Cached pages would miss
 * its writes, so whoever opens it meanwhile goes without the cache too.
 *
 * A lock cannot drop the cache: that waits for requests which only we can answer, so a daemon that
 * was killed meanwhile would never end. So whoever may write back what they read, as a database
 * does, always goes without it. Only a kernel that could not map such a file has to cache it.
 */
static struct fuse_file_info begin_open_reply(const struct pending *pending, struct inode *inode,
                                              struct handle *handle)
{
	struct fs *fs = pending->fs;
	int access = fs->maps_uncached_files ? pending->flags & O_ACCMODE : O_RDONLY;

	if (!inode->opens++)
		inode->uncached = fs->settings.cache == CACHE_NONE || access != O_RDONLY;
	return (struct fuse_file_info){
		.fh = (uintptr_t)handle,
		.direct_io = inode->uncached || access == O_RDWR || (pending->flags & O_APPEND),
	};
}

static void close_file(struct fs *fs, struct inode *inode, struct handle *handle)
{
	inode->opens--;
	watch_end(fs, handle);
	handle_close(handle);
}

/* The kernel leaves this to us for direct writes and for O_TRUNC. */
static void drop_set_id(fuse_req_t request, struct inode *inode)
{
	if (!set_id_bits(inode->seen.mode) || !fuse_req_ctx(request)->uid)
		return;
	inode->seen.mode &= ~set_id_bits(inode->seen.mode);
	peer_set(inode->key.peer, inode->key.node, &(struct new_attributes){ .drop_set_id = true },
	         NULL);
}

static void reply_open(struct pending *pending, const struct result *result)
{
	struct fuse_file_info file = begin_open_reply(pending, pending->inode, result->handle);

	if (kernel_reply_open(pending, &file))
		close_file(pending->fs, pending->inode, result->handle);
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (inode->key.peer) {
		if (file->flags & O_TRUNC)
			drop_set_id(request, inode);
		waiter = pending_start(request,
		                       (struct pending){ .reply = reply_open,
		                                         .inode = inode,
		                                         .flags = file->flags,
		                                         .unique = fs_of(request)->unique });
		if (waiter)
			peer_open(inode->key.peer, inode->key.node, file->flags, waiter);
	} else if ((file->flags & O_ACCMODE) != O_RDONLY || (file->flags & O_TRUNC)) {
		fuse_reply_err(request, EACCES);
	} else {
		file->direct_io = true;
		fuse_reply_open(request, file);
	}
}

static void reply_create(struct pending *pending, const struct result *result)
{
	struct fuse_entry_param entry;
	struct inode *inode = make_entry(pending, result, &entry);
	struct fuse_file_info file;

	if (!inode) {
		handle_close(result->handle);
		return;
	}
	file = begin_open_reply(pending, inode, result->handle);
	if (kernel_reply_create(pending, &entry, &file)) {
		close_file(pending->fs, inode, result->handle);
		inode_forget(pending->fs, inode, 1);
	}
}

static void on_create(fuse_req_t request, fuse_ino_t id, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
	struct inode *parent = inode_of(request, id);
	struct waiter *waiter;
	struct new_node node;

	if ((file->flags & O_TMPFILE) == O_TMPFILE)
		name = NULL;
	if (!describe_new_node(request, id, name, S_IFREG | (mode & ALLPERMS), &node))
		return;
	waiter = pending_start(request, (struct pending){ .reply = reply_create,
	                                                  .inode = parent,
	                                                  .flags = file->flags | O_CREAT,
	                                                  .unique = fs_of(request)->unique });
	if (waiter)
		peer_create(parent->key.peer, &node, file->flags, waiter);
}

static void reply_data(struct pending *pending, const struct result *result)
{
	fuse_reply_buf(pending->request, result->data, result->size);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
	const struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (inode->text) {
		size_t start = MIN((size_t)offset, inode->text_size);

		fuse_reply_buf(request, inode->text + start, MIN(size, inode->text_size - start));
	} else if ((waiter = pending_start(request, (struct pending){ .reply = reply_data }))) {
		handle_read(handle_of(file), (uint64_t)offset, size, waiter);
	}
}

static void reply_written(struct pending *pending, const struct result *result)
{
	fuse_reply_write(pending->request, result->size);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data UNUSED, size_t size,
                     off_t offset, struct fuse_file_info *file)
{
	struct fs *fs = fs_of(request);
	struct waiter *waiter = pending_start(request, (struct pending){ .reply = reply_written });
	struct slot *slot = fs->slot;
	enum write_mode mode = file->flags & O_APPEND ? WRITE_APPEND : WRITE_AT;

	if (!waiter)
		return;
	/* A mapped page must not bring back a length that another mount has cut. */
	if (file->writepage)
		mode = WRITE_INSIDE;
	drop_set_id(request, inode_of(request, id));
	fs->slot = NULL;
	handle_write(handle_of(file), mode, (uint64_t)offset, slot, size, waiter);
}

/* Returns NULL, having replied with `otherwise`, for a status file. */
static struct waiter *wait_on_file(fuse_req_t request, const struct fuse_file_info *file,
                                   enum wait_mode wait_mode, int otherwise)
{
	if (handle_of(file))
		return pending_start(
			request, (struct pending){ .reply = reply_done, .wait_mode = wait_mode });
	fuse_reply_err(request, otherwise);
	return NULL;
}

static void on_flush(fuse_req_t request, fuse_ino_t id UNUSED, struct fuse_file_info *file)
{
	struct waiter *waiter = wait_on_file(request, file, WAIT_UNLESS_EXITING, 0);

	if (waiter)
		handle_flush(handle_of(file), file->lock_owner, waiter);
}

static void on_fsync(fuse_req_t request, fuse_ino_t id UNUSED, int data_only UNUSED,
                     struct fuse_file_info *file)
{
	struct waiter *waiter = wait_on_file(request, file, WAIT_UNLESS_KILLED, 0);

	if (waiter)
		handle_sync(handle_of(file), waiter);
}

static void on_fallocate(fuse_req_t request, fuse_ino_t id UNUSED, int mode, off_t offset,
                         off_t size, struct fuse_file_info *file)
{
	struct waiter *waiter = wait_on_file(request, file, WAIT_UNLESS_KILLED, EBADF);

	if (waiter)
		handle_allocate(handle_of(file), mode, (uint64_t)offset, (uint64_t)size, waiter);
}

static void reply_offset(struct pending *pending, const struct result *result)
{
	fuse_reply_lseek(pending->request, (off_t)result->offset);
}

/* The kernel asks only for SEEK_DATA and SEEK_HOLE. */
static void on_lseek(fuse_req_t request, fuse_ino_t id, off_t offset, int whence,
                     struct fuse_file_info *file)
{
	const struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (offset < 0 || (inode->text && (size_t)offset >= inode->text_size))
		fuse_reply_err(request, ENXIO);
	else if (inode->text)
		fuse_reply_lseek(request, whence == SEEK_HOLE ? (off_t)inode->text_size : offset);
	else if ((waiter = pending_start(request, (struct pending){ .reply = reply_offset })))
		handle_seek(handle_of(file), (uint64_t)offset, whence == SEEK_HOLE, waiter);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
	if (handle_of(file))
		close_file(fs_of(request), inode_of(request, id), handle_of(file));
	fuse_reply_err(request, 0);
}

void add_file_operations(struct fuse_lowlevel_ops *operations)
{
	operations->open = on_open;
	operations->create = on_create;
	operations->read = on_read;
	operations->write = on_write;
	operations->flush = on_flush;
	operations->fsync = on_fsync;
	operations->fallocate = on_fallocate;
	operations->lseek = on_lseek;
	operations->release = on_release;
}
