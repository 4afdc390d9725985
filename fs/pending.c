/*
 * Requests that wait on a peer, and callers that die meanwhile.
 *
 * The kernel announces the first signal that a caller gets, whatever it is, and then waits for
 * our reply even against SIGKILL. Replying EINTR to each would fail a read after Ctrl-Z, so from
 * then on we watch the caller, and reply only once it is being killed.
 */
#include "fs/internal.h"

#include <fcntl.h>

#define WATCH_INTERVAL (50 * MILLISECOND)
/* A process that exits waits this long for its locks to be gone, and no longer. */
#define EXIT_WAIT (200 * MILLISECOND)

void pending_free(struct pending *pending)
{
	if (pending->prev)
		DL_DELETE(pending->fs->watched, pending);
	pending->prev = NULL;
	pending->ended = true;
	if (pending->delivery.state == DELIVERY_OUT)
		return;
	page_owner_end_request(pending);
	free(pending);
}

/* A close() has no error to report, since each write was confirmed as it was made. */
static void reply_error(const struct pending *pending, int code)
{
	fuse_reply_err(pending->request, pending->wait_mode == WAIT_UNLESS_EXITING ? 0 : code);
}

void pending_watch(void *context)
{
	struct fs *fs = context;
	struct pending *pending;

	DL_FOREACH(fs->watched, pending) {
		if (clock_now() < pending->watch_from)
			continue;
		if (thread_is_dying(pending->caller, pending->wait_mode == WAIT_UNLESS_EXITING) &&
		    delivery_take_back(pending)) {
			waiter_abandon(&pending->waiter);
			reply_error(pending, EINTR);
			pending_free(pending);
		} else if (pending->wait_mode == WAIT_UNLESS_SIGNALLED) {
			pending->wait_mode = WAIT_UNLESS_KILLED;
			waiter_interrupt_lock(&pending->waiter);
		} else {
			continue;
		}
		/* That may have let other requests end, the next one among them. */
		timer_start(&fs->watch, 0);
		return;
	}
	if (fs->watched)
		timer_start(&fs->watch, WATCH_INTERVAL);
}

static void watch(struct pending *pending, uint64_t delay)
{
	pending->watch_from = clock_now() + delay;
	if (!pending->prev)
		DL_PREPEND(pending->fs->watched, pending);
	if (delay)
		timer_ensure(&pending->fs->watch, WATCH_INTERVAL);
	else
		timer_start(&pending->fs->watch, 0);
}

/* libfuse holds a lock of the request here, so the reply has to come later. */
static void on_interrupt(fuse_req_t request UNUSED, void *context)
{
	watch(context, 0);
}

/*
 * ESTALE from a peer that has not restarted means that the node was removed. A removed file that
 * is open stays on the peer, so for an open one it means that its buffer was withdrawn.
 */
static bool is_removed(const struct inode *inode, int status)
{
	return status == -ESTALE && inode && !inode->opens &&
	       inode->restarts == peer_status(inode->key.peer)->restarts;
}

static int error_for_kernel(const struct pending *pending, int status)
{
	/* A peer's own directory is never removed, so in a rename from it the other one was. */
	const struct inode *inode =
		pending->to && pending->inode->key.node == ROOT_NODE ? pending->to : pending->inode;

	/*
	 * Another mount made the file first, and the kernel has to check our right to open it.
	 * ESTALE makes it look the name up again.
	 */
	if (status == -EEXIST && (pending->flags & (O_CREAT | O_EXCL)) == O_CREAT)
		return ESTALE;
	/* A second fetch for a lookup is about the file, and says nothing of its directory. */
	if (pending->busy)
		return -status;
	return is_removed(inode, status) && S_ISDIR(inode->seen.mode) ? ENOENT : -status;
}

static void reply(struct pending *pending, const struct result *result)
{
	/* The request may outlast this, if its reply is held back. */
	fuse_req_interrupt_func(pending->request, NULL, NULL);
	if (pending->reply_missing && result->status == -ENOENT)
		pending->reply_missing(pending);
	else if (pending->reply_removed && is_removed(pending->inode, result->status))
		pending->reply_removed(pending);
	else if (result->status)
		reply_error(pending, error_for_kernel(pending, result->status));
	else
		pending->reply(pending, result);
	loop_yield_soon(pending->fs->loop);
}

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct pending *pending = CONTAINER_OF(waiter, struct pending, waiter);

	cache_note_request(pending->inode);
	cache_note_request(pending->to);
	if (pending->delivery.state == DELIVERY_NONE)
		reply(pending, result);
	pending_free(pending);
}

void pending_note_start(struct pending *pending)
{
	pending->readers_before = pending->fs->owners.readers;
	pending->started_at = pending->fs->loop->now;
}

struct waiter *pending_start(fuse_req_t request, struct pending wanted)
{
	struct pending *pending = malloc(sizeof(*pending));

	if (!pending) {
		fuse_reply_err(request, ENOMEM);
		return NULL;
	}
	*pending = wanted;
	pending->waiter.done = on_done;
	pending->fs = fs_of(request);
	pending->request = request;
	pending->caller = fuse_req_ctx(request)->pid;
	pending->unique = wanted.unique ?: pending->fs->unique;
	pending_note_start(pending);
	if (pending->wait_mode == WAIT_UNLESS_EXITING)
		watch(pending, EXIT_WAIT);
	else
		fuse_req_interrupt_func(request, on_interrupt, pending);
	return &pending->waiter;
}

struct pending *pending_restart(const struct pending *pending)
{
	struct pending wanted = *pending;

	wanted.prev = NULL;
	wanted.busy = NULL;
	return pending_of(pending_start(pending->request, wanted));
}

void reply_done(struct pending *pending, const struct result *result UNUSED)
{
	fuse_reply_err(pending->request, 0);
}

void reply_ioctl_done(struct pending *pending, const struct result *result UNUSED)
{
	fuse_reply_ioctl(pending->request, 0, NULL, 0);
}
