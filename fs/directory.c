/* Listing directories. An entry's offset is its cookie, after those of "." and "..". */
#include "fs/internal.h"

struct open_directory {
	struct listing *listing; /* the last part that was fetched, or NULL */
	struct open_directory *prev, *next;
};

static bool add_described(struct entries *reply, off_t offset, const char *name,
                          const struct fuse_entry_param *entry)
{
	size_t room = reply->size - reply->used, size;
	char *end = reply->buffer + reply->used;

	if (offset <= reply->after)
		return true;
	size = reply->plus
	               ? fuse_add_direntry_plus(reply->request, end, room, name, entry, offset)
	               : fuse_add_direntry(reply->request, end, room, name, &entry->attr, offset);
	if (size > room)
		return false;
	reply->used += size;
	return true;
}

bool add_entry(struct entries *reply, off_t offset, const char *name, uint64_t number, mode_t type)
{
	return add_described(
		reply, offset, name,
		&(struct fuse_entry_param){ .attr = { .st_ino = number, .st_mode = type } });
}

bool start_entries(struct entries *reply, const struct pending *asked, uint64_t self,
                   uint64_t parent)
{
	reply->request = asked->request;
	reply->plus = asked->plus;
	reply->size = MIN(asked->size, sizeof(reply->buffer));
	reply->used = 0;
	reply->after = asked->offset;
	return add_entry(reply, 1, ".", self, S_IFDIR) &&
	       add_entry(reply, 2, "..", parent, S_IFDIR);
}

static uint64_t parent_number(const struct fs *fs, const struct inode *inode, uint64_t parent)
{
	if (inode->key.node == ROOT_NODE)
		return FUSE_ROOT_ID;
	return parent == ROOT_NODE ? inode_find(fs, key_of_peer(inode->key.peer))->number : parent;
}

/* Attributes come from the lease as it is now, since the listing may be older than a change. */
static bool add_listed(struct entries *reply, const struct pending *asked,
                       const struct directory_entry *listed, uint64_t now)
{
	struct inode *directory = asked->inode, *inode = NULL;
	off_t offset = DOTS + (off_t)listed->cookie;
	struct fuse_entry_param entry;
	struct attributes attributes;
	const struct lease *lease;
	struct lookup name;

	if (offset <= reply->after)
		return true;
	if (asked->plus &&
	    fuse_add_direntry_plus(asked->request, NULL, 0, listed->name, NULL, 0) <=
	            reply->size - reply->used &&
	    !lease_look_up(directory->key.peer->leases, directory->key.node, listed->name, now,
	                   &lease) &&
	    cache_name_lifetime(asked->fs, directory, NULL, now) > 0) {
		attributes = lease->attributes;
		name = renames_name(asked->fs, directory, listed->name);
		inode = renames_get_listed(
			asked->fs,
			key_of_entry(directory, attributes.node, S_ISDIR(attributes.mode)), name);
	}
	if (inode && page_owner_is_needed(inode, now)) {
		inode_forget(asked->fs, inode, 1);
		inode = NULL;
	}
	if (!inode)
		return add_entry(reply, offset, listed->name, listed->node, listed->type);
	entry = make_entry(asked, inode, name, &attributes, now);
	return add_described(reply, offset, listed->name, &entry);
}

static uint64_t cookie_of(off_t offset)
{
	return offset > DOTS ? (uint64_t)offset - DOTS : 0;
}

static void list_fetched(const struct pending *asked)
{
	const struct listing *listing = asked->directory->listing;
	struct entries reply;
	uint64_t now = clock_now();
	bool room = start_entries(&reply, asked, asked->inode->number,
	                          parent_number(asked->fs, asked->inode, listing->parent));

	for (size_t i = 0; room && i < listing->count; i++)
		room = add_listed(&reply, asked, &listing->entries[i], now);
	if (asked->plus)
		kernel_reply_entries(asked, reply.buffer, reply.used, now);
	else
		fuse_reply_buf(asked->request, reply.buffer, reply.used);
}

static void reply_listing(struct pending *pending, const struct result *result)
{
	free(pending->directory->listing);
	pending->directory->listing = result->listing;
	list_fetched(pending);
}

static struct open_directory *directory_of(const struct fuse_file_info *file)
{
	return (struct open_directory *)(uintptr_t)file->fh;
}

static void list(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                 const struct fuse_file_info *file, bool plus)
{
	struct inode *inode = inode_of(request, id);
	struct pending asked = { .fs = fs_of(request),
		                 .request = request,
		                 .unique = fs_of(request)->unique,
		                 .reply = reply_listing,
		                 .inode = inode,
		                 .directory = directory_of(file),
		                 .size = size,
		                 .offset = offset,
		                 .plus = plus };
	const struct listing *fetched = asked.directory->listing;
	struct waiter *waiter;

	if (!inode->key.peer)
		root_list(&asked);
	else if (is_dropped(inode))
		fuse_reply_err(request, ESTALE);
	else if (offset && fetched && listing_covers(fetched, cookie_of(offset)))
		list_fetched(&asked);
	else if ((waiter = pending_start(request, asked)))
		peer_list(inode->key.peer, inode->key.node, cookie_of(offset), plus, waiter);
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
	list(request, id, size, offset, file, false);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *file)
{
	list(request, id, size, offset, file, true);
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
	operations->readdirplus = on_readdirplus;
	operations->releasedir = on_releasedir;
}
