/*
 * The top of the mount: the status files, and a name for each peer. It never waits for one.
 *
 * The kernel keeps a peer's name, and taking it back would need the root's lock, which a caller
 * may hold while it waits for us. There is no need: a dropped peer's inode gives ESTALE, on which
 * the kernel looks the name up again within the same system call.
 */
#include "fs/internal.h"

#include "fs/description.h"

static const struct status_file {
	const char *name;
	int (*write)(FILE *out, const struct description *description);
} status_files[] = {
	{ ".info", write_info },
	{ ".info.json", write_info_json },
	{ ".metrics", write_metrics },
};

/* The inode numbers of what is not on a peer. A peer's own are all above 2^32. */
#define NUMBER_FIRST_STATUS (FUSE_ROOT_ID + 1)
#define NUMBER_FIRST_PEER (NUMBER_FIRST_STATUS + ARRAY_SIZE(status_files))

/* In seconds. It ends a dropped name for the few calls that ask the inode nothing, as O_PATH. */
#define PEER_NAME_LIFETIME 1

/* The root counts as one lookup of a peer's inode for as long as it has the name. */
static int enter_peer(struct fs *fs, struct peer *peer)
{
	struct inode *inode = inode_get(fs, key_of_peer(peer));

	if (!inode)
		return -ENOMEM;
	inode->number = NUMBER_FIRST_PEER + fs->peers_entered++;
	fs->peer_directories += S_ISDIR(peer_status(peer)->root.mode);
	return 0;
}

int root_init(struct fs *fs)
{
	int status = 0;

	fs->root.number = FUSE_ROOT_ID;
	clock_gettime(CLOCK_REALTIME, &fs->root.made);
	for (size_t i = 0; i < client_peer_count(fs->client) && !status; i++)
		status = enter_peer(fs, client_peer(fs->client, i));
	fs->top = &fs->root;
	if (!status && fs->settings.peer_root) {
		fs->top = inode_find(fs, key_of_peer(client_peer(fs->client, 0)));
		fs->top->number = FUSE_ROOT_ID;
	}
	return status;
}

/* With peer_root the status files are not listed, so that copying or emptying the mount works. */
bool root_has(const struct fs *fs, const struct inode *parent, const char *name)
{
	for (size_t i = 0; parent == fs->top && i < ARRAY_SIZE(status_files); i++)
		if (!strcmp(name, status_files[i].name))
			return true;
	return !parent->key.peer;
}

/* With a negative offset the kernel touches no page, and so cannot wait for one of our replies. */
static void expire_attributes(const struct fs *fs, fuse_ino_t id)
{
	fuse_lowlevel_notify_inval_inode(fs->session, id, -1, 0);
}

static void mark_changed(struct fs *fs)
{
	clock_gettime(CLOCK_REALTIME, &fs->root.made);
	expire_attributes(fs, FUSE_ROOT_ID);
}

int fs_add_peer(struct fs *fs, const struct peer_settings *settings, struct error *error)
{
	struct peer *peer;
	int status = client_add_peer(fs->client, settings, &peer, error);

	if (status)
		return status;
	if (enter_peer(fs, peer)) {
		client_drop_peer(peer);
		return fail(error, -ENOMEM, "out of memory");
	}
	mark_changed(fs);
	return 0;
}

void fs_drop_peer(struct fs *fs, struct peer *peer)
{
	struct inode *inode = inode_find(fs, key_of_peer(peer));

	fs->peer_directories -= S_ISDIR(peer_status(peer)->root.mode);
	client_drop_peer(peer);
	expire_attributes(fs, (uintptr_t)inode);
	inode_forget(fs, inode, 1);
	mark_changed(fs);
}

static bool write_status(const struct fs *fs, const struct status_file *file, struct inode *inode)
{
	struct description *description = describe_mount(fs->client, &fs->settings);
	FILE *out = description ? open_memstream(&inode->text, &inode->text_size) : NULL;
	bool written = out && !file->write(out, description) && !ferror(out);

	free(description);
	return out && !fclose(out) && written;
}

/*
 * Each lookup makes a new inode with its own text. So an open file is one snapshot, and its size
 * is right for the tools that trust stat.
 */
static struct inode *take_snapshot(struct fs *fs, size_t index)
{
	struct inode *inode = inode_get(fs, (struct inode_key){ .node = ++fs->snapshots });

	if (!inode)
		return NULL;
	loans_settle(fs);
	inode->number = NUMBER_FIRST_STATUS + index;
	clock_gettime(CLOCK_REALTIME, &inode->made);
	if (write_status(fs, &status_files[index], inode))
		return inode;
	inode_forget(fs, inode, 1);
	return NULL;
}

static void reply_found(fuse_req_t request, struct inode *inode, double lifetime)
{
	struct fuse_entry_param entry = { .ino = (uintptr_t)inode, .entry_timeout = lifetime };
	struct fs *fs = fs_of(request);

	if (!inode) {
		fuse_reply_err(request, ENOMEM);
		return;
	}
	entry.attr = inode_local_stat(fs, inode);
	if (fuse_reply_entry(request, &entry))
		inode_forget(fs, inode, 1);
}

void root_look_up(fuse_req_t request, const char *name)
{
	struct fs *fs = fs_of(request);

	for (size_t i = 0; i < ARRAY_SIZE(status_files); i++)
		if (!strcmp(name, status_files[i].name)) {
			reply_found(request, take_snapshot(fs, i), 0);
			return;
		}
	for (size_t i = 0; i < client_peer_count(fs->client); i++) {
		struct peer *peer = client_peer(fs->client, i);

		if (!strcmp(name, peer_status(peer)->name)) {
			reply_found(request, inode_get(fs, key_of_peer(peer)), PEER_NAME_LIFETIME);
			return;
		}
	}
	fuse_reply_err(request, ENOENT);
}

/* Offsets follow the numbers, which only rise, so a listing stays in step as peers come and go. */
static bool add_name(struct entries *reply, const char *name, uint64_t number, mode_t type)
{
	return add_entry(reply, DOTS + (off_t)number, name, number, type);
}

void root_list(const struct pending *asked)
{
	const struct fs *fs = asked->fs;
	struct entries reply;
	bool room = start_entries(&reply, asked, FUSE_ROOT_ID, FUSE_ROOT_ID);

	for (size_t i = 0; room && i < ARRAY_SIZE(status_files); i++)
		room = add_name(&reply, status_files[i].name, NUMBER_FIRST_STATUS + i, S_IFREG);
	for (size_t i = 0; room && i < client_peer_count(fs->client); i++) {
		struct peer *peer = client_peer(fs->client, i);

		room = add_name(&reply, peer_status(peer)->name,
		                inode_find(fs, key_of_peer(peer))->number,
		                peer_status(peer)->root.mode);
	}
	fuse_reply_buf(asked->request, reply.buffer, reply.used);
}

/* The sum of what the peers last said, so that df never waits for a sick one. */
void root_statfs(fuse_req_t request)
{
	struct client *client = fs_of(request)->client;
	struct statvfs total = { 0 };

	for (size_t i = 0; i < client_peer_count(client); i++) {
		const struct peer_status *peer = peer_status(client_peer(client, i));

		add_space(&total, peer->state == PEER_DOWN ? &(struct space){ 0 } : &peer->space);
	}
	fuse_reply_statfs(request, &total);
}
