/* Listing directories. An entry's offset is its cookie, after those of "." and "..". */
#include "fs/internal.h"

struct open_directory {
	struct listing *listing; /* the last part that was fetched, or NULL */
	struct open_directory *prev, *next;
};

bool add_entry(struct entries *reply, off_t offset, const char *name, uint64_t number, mode_t type)
{
	struct stat stat = { .st_ino = number, .st_mode = type };
	size_t room = reply->size - reply->used, size;

	if (offset <= reply->after)
		return true;
	size = fuse_add_direntry(reply->request, reply->buffer + reply->used, room, name, &stat,
	                         offset);
	if (size > room)
		return false;
	reply->used += size;
	return true;
}

bool start_entries(struct entries *reply, fuse_req_t request, size_t size, off_t after,
                   uint64_t self, uint64_t parent)
{
	reply->request = request;
	reply->size = MIN(size, sizeof(reply->buffer));
	reply->used = 0;
	reply->after = after;
	return add_entry(reply, 1, ".", self, S_IFDIR) &&
	       add_entry(reply, 2, "..", parent, S_IFDIR);
}

static uint64_t parent_number(const struct fs *fs, const struct inode *inode, uint64_t parent)
{
	if (inode->key.node == ROOT_NODE)
		return FUSE_ROOT_ID;
	return parent == ROOT_NODE ? inode_find(fs, key_of_peer(inode->key.peer))->number : parent;
}

static void list_fetched(fuse_req_t request, const struct inode *inode,
                         const struct listing *listing, size_t size, off_t after)
{
	struct entries reply;
	bool room = start_entries(&reply, request, size, after, inode->number,
	                          parent_number(fs_of(request), inode, listing->parent));

	for (size_t i = 0; room && i < listing->count; i++) {
		const struct directory_entry *entry = &listing->entries[i];

		room = add_entry(&reply, DOTS + (off_t)entry->cookie, entry->name, entry->node,
		                 entry->type);
	}
	fuse_reply_buf(request, reply.buffer, reply.used);
}

static void reply_listing(struct pending *pending, const struct result *result)
{
	free(pending->directory->listing);
	pending->directory->listing = result->listing;
	list_fetched(pending->request, pending->inode, result->listing, pending->size,
	             pending->offset);
}

static bool covers(const struct listing *listing, uint64_t cookie)
{
	return listing && cookie >= listing->after &&
	       (!listing->more || cookie < listing->entries[listing->count - 1].cookie);
}

static struct open_directory *directory_of(const struct fuse_file_info *file)
{
	return (struct open_directory *)(uintptr_t)file->fh;
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
	struct open_directory *directory = directory_of(file);
	uint64_t cookie = offset > DOTS ? (uint64_t)offset - DOTS : 0;
	struct inode *inode = inode_of(request, id);
	struct waiter *waiter;

	if (!inode->key.peer) {
		root_list(request, size, offset);
	} else if (is_dropped(inode)) {
		fuse_reply_err(request, ESTALE);
	} else if (offset && covers(directory->listing, cookie)) {
		list_fetched(request, inode, directory->listing, size, offset);
	} else {
		waiter = pending_start(request, (struct pending){ .reply = reply_listing,
		                                                  .inode = inode,
		                                                  .directory = directory,
		                                                  .size = size,
		                                                  .offset = offset });
		if (waiter)
			peer_list(inode->key.peer, inode->key.node, cookie, waiter);
	}
}

static void directory_close(struct fs *fs, struct open_directory *directory)
{
	DL_DELETE(fs->directories, directory);
	free(directory->listing);
	free(directory);
}

static void on_opendir(fuse_req_t request, fuse_ino_t id UNUSED, struct fuse_file_info *file)
{
	struct open_directory *directory = calloc(1, sizeof(*directory));
	struct fs *fs = fs_of(request);

	if (!directory) {
		fuse_reply_err(request, ENOMEM);
		return;
	}
	DL_APPEND(fs->directories, directory);
	file->fh = (uintptr_t)directory;
	if (fuse_reply_open(request, file))
		directory_close(fs, directory);
}

static void on_releasedir(fuse_req_t request, fuse_ino_t id UNUSED, struct fuse_file_info *file)
{
	directory_close(fs_of(request), directory_of(file));
	fuse_reply_err(request, 0);
}

void directories_free(struct fs *fs)
{
	while (fs->directories)
		directory_close(fs, fs->directories);
}

void add_directory_operations(struct fuse_lowlevel_ops *operations)
{
	operations->opendir = on_opendir;
	operations->readdir = on_readdir;
	operations->releasedir = on_releasedir;
}
