/*
 * The replies that we write to /dev/fuse ourselves: those to INIT, OPEN and CREATE, which carry
 * flags that only some versions of libfuse can set, and to requests that only some know. This way
 * every version gives the same mount.
 */
#include "fs/internal.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

/* The newest protocol that libfuse 3.10 speaks. The kernel takes later flags regardless. */
#define PROTOCOL_MINOR 31
#define OPCODE_MAX 47     /* its last, COPY_FILE_RANGE */
#define OPCODE_TMPFILE 51 /* from Linux 6.1 */

/* The headers of Linux 4.18 lack these flags, and the last fields of the two structs. */
#define INIT_MAX_PAGES (1ULL << 22)
#define INIT_EXTENDED (1ULL << 30)
#define INIT_DIRECT_IO_ALLOW_MMAP (1ULL << 36)
#define OPEN_PARALLEL_DIRECT_WRITES (1U << 6)

struct init_request {
	uint32_t major, minor, max_readahead, flags;
	uint32_t flags2; /* only with INIT_EXTENDED */
};

struct init_reply {
	uint32_t major, minor, max_readahead, flags;
	uint16_t max_background, congestion_threshold;
	uint32_t max_write, time_granularity;
	uint16_t max_pages, map_alignment;
	uint32_t flags2, unused[7];
};

/*
 * Without FUSE_PARALLEL_DIROPS, one stalled lookup blocks its whole directory. Without
 * INIT_DIRECT_IO_ALLOW_MMAP, a shared mmap of a file opened for direct I/O gives ENODEV.
 *
 * Two are left out on purpose. Without FUSE_HANDLE_KILLPRIV the kernel clears set-id bits where it
 * can, and without FUSE_AUTO_INVAL_DATA it keeps its cache until the next open.
 */
#define WANTED_FLAGS                                                                               \
	(FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES |                \
	 FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_PARALLEL_DIROPS | INIT_MAX_PAGES |             \
	 INIT_EXTENDED | INIT_DIRECT_IO_ALLOW_MMAP)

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

static int send_reply(struct fs *fs, uint64_t unique, int status, void *body, size_t size)
{
	struct fuse_out_header header = { .len = (uint32_t)(sizeof(header) + size),
		                          .error = status,
		                          .unique = unique };
	const struct iovec pieces[] = { { &header, sizeof(header) }, { body, size } };

	loop_yield_soon(fs->loop);
	return writev(fs->device, pieces, ARRAY_SIZE(pieces)) < 0 ? -errno : 0;
}

bool kernel_translate(struct fs *fs, uint32_t *opcode, uint64_t unique)
{
	/* The two have the same request and reply, and its flags tell this one apart. */
	if (*opcode == OPCODE_TMPFILE)
		*opcode = FUSE_CREATE;
	/* A libfuse 3.18 that was built for an old C library never answers STATX. */
	if (*opcode > OPCODE_MAX)
		send_reply(fs, unique, -ENOSYS, NULL, 0);
	return *opcode <= OPCODE_MAX;
}

/*
 * libfuse takes no other request until it has seen INIT, so it gets this one afterwards. The kernel
 * refuses that second reply with ENOENT, which libfuse expects of any reply and ignores.
 */
int kernel_reply_init(struct fs *fs, uint64_t unique, void *request)
{
	struct init_request *offer = request;
	uint64_t high = offer->flags & INIT_EXTENDED ? offer->flags2 : 0;
	uint64_t flags = (high << 32 | offer->flags) & WANTED_FLAGS;
	struct init_reply reply = {
		.major = FUSE_KERNEL_VERSION,
		.minor = PROTOCOL_MINOR,
		.flags = (uint32_t)flags,
		.flags2 = (uint32_t)(flags >> 32),
		.max_readahead = UINT32_MAX,
		/* Readers that are stuck on a sick peer must not use up the kernel's allowance. */
		.max_background = UINT16_MAX,
		.congestion_threshold = UINT16_MAX,
		.max_write = SLOT_PAYLOAD,
		.max_pages = (uint16_t)(SLOT_PAYLOAD / getpagesize()),
		.time_granularity = 1,
	};

	fs->maps_uncached_files = flags & INIT_DIRECT_IO_ALLOW_MMAP;
	/*
	 * libfuse is shown only what we agreed to. Offered io_uring, and with FUSE_URING_ENABLE in
	 * the environment, 3.18 would start threads to take requests away from our loop.
	 */
	offer->flags = reply.flags;
	offer->flags2 = reply.flags2;
	fs->ready(fs->context);
	return send_reply(fs, unique, 0, &reply, sizeof(reply));
}

/* Without the second flag, the kernel takes the writes to one file one at a time. */
static struct fuse_open_out describe_open(const struct fuse_file_info *file)
{
	return (struct fuse_open_out){
		.fh = file->fh,
		.open_flags = file->direct_io ? FOPEN_DIRECT_IO | OPEN_PARALLEL_DIRECT_WRITES : 0,
	};
}

static int finish(const struct pending *pending, void *body, size_t size)
{
	int status = send_reply(pending->fs, pending->unique, 0, body, size);

	fuse_reply_none(pending->request);
	return status;
}

int kernel_reply_open(const struct pending *pending, const struct fuse_file_info *file)
{
	struct fuse_open_out reply = describe_open(file);

	return finish(pending, &reply, sizeof(reply));
}

int kernel_reply_create(const struct pending *pending, const struct fuse_entry_param *entry,
                        const struct fuse_file_info *file)
{
	struct fuse_direntplus listed;
	struct {
		struct fuse_entry_out entry;
		struct fuse_open_out open;
	} reply = { .open = describe_open(file) };

	/* This is libfuse's one public way to put an entry into the kernel's format. */
	fuse_add_direntry_plus(pending->request, (char *)&listed, sizeof(listed), "", entry, 0);
	reply.entry = listed.entry_out;
	return finish(pending, &reply, sizeof(reply));
}
