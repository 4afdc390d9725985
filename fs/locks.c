/* flock and fcntl locks, from the kernel's terms to the peer's. */
#include "fs/internal.h"

#include "fs/lock_kind.h"

#include <fcntl.h>
#include <sys/file.h>

static const short kernel_types[] = {
	[LOCK_TYPE_NONE] = F_UNLCK,
	[LOCK_TYPE_SHARED] = F_RDLCK,
	[LOCK_TYPE_EXCLUSIVE] = F_WRLCK,
};

static struct lock_range range_of(const struct fuse_file_info *file, const struct flock *lock)
{
	struct lock_range range = {
		.first = (uint64_t)lock->l_start,
		.last = lock->l_len ? (uint64_t)(lock->l_start + (lock->l_len - 1)) : OFFSET_MAX,
		.owner = file->lock_owner,
		.pid = (uint32_t)lock->l_pid,
	};

	for (size_t type = 0; type < ARRAY_SIZE(kernel_types); type++)
		if (kernel_types[type] == lock->l_type)
			range.type = (enum lock_type)type;
	return range;
}

/* A wait for an fcntl lock. It tries first, and learns the lock's kind only if it has to wait. */
struct lock_wait {
	struct pending *pending;
	struct handle *handle;
	struct lock_range range;
	struct waiter attempt;
	struct job *job;               /* after the attempt has failed */
	struct lock_wait *prev, *next; /* in fs->lock_waits, while it has a job */
};

static void begin_waiting(struct lock_wait *wait)
{
	wait->pending->wait_mode = WAIT_UNLESS_SIGNALLED;
	handle_lock(wait->handle, &wait->range, true, &wait->pending->waiter);
	free(wait);
}

static void on_kind_found(void *context, const void *kind)
{
	struct lock_wait *wait = context;

	DL_DELETE(wait->pending->fs->lock_waits, wait);
	wait->range.ofd = !((const struct lock_kind *)kind)->is_posix;
	begin_waiting(wait);
}

static void on_attempted(struct waiter *waiter, const struct result *result)
{
	struct lock_wait *wait = CONTAINER_OF(waiter, struct lock_wait, attempt);
	struct pending *pending = wait->pending;

	if (result->status != -EAGAIN) {
		free(wait);
		waiter_finish(&pending->waiter, result);
		return;
	}
	wait->job = lock_kind_find(pending->fs->loop, fuse_req_ctx(pending->request)->pid,
	                           on_kind_found, wait);
	if (wait->job)
		DL_APPEND(pending->fs->lock_waits, wait);
	else
		begin_waiting(wait);
}

static void abandon_wait(void *work)
{
	struct lock_wait *wait = work;

	if (wait->job) {
		job_cancel(wait->job);
		DL_DELETE(wait->pending->fs->lock_waits, wait);
	} else {
		waiter_abandon(&wait->attempt);
	}
	free(wait);
}

void lock_waits_end(struct fs *fs)
{
	while (fs->lock_waits) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		struct waiter *waiter = &fs->lock_waits->pending->waiter;

		waiter_abandon(waiter);
		waiter_fail(waiter, -ESHUTDOWN);
	}
}

static void try_then_wait(struct waiter *waiter, struct handle *handle,
                          const struct lock_range *range)
{
	struct lock_wait *wait = malloc(sizeof(*wait));

	if (!wait) {
		waiter_fail(waiter, -ENOLCK);
		return;
	}
	*wait = (struct lock_wait){ CONTAINER_OF(waiter, struct pending, waiter), handle, *range,
		                    .attempt.done = on_attempted };
	wait->range.ofd = true;
	waiter->abandon = abandon_wait;
	waiter->work = wait;
	handle_lock(handle, range, false, &wait->attempt);
}

/* Each open of a status file is a file of its own, so every lock on one is free. */
static void set_lock(fuse_req_t request, const struct fuse_file_info *file,
                     const struct lock_range *range, bool wait)
{
	struct pending pending = { .reply = reply_done };
	struct waiter *waiter;

	if (!handle_of(file)) {
		fuse_reply_err(request, 0);
		return;
	}
	pending.wait_mode = wait && range->flock ? WAIT_UNLESS_SIGNALLED : WAIT_UNLESS_KILLED;
	waiter = pending_start(request, pending);
	if (waiter && wait && !range->flock)
		try_then_wait(waiter, handle_of(file), range);
	else if (waiter)
		handle_lock(handle_of(file), range, wait, waiter);
}

static void on_setlk(fuse_req_t request, fuse_ino_t id UNUSED, struct fuse_file_info *file,
                     struct flock *lock, int wait)
{
	struct lock_range range = range_of(file, lock);

	set_lock(request, file, &range, wait);
}

static void on_flock(fuse_req_t request, fuse_ino_t id UNUSED, struct fuse_file_info *file,
                     int operation)
{
	struct lock_range range = { .flock = true,
		                    .last = OFFSET_MAX,
		                    .owner = file->lock_owner,
		                    .pid = (uint32_t)fuse_req_ctx(request)->pid };

	if (!(operation & LOCK_UN))
		range.type = operation & LOCK_EX ? LOCK_TYPE_EXCLUSIVE : LOCK_TYPE_SHARED;
	set_lock(request, file, &range, !(operation & LOCK_NB));
}

static void reply_conflict(struct pending *pending, const struct result *result)
{
	const struct lock_range *range = &result->lock;
	struct flock lock = {
		.l_type = kernel_types[range->type],
		.l_start = (off_t)range->first,
		.l_len = range->last == OFFSET_MAX ? 0 : (off_t)(range->last - range->first + 1),
		.l_pid = (pid_t)range->pid,
	};

	fuse_reply_lock(pending->request, &lock);
}

static void on_getlk(fuse_req_t request, fuse_ino_t id UNUSED, struct fuse_file_info *file,
                     struct flock *lock)
{
	struct lock_range range = range_of(file, lock);
	struct waiter *waiter;

	if (!handle_of(file))
		fuse_reply_lock(request, &(struct flock){ .l_type = F_UNLCK });
	else if ((waiter = pending_start(request, (struct pending){ .reply = reply_conflict })))
		handle_test_lock(handle_of(file), &range, waiter);
}

void add_lock_operations(struct fuse_lowlevel_ops *operations)
{
	operations->getlk = on_getlk;
	operations->setlk = on_setlk;
	operations->flock = on_flock;
}
