/* flock and fcntl locks, from the kernel's terms to the peer's. */
#include "fs/internal.h"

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

/* Each open of a status file is a file of its own, so every lock on one is free. */
static void set_lock(fuse_req_t request, const struct fuse_file_info *file,
                     const struct lock_range *range, bool wait)
{
	struct pending pending = { .reply = reply_done };
	struct waiter *waiter;

	pending.wait_mode = wait ? WAIT_UNLESS_SIGNALLED : WAIT_UNLESS_KILLED;
	if (!handle_of(file))
		fuse_reply_err(request, 0);
	else if ((waiter = pending_start(request, pending)))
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
	struct lock_range range = { .flock = true, .last = OFFSET_MAX, .owner = file->lock_owner };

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
