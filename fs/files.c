/* The operations on open files. A status file has no handle. */
#include "fs/internal.h"

#include <fcntl.h>
#include <unistd.h>

/* Takes the handle. Returns NULL, having replied, without memory. */
static struct descriptor *open_file(const struct pending *pending, struct inode *inode,
                                    struct handle *handle)
{
	struct descriptor *file = inode ? calloc(1, sizeof(*file)) : NULL;

	if (!file) {
		handle_close(handle);
		fuse_reply_err(pending->request, ENOMEM);
		return NULL;
	}
	file->handle = handle;
	file->mode = pages_open(pending->fs, inode, handle, pending->flags);
	file->writable = (pending->flags & O_ACCMODE) != O_RDONLY;
	inode->opens++;
	loans_note_open(inode, file);
	DL_APPEND(pending->fs->files, file);
	return file;
}

static void close_file(struct fs *fs, struct inode *inode, struct descriptor *file)
{
	inode->opens--;
	loans_note_close(inode, file);
	pages_close(inode, file->mode);
	read_ahead_close(&file->reader);
	watch_end(fs, file->handle);
	handle_close(file->handle);
	DL_DELETE(fs->files, file);
	free(file);
}

void files_free(struct fs *fs)
{
	struct descriptor *file, *next;

	DL_FOREACH_SAFE(fs->files, file, next)
		free(file);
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
	struct descriptor *file;

	if (!appenders_admit(pending->request, pending->inode, pending->flags)) {
		handle_close(result->handle);
		fuse_reply_err(pending->request, ESTALE);
		return;
	}
	file = open_file(pending, pending->inode, result->handle);
	if (file && kernel_reply_open(pending, file))
		close_file(pending->fs, pending->inode, file);
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file)
{
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (inode->key.peer) {
		if (file->flags & O_TRUNC)
			drop_set_id(request, inode);
		waiter = pending_start(request, (struct pending){ .reply = reply_open,
		                                                  .inode = inode,
		                                                  .flags = file->flags });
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
	struct inode_key key = key_of_entry(pending->inode, result->attributes.node, false);
	struct inode *inode =
		appenders_choose(pending->fs, inode_get(pending->fs, key), pending->flags);
	struct descriptor *file = open_file(pending, inode, result->handle);
	uint64_t now = clock_now();
	struct fuse_entry_param entry;

	if (file) {
		entry = make_entry(pending, inode, pending->lookup, &result->attributes, now);
		if (!kernel_reply_create(pending, &entry, file, now))
			return;
		close_file(pending->fs, inode, file);
	}
	inode_forget(pending->fs, inode, 1);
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
	waiter = pending_start(
		request,
		(struct pending){ .reply = reply_create,
	                          .inode = parent,
	                          .flags = file->flags | O_CREAT,
	                          .changes = true,
	                          .lookup = renames_name(fs_of(request), parent, name ?: "") });
	if (waiter)
		peer_create(parent->key.peer, &node, file->flags, waiter);
}

static void read_page_now(struct pending *pending, const struct result *result UNUSED)
{
	struct pending *again = pending_restart(pending);

	pending->inode->loans.in_doubt = false;
	if (!again)
		return;
	again->reply = reply_data;
	if (pending->busy)
		page_owner_begin_read(again, pending->inode);
	handle_read(again->handle, (uint64_t)again->offset, again->size, &again->waiter);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
	struct inode *inode = inode_of(request, id);
	struct descriptor *file = descriptor_of(info);
	struct pending wanted = { .reply = reply_data };
	struct fs *fs = fs_of(request);
	struct waiter *waiter;

	if (!file) {
		size_t start = MIN((size_t)offset, inode->text_size);

		fuse_reply_buf(request, inode->text + start, MIN(size, inode->text_size - start));
		return;
	}
	/* The kernel names an owner only when it reads for a caller, past the cache. */
	if (!info->lock_owner)
		loans_note_paging(inode);
	pages_note_read(inode, file->mode, info->flags & O_DIRECT ? 0 : size);
	if (!info->lock_owner && inode->loans.in_doubt)
		wanted = (struct pending){ .reply = read_page_now,
			                   .inode = inode,
			                   .handle = file->handle,
			                   .size = size,
			                   .offset = offset };
	waiter = pending_start(request, wanted);
	if (!waiter)
		return;
	if (wanted.reply == reply_data)
		waiter->shortcut = delivery_shortcut(fs);
	if (fs->settings.cache == CACHE_AUTO && file->mode.cached)
		page_owner_begin_read(pending_of(waiter), inode);
	if (wanted.reply == read_page_now)
		peer_barrier(inode->key.peer, waiter);
	else if (fs->settings.cache != CACHE_AUTO || file->mode.cached || (info->flags & O_DIRECT))
		handle_read(file->handle, (uint64_t)offset, size, waiter);
	else
		read_ahead_read(fs, &file->reader, file->handle, (uint64_t)offset, size, waiter);
}

static void reply_written(struct pending *pending, const struct result *result)
{
	fuse_reply_write(pending->request, result->size);
}

/* Some kernels go on showing the mtime from before a mapped page was written back. */
static void reply_written_back(struct pending *pending, const struct result *result)
{
	cache_expire_attributes(pending->fs, pending->inode);
	reply_written(pending, result);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data UNUSED, size_t size,
                     off_t offset, struct fuse_file_info *file)
{
	struct fs *fs = fs_of(request);
	struct waiter *waiter = pending_start(
		request,
		(struct pending){ .reply = file->writepage ? reply_written_back : reply_written,
	                          .inode = inode_of(request, id) });
	struct slot *slot = fs->slot;
	enum write_mode mode = file->flags & O_APPEND ? WRITE_APPEND : WRITE_AT;

	if (!waiter)
		return;
	/* A mapped page must not bring back a length that another mount has cut. */
	if (file->writepage)
		mode = WRITE_INSIDE;
	else
		waiter->shortcut = delivery_shortcut(fs);
	drop_set_id(request, inode_of(request, id));
	fs->slot = NULL;
	handle_write(handle_of(file), mode, (uint64_t)offset, slot, size, waiter);
}

/* Returns NULL, having replied, for a status file. */
static struct waiter *wait_on_file(fuse_req_t request, const struct fuse_file_info *file,
                                   enum wait_mode wait_mode)
{
	if (handle_of(file))
		return pending_start(
			request, (struct pending){ .reply = reply_done, .wait_mode = wait_mode });
	fuse_reply_err(request, 0);
	return NULL;
}

static void on_flush(fuse_req_t request, fuse_ino_t id UNUSED, struct fuse_file_info *file)
{
	struct waiter *waiter = wait_on_file(request, file, WAIT_UNLESS_EXITING);

	if (waiter)
		handle_flush(handle_of(file), file->lock_owner, waiter);
}

static void on_fsync(fuse_req_t request, fuse_ino_t id UNUSED, int data_only UNUSED,
                     struct fuse_file_info *file)
{
	struct waiter *waiter = wait_on_file(request, file, WAIT_UNLESS_KILLED);

	if (waiter)
		handle_sync(handle_of(file), waiter);
}

static void on_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t size,
                         struct fuse_file_info *file)
{
	struct waiter *waiter = pending_start(
		request, (struct pending){ .reply = reply_done, .inode = inode_of(request, id) });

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
		close_file(fs_of(request), inode_of(request, id), descriptor_of(file));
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
