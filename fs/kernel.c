/* What we ask of the kernel, some of it behind libfuse's back. */
#include "fs/internal.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

#ifndef FUSE_DIRECT_IO_ALLOW_MMAP
#define FUSE_DIRECT_IO_ALLOW_MMAP (1ULL << 36)
#endif

#ifndef FOPEN_PARALLEL_DIRECT_WRITES
#define FOPEN_PARALLEL_DIRECT_WRITES (1 << 6)
#endif

/* Small reads gain nothing from more, and large ones lose. */
#define READ_AHEAD_KIB 512

/*
 * INIT can only lower the kernel's 128 KiB. Raising it takes root, so others go without. The device
 * is asked for in the one way that sends the mount no request.
 */
void kernel_raise_read_ahead(const char *path)
{
	struct statx mount;
	char setting[64];
	int fd;

	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &mount))
		return;
	snprintf(setting, sizeof(setting), "/sys/class/bdi/%u:%u/read_ahead_kb",
	         mount.stx_dev_major, mount.stx_dev_minor);
	fd = open(setting, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return;
	dprintf(fd, "%d", READ_AHEAD_KIB);
	close(fd);
}

void kernel_agree(void *context, struct fuse_conn_info *kernel)
{
	struct fs *fs = context;

	kernel->max_write = SLOT_PAYLOAD;
	kernel->max_readahead = UINT_MAX;
	fs->maps_uncached_files = fs->kernel_flags & FUSE_DIRECT_IO_ALLOW_MMAP;
	/* Readers that are stuck on a sick peer must not use up the kernel's allowance. */
	kernel->max_background = kernel->congestion_threshold = UINT16_MAX;
	/* The kernel clears set-id bits where it can, and keeps its cache until the next open. */
	kernel->want &= ~(unsigned)(FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_AUTO_INVAL_DATA);
	fs->ready(fs->context);
}

/*
 * libfuse 3.14 cannot ask for this, so it is put into its reply to an open. Without it, the
 * kernel takes the writes to one file one at a time.
 */
static void allow_parallel_writes(const struct iovec *reply)
{
	struct fuse_open_out *opened =
		(void *)((char *)reply->iov_base + reply->iov_len - sizeof(*opened));

	if (opened->open_flags & FOPEN_DIRECT_IO)
		opened->open_flags |= FOPEN_PARALLEL_DIRECT_WRITES;
}

/*
 * libfuse 3.14 cannot ask for these, so they are put into its reply to INIT. Without the first,
 * one stalled lookup blocks its whole directory. Without the second, a shared mmap of a file
 * opened for direct I/O gives ENODEV.
 */
ssize_t kernel_write(int fd, struct iovec *pieces, int count, void *context)
{
	struct fs *fs = context;
	uint64_t flags = fs->kernel_flags & (FUSE_PARALLEL_DIROPS | FUSE_DIRECT_IO_ALLOW_MMAP);

	fs->kernel_flags = 0;
	loop_yield_soon(fs->loop);
	if (flags && count == 2 && pieces[1].iov_len >= sizeof(struct fuse_init_out)) {
		struct fuse_init_out *reply = pieces[1].iov_base;

		reply->flags |= (uint32_t)flags;
		reply->flags2 |= (uint32_t)(flags >> 32);
	}
	if (fs->replies_to_open && count == 2)
		allow_parallel_writes(&pieces[1]);
	fs->replies_to_open = false;
	return writev(fd, pieces, count);
}

ssize_t kernel_read(int fd, void *buffer, size_t size, void *context)
{
	const struct fuse_in_header *header = buffer;
	ssize_t length = read(fd, buffer, size);
	struct fs *fs = context;

	if (length > 0 && header->opcode == FUSE_INIT) {
		const struct fuse_init_in *offer = (const void *)(header + 1);

		fs->kernel_flags = offer->flags;
		if (offer->flags & FUSE_INIT_EXT)
			fs->kernel_flags |= (uint64_t)offer->flags2 << 32;
	}
	return length;
}
