/*
 * Requests that wait on a peer, and callers that die meanwhile.
 *
 * The kernel announces the first signal that a caller gets, whatever it is, and then waits for
 * our reply even against SIGKILL. Replying EINTR to each would fail a read after Ctrl-Z, so from
 * then on we watch the caller, and reply only once it is being killed.
 */
#include "fs/internal.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define WATCH_INTERVAL (50 * MILLISECOND)
/* A process that exits waits this long for its locks to be gone, and no longer. */
#define EXIT_WAIT (200 * MILLISECOND)

#define SIGNAL_BIT(number) (1UL << ((number)-1))

/* The kernel turns a fatal signal into SIGKILL only if no other was pending. */
static bool has_fatal_signal(const char *status)
{
	const unsigned long harmless = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) |
	                               SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |
	                               SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) |
	                               SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
	static const char *const labels[] = { "\nSigPnd:", "\nShdPnd:", "\nSigBlk:", "\nSigIgn:",
		                              "\nSigCgt:" };
	unsigned long masks[ARRAY_SIZE(labels)];

	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		const char *line = strstr(status, labels[i]);

		masks[i] = line ? strtoul(line + strlen(labels[i]), NULL, 16) : 0;
	}
	return (masks[0] | masks[1]) & ~(masks[2] | masks[3] | masks[4] | harmless);
}

/* An exiting thread gives up its memory before it closes its files. */
static bool is_exiting(const char *status)
{
	return !strstr(status, "\nVmSize:");
}

/*
 * Of the files in /proc/PID, only status may be read here. On some kernels others wait for a lock
 * that execve() holds while it closes files, and so while it waits for our reply.
 */
static bool is_dying(const struct pending *pending)
{
	char path[64], status[16384];
	ssize_t size;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/status", fuse_req_ctx(pending->request)->pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	size = read(fd, status, sizeof(status) - 1);
	close(fd);
	if (size <= 0)
		return false;
	status[size] = '\0';
	return has_fatal_signal(status) ||
	       (pending->wait_mode == WAIT_UNLESS_EXITING && is_exiting(status));
}

static void pending_free(struct pending *pending)
{
	if (pending->prev)
		DL_DELETE(pending->fs->watched, pending);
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
		if (is_dying(pending)) {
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
	return is_removed(inode, status) && S_ISDIR(inode->seen.mode) ? ENOENT : -status;
}

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct pending *pending = CONTAINER_OF(waiter, struct pending, waiter);

	if (pending->reply_removed && is_removed(pending->inode, result->status))
		pending->reply_removed(pending);
	else if (result->status)
		reply_error(pending, error_for_kernel(pending, result->status));
	else
		pending->reply(pending, result);
	loop_yield_soon(pending->fs->loop);
	pending_free(pending);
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
	if (pending->wait_mode == WAIT_UNLESS_EXITING)
		watch(pending, EXIT_WAIT);
	else
		fuse_req_interrupt_func(request, on_interrupt, pending);
	return &pending->waiter;
}

void reply_done(struct pending *pending, const struct result *result UNUSED)
{
	fuse_reply_err(pending->request, 0);
}
