/*
 * Makes sure of a destination's room before any byte is written. It reserves the room where it can,
 * because others may take what is merely free.
 */
#include "tools/cp/cp.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

bool is_lack_of_room(int status)
{
	return status == -ENOSPC || status == -EFBIG || status == -EDQUOT;
}

/* A filesystem that has no limit reports no blocks. */
static bool exceeds_free_space(const struct end *target, uint64_t size)
{
	uint64_t taken = (uint64_t)target->opened.st_blocks * S_BLKSIZE;
	struct statvfs space;

	return !fstatvfs(target->descriptor, &space) && space.f_blocks &&
	       size > taken + (uint64_t)space.f_bfree * space.f_frsize;
}

/* A fallocate that fails may have moved the mtime, and on ext4 keeps all the blocks it found. */
static void undo_fallocate(const struct end *target)
{
	const struct stat *then = &target->opened;
	struct stat now;

	if (fstat(target->descriptor, &now) || now.st_size != then->st_size)
		return;
	if (now.st_blocks <= then->st_blocks || !ftruncate(target->descriptor, now.st_size))
		futimens(target->descriptor,
		         (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, then->st_mtim });
}

static int reserve_local(const struct end *target, uint64_t size)
{
	int descriptor = target->descriptor, status;
	off_t start;

	if (!S_ISREG(target->opened.st_mode))
		return 0;
	/* Standard output need not be at the start of its file. */
	start = fcntl(descriptor, F_GETFL) & O_APPEND ? target->opened.st_size
	                                              : lseek(descriptor, 0, SEEK_CUR);
	if (!fallocate(descriptor, FALLOC_FL_KEEP_SIZE, start, (off_t)size))
		return 0;
	status = -errno;
	if (!is_lack_of_room(status))
		status = exceeds_free_space(target, size) ? -ENOSPC : 0;
	if (status)
		undo_fallocate(target);
	return status;
}

int room_reserve(struct end *target, const struct end *source, struct error *error)
{
	uint64_t size = source->size;
	int status;

	if (!size || size == SIZE_UNKNOWN)
		return 0;
	status = target->peer ? dmafs_allocate(target->file, FALLOC_FL_KEEP_SIZE, 0, size)
	                      : reserve_local(target, size);
	if (!is_lack_of_room(status))
		return status ? end_fail(target, status, "write", error) : 0;
	return fail(error, status,
	            "%.400s cannot take the %" PRIu64 " bytes of %.400s, so nothing was copied: %s",
	            target->name, size, source->name, strerror(-status));
}
