/* The top of the mount: the status files, and a name for each peer. It never waits for one. */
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

int root_init(struct fs *fs)
{
	fs->root.number = FUSE_ROOT_ID;
	clock_gettime(CLOCK_REALTIME, &fs->root.made);
	fs->peers = calloc(client_peer_count(fs->client), sizeof(*fs->peers));
	if (!fs->peers)
		return -ENOMEM;
	for (size_t i = 0; i < client_peer_count(fs->client); i++) {
		struct peer *peer = client_peer(fs->client, i);

		fs->peers[i] = (struct inode){ .key = { peer, ROOT_NODE },
			                       .number = NUMBER_FIRST_PEER + i };
		fs->peer_directories += S_ISDIR(peer_status(peer)->root.mode);
	}
	return 0;
}

void root_free(struct fs *fs)
{
	free(fs->peers);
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
	struct inode *inode = inode_get(fs, NULL, ++fs->snapshots);

	if (!inode)
		return NULL;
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
	for (size_t i = 0; i < client_peer_count(fs->client); i++)
		if (!strcmp(name, peer_status(fs->peers[i].key.peer)->name)) {
			reply_found(request, &fs->peers[i], FOR_EVER);
			return;
		}
	fuse_reply_err(request, ENOENT);
}

/* Offsets follow the numbers, which only rise, so a listing stays in step as peers come and go. */
static bool add_name(struct entries *reply, const char *name, uint64_t number, mode_t type)
{
	return add_entry(reply, DOTS + (off_t)number, name, number, type);
}

void root_list(fuse_req_t request, size_t size, off_t after)
{
	const struct fs *fs = fs_of(request);
	struct entries reply;
	bool room = start_entries(&reply, request, size, after, FUSE_ROOT_ID, FUSE_ROOT_ID);

	for (size_t i = 0; room && i < ARRAY_SIZE(status_files); i++)
		room = add_name(&reply, status_files[i].name, NUMBER_FIRST_STATUS + i, S_IFREG);
	for (size_t i = 0; room && i < client_peer_count(fs->client); i++) {
		const struct peer *peer = client_peer(fs->client, i);

		room = add_name(&reply, peer_status(peer)->name, root_number_of(fs, peer),
		                peer_status(peer)->root.mode);
	}
	fuse_reply_buf(request, reply.buffer, reply.used);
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

uint64_t root_number_of(const struct fs *fs, const struct peer *peer)
{
	const struct inode *top = fs->peers;

	while (top->key.peer != peer)
		top++;
	return top->number;
}
