/* The inodes that the kernel knows of, and what stat says of them. */
#include "fs/internal.h"

#include <assert.h>

#define DIRECTORY_BLOCK 4096

/* A key is hashed as bytes, so it has no padding on a machine with 32-bit pointers either. */
static_assert(sizeof(struct inode_key) == 2 * sizeof(uint64_t) + 2 * sizeof(void *), "padding");

struct inode_key key_of_entry(struct inode *parent, uint64_t node, bool directory)
{
	return (struct inode_key){ .node = node,
		                   .peer = parent->key.peer,
		                   .parent = directory ? parent : NULL };
}

struct inode *inode_find(const struct fs *fs, struct inode_key key)
{
	struct inode *inode;

	HASH_FIND(hh, fs->inodes, &key, sizeof(key), inode);
	return inode;
}

struct inode *inode_get(struct fs *fs, struct inode_key key)
{
	struct inode *inode = inode_find(fs, key);

	if (!inode) {
		inode = calloc(1, sizeof(*inode));
		if (!inode)
			return NULL;
		inode->key = key;
		inode->number = key.node;
		inode->serial = ++fs->serials;
		if (!hash_add(hh, fs->inodes, &inode->key, sizeof(inode->key), inode)) {
			free(inode);
			return NULL;
		}
		/* An inotify watch keeps an inode but not its parent, whose address must last. */
		if (key.parent)
			key.parent->lookups++;
		if (key.peer) {
			peer_get(key.peer);
			inode->restarts = peer_status(key.peer)->restarts;
		}
	}
	inode->lookups++;
	return inode;
}

/* With no memory to enter it in the table, the next lookup makes another inode. */
static void set_key(struct fs *fs, struct inode *inode, struct inode_key key)
{
	struct inode *former = inode->key.parent;

	HASH_DEL(fs->inodes, inode);
	inode->key = key;
	(void)hash_add(hh, fs->inodes, &inode->key, sizeof(inode->key), inode);
	if (key.parent)
		key.parent->lookups++;
	inode_forget(fs, former, 1);
}

void inode_retire(struct fs *fs, struct inode *inode)
{
	cache_retire(fs, inode);
	deliveries_take_back(fs, inode);
	set_key(fs, inode,
	        (struct inode_key){ .node = inode->key.node,
	                            .peer = inode->key.peer,
	                            .retired = inode->serial });
}

struct inode *inode_get_another(struct fs *fs, struct inode *inode)
{
	struct inode_key key = inode->key;

	inode_retire(fs, inode);
	inode_forget(fs, inode, 1);
	return inode_get(fs, key);
}

static bool is_within(const struct inode *inode, const struct inode *directory)
{
	while (inode && inode != directory)
		inode = inode->key.parent;
	return inode;
}

void inode_move(struct fs *fs, struct inode *inode, struct inode *to)
{
	struct inode_key key = key_of_entry(to, inode->key.node, true);
	struct inode *earlier;

	inode->serial = ++fs->serials;
	if (!inode->key.parent || inode->key.parent == to)
		return;
	earlier = inode_find(fs, key);
	if (earlier)
		inode_retire(fs, earlier);
	/* Where we had to guess, the kernel may have moved something else. */
	if (is_within(to, inode))
		inode_retire(fs, inode);
	else
		set_key(fs, inode, key);
}

static void inode_free(struct fs *fs, struct inode *inode)
{
	renames_forget(fs, inode);
	if (inode->hh.tbl)
		HASH_DEL(fs->inodes, inode);
	free(inode->text);
	free(inode);
}

void inode_forget(struct fs *fs, struct inode *inode, uint64_t lookups)
{
	/* The root is not counted, and stays. */
	while (inode && inode->lookups) {
		struct inode *parent = inode->key.parent;

		inode->lookups -= MIN(lookups, inode->lookups);
		if (inode->lookups)
			return;
		cache_forget(fs, inode);
		if (inode->key.peer)
			peer_put(inode->key.peer);
		inode_free(fs, inode);
		inode = parent;
		lookups = 1;
	}
}

void inodes_free(struct fs *fs)
{
	while (fs->inodes)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		inode_free(fs, fs->inodes);
}

static uint32_t shown_owner(uint32_t forced, uint32_t kept, uint32_t ours)
{
	if (forced != ID_UNSET)
		return forced;
	return kept == OWNER_UNSET ? ours : kept;
}

struct stat inode_stat(const struct fs *fs, struct inode *inode,
                       const struct attributes *attributes)
{
	if (set_id_bits(attributes->mode) && !set_id_bits(inode->seen.mode))
		loans_recall(inode);
	inode->seen = *attributes;
	return (struct stat){
		.st_ino = inode->number,
		.st_mode = attributes->mode,
		.st_nlink = attributes->links,
		.st_uid = shown_owner(fs->settings.uid, attributes->uid, fs->uid),
		.st_gid = shown_owner(fs->settings.gid, attributes->gid, fs->gid),
		.st_size = (off_t)attributes->length,
		/* cp, cat and readdir() ask for this much. readdir() pays even for unused pages. */
		.st_blksize = S_ISDIR(attributes->mode) ? DIRECTORY_BLOCK : SLOT_PAYLOAD,
		.st_rdev = attributes->device,
		.st_blocks = (blkcnt_t)howmany(attributes->reserved, S_BLKSIZE),
		.st_atim = attributes->atime,
		.st_mtim = attributes->mtime,
		.st_ctim = attributes->ctime,
	};
}

struct stat inode_local_stat(const struct fs *fs, struct inode *inode)
{
	struct attributes attributes = {
		.mode = inode->text ? S_IFREG | 0444 : S_IFDIR | 0755,
		.links = inode->text ? 1 : 2 + fs->peer_directories,
		.uid = OWNER_UNSET,
		.gid = OWNER_UNSET,
		.length = inode->text_size,
		.reserved = inode->text_size,
		.atime = inode->made,
		.mtime = inode->made,
		.ctime = inode->made,
	};

	if (inode->key.peer)
		attributes = peer_status(inode->key.peer)->root;
	/* A region's owner may change it at any time, and rsync must never skip it. */
	if (inode->key.peer && S_ISREG(attributes.mode)) {
		clock_gettime(CLOCK_REALTIME, &attributes.mtime);
		attributes.atime = attributes.ctime = attributes.mtime;
	}
	return inode_stat(fs, inode, &attributes);
}
