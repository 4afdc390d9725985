#include "fs/internal.h"

#include <fcntl.h>

/* A caller that has not come again by then has been killed, or has found the name gone. */
#define RETRY_TIME (10 * SECOND)

struct refused_open {
	pid_t thread;
	uint64_t node, until;
	struct refused_open *prev, *next;
};

static bool meets_cached_readers(const struct fs *fs, const struct inode *inode, int flags)
{
	return fs->settings.cache == CACHE_AUTO && (flags & O_ACCMODE) != O_RDONLY &&
	       (flags & O_APPEND) && inode && inode->pages.cached_opens;
}

/* Returns whether this open of the node follows a refusal. Old refusals are dropped on the way. */
static bool take_refusal(struct fs *fs, pid_t thread, uint64_t node)
{
	struct refused_open *refused, *next;
	bool found = false;

	DL_FOREACH_SAFE(fs->refused_opens, refused, next) {
		bool same = !found && refused->thread == thread && refused->node == node;

		if (!same && clock_now() < refused->until)
			continue;
		found |= same;
		DL_DELETE(fs->refused_opens, refused);
		free(refused);
	}
	return found;
}

/* The kernel tries only twice. An open through /proc/PID/fd comes to the same inode again. */
bool appenders_admit(fuse_req_t request, struct inode *inode, int flags)
{
	pid_t thread = fuse_req_ctx(request)->pid;
	struct fs *fs = fs_of(request);
	struct refused_open *refused;
	struct inode *current;

	if (!(flags & O_APPEND) || take_refusal(fs, thread, inode->key.node) ||
	    !meets_cached_readers(fs, inode, flags) || !(refused = malloc(sizeof(*refused))))
		return true;
	*refused =
		(struct refused_open){ thread, inode->key.node, .until = clock_now() + RETRY_TIME };
	DL_APPEND(fs->refused_opens, refused);
	current = inode_find(fs, key_of_entry(inode, inode->key.node, false));
	if (meets_cached_readers(fs, current, flags))
		inode_retire(fs, current);
	return false;
}

bool appenders_expected(const struct fs *fs, const struct inode *inode, uint64_t now)
{
	const struct refused_open *refused;

	DL_FOREACH(fs->refused_opens, refused)
		if (refused->node == inode->key.node && now < refused->until)
			return true;
	return false;
}

struct inode *appenders_choose(struct fs *fs, struct inode *inode, int flags)
{
	return meets_cached_readers(fs, inode, flags) ? inode_get_another(fs, inode) : inode;
}

void appenders_free(struct fs *fs)
{
	struct refused_open *refused, *next;

	DL_FOREACH_SAFE(fs->refused_opens, refused, next)
		free(refused);
}
