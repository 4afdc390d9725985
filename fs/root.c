/* The top of the mount: the status files, and a name for each peer. It never waits for one. */
#include "fs/internal.h"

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

void root_look_up(fuse_req_t request, const char *name)
{
	struct fs *fs = fs_of(request);
	struct fuse_entry_param entry = { 0 };
	struct inode *inode = NULL;
	bool info = !strcmp(name, INFO_NAME);

	if (info)
		inode = info_snapshot(fs);
	for (size_t i = 0; !inode && i < client_peer_count(fs->client); i++)
		if (!strcmp(name, peer_status(fs->peers[i].key.peer)->name))
			inode = &fs->peers[i];
	if (!inode) {
		fuse_reply_err(request, info ? ENOMEM : ENOENT);
		return;
	}
	entry.ino = (uintptr_t)inode;
	entry.attr = inode_local_stat(fs, inode);
	entry.entry_timeout = info ? 0 : FOR_EVER;
	if (fuse_reply_entry(request, &entry))
		inode_forget(fs, inode, 1);
}

void root_list(fuse_req_t request, size_t size, off_t after)
{
	const struct fs *fs = fs_of(request);
	struct entries reply;
	bool room = start_entries(&reply, request, size, after, FUSE_ROOT_ID, FUSE_ROOT_ID) &&
	            add_entry(&reply, DOTS + 1, INFO_NAME, NUMBER_INFO, S_IFREG);

	for (size_t i = 0; room && i < client_peer_count(fs->client); i++) {
		const struct peer_status *peer = peer_status(fs->peers[i].key.peer);

		room = add_entry(&reply, DOTS + 2 + (off_t)i, peer->name, fs->peers[i].number,
		                 peer->root.mode);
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
