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
#define PF_EXITING 0x4

/* Any fatal signal shows as a pending SIGKILL. */
static bool is_dying(pid_t thread)
{
	enum {
		FIELD_FLAGS = 9,
		FIELD_PENDING = 31
	};
	char path[32], text[1024], *rest, *field;
	ssize_t size;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/stat", thread);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	size = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[MAX(size, 0)] = '\0';

	/* The second field, the command's name, may hold anything. */
	rest = strrchr(text, ')');
	for (unsigned number = 2; (field = strsep(&rest, " ")); number++) {
		if (number == FIELD_FLAGS && (strtoul(field, NULL, 10) & PF_EXITING))
			return true;
		if (number == FIELD_PENDING)
			return strtoul(field, NULL, 10) >> (SIGKILL - 1) & 1;
	}
	return false;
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
	fuse_reply_err(pending->request, pending->patience == WAIT_UNLESS_EXITING ? 0 : code);
}

void pending_watch(void *context)
{
	struct fs *fs = context;
	struct pending *pending;

	DL_FOREACH(fs->watched, pending) {
		if (clock_now() < pending->watch_from)
			continue;
		if (is_dying(fuse_req_ctx(pending->request)->pid)) {
			waiter_abandon(&pending->waiter);
			reply_error(pending, EINTR);
			pending_free(pending);
		} else if (pending->patience == WAIT_UNLESS_SIGNALLED) {
			pending->patience = WAIT_UNLESS_KILLED;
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

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct pending *pending = CONTAINER_OF(waiter, struct pending, waiter);

	/*
	 * Another mount made the file first, and the kernel has to check our right to open it.
	 * ESTALE makes it look the name up again.
	 */
	if (result->status == -EEXIST && (pending->flags & (O_CREAT | O_EXCL)) == O_CREAT)
		reply_error(pending, ESTALE);
	else if (result->status)
		reply_error(pending, -result->status);
	else
		pending->reply(pending, result);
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
	if (pending->patience == WAIT_UNLESS_EXITING)
		watch(pending, EXIT_WAIT);
	else
		fuse_req_interrupt_func(request, on_interrupt, pending);
	return &pending->waiter;
}

void reply_done(struct pending *pending, const struct result *result UNUSED)
{
	fuse_reply_err(pending->request, 0);
}
