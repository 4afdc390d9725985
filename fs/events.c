/*
 * Waiting for a file to change. POLLPRI is set from a rise of its generation until the descriptor
 * is next read, as for a file in sysfs.
 *
 * poll() itself never waits for a peer. The first that asks for POLLPRI starts a watch, which goes
 * on until the file is closed, since an edge-triggered epoll does not ask again.
 */
#include "fs/internal.h"

#include <poll.h>

#define ALWAYS_READY (POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM)

struct watch {
	struct handle *handle;
	struct waiter waiter;
	bool running;
	int status;                       /* why it is not */
	uint64_t generation;              /* the newest that it has heard of */
	struct fuse_pollhandle *sleepers; /* or NULL */
	UT_hash_handle hh;
};

static void watch_run(struct watch *watch)
{
	watch->running = true;
	watch->status = 0;
	handle_watch(watch->handle, watch->generation, &watch->waiter);
}

static void on_news(struct waiter *waiter, const struct result *result)
{
	struct watch *watch = CONTAINER_OF(waiter, struct watch, waiter);

	watch->running = false;
	watch->status = result->status;
	if (!result->status) {
		watch->generation = MAX(watch->generation, result->generation);
		watch_run(watch);
	}
	if (watch->sleepers)
		fuse_lowlevel_notify_poll(watch->sleepers);
}

static struct watch *watch_find(const struct fs *fs, struct handle *handle)
{
	struct watch *watch;

	HASH_FIND_PTR(fs->watches, &handle, watch);
	return watch;
}

bool watch_exists(const struct fs *fs, struct handle *handle)
{
	return watch_find(fs, handle);
}

static struct watch *watch_get(struct fs *fs, struct handle *handle)
{
	struct watch *watch = watch_find(fs, handle);

	if (watch)
		return watch;
	watch = malloc(sizeof(*watch));
	if (!watch)
		return NULL;
	*watch = (struct watch){ .handle = handle,
		                 .waiter.done = on_news,
		                 .generation = handle_seen(handle) };
	if (hash_add(hh, fs->watches, &watch->handle, sizeof(void *), watch))
		return watch;
	free(watch);
	return NULL;
}

static void forget_sleepers(struct watch *watch)
{
	if (watch->sleepers)
		fuse_pollhandle_destroy(watch->sleepers);
	watch->sleepers = NULL;
}

static void watch_free(struct fs *fs, struct watch *watch)
{
	if (watch->running)
		waiter_abandon(&watch->waiter);
	forget_sleepers(watch);
	HASH_DEL(fs->watches, watch);
	free(watch);
}

void watch_end(struct fs *fs, struct handle *handle)
{
	struct watch *watch = watch_find(fs, handle);

	if (watch)
		watch_free(fs, watch);
}

void watches_free(struct fs *fs)
{
	while (fs->watches)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		watch_free(fs, fs->watches);
}

/* These end when the peer is back, and are reported for as long as it is not. */
static bool may_pass(int status)
{
	return !status || status == -EHOSTDOWN || status == -ETIMEDOUT || status == -EIO;
}

void watches_resume(const struct fs *fs, const struct peer *peer)
{
	for (struct watch *watch = fs->watches; watch; watch = watch->hh.next)
		if (!watch->running && may_pass(watch->status) &&
		    handle_peer(watch->handle) == peer && peer_status(peer)->state == PEER_UP)
			watch_run(watch);
}

/* Takes `sleepers`. */
static unsigned poll_watch(struct watch *watch, struct fuse_pollhandle *sleepers)
{
	struct fuse_pollhandle *earlier = watch->sleepers;

	/* A failure that comes at once goes into this reply, and must wake nobody to ask again. */
	watch->sleepers = NULL;
	if (!watch->running && may_pass(watch->status))
		watch_run(watch);
	watch->sleepers = earlier;
	if (sleepers) {
		forget_sleepers(watch);
		watch->sleepers = sleepers;
	}
	/* A region has no generation, and so never any news. */
	if (watch->status && watch->status != -EOPNOTSUPP)
		return POLLERR | POLLPRI;
	return watch->generation > handle_seen(watch->handle) ? POLLPRI : 0;
}

static void on_poll(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *file,
                    struct fuse_pollhandle *sleepers)
{
	bool asked = handle_of(file) && (file->poll_events & POLLPRI);
	struct watch *watch = asked ? watch_get(fs_of(request), handle_of(file)) : NULL;

	if (watch && descriptor_of(file)->mode.cached) {
		inode_of(request, id)->pages.polled = true;
		cache_expire_attributes(fs_of(request), inode_of(request, id));
	}
	if (watch) {
		loans_recall(inode_of(request, id));
		fuse_reply_poll(request, ALWAYS_READY | poll_watch(watch, sleepers));
		return;
	}
	if (sleepers)
		fuse_pollhandle_destroy(sleepers);
	fuse_reply_poll(request, asked ? POLLERR : ALWAYS_READY);
}

void add_event_operations(struct fuse_lowlevel_ops *operations)
{
	operations->poll = on_poll;
}
