/*
 * The replies that we write to /dev/fuse ourselves. Those to INIT, OPEN and CREATE carry flags that
 * only some versions of libfuse can set, and some requests only some know: this way every version
 * gives the same mount. Those with lifetimes must not be written late.
 */
#include "fs/internal.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

/* The newest protocol that libfuse 3.10 speaks. The kernel takes later flags regardless. */
#define PROTOCOL_MINOR 31
#define OPCODE_MAX 47     /* its last, COPY_FILE_RANGE */
#define OPCODE_TMPFILE 51 /* from Linux 6.1 */

/* The headers of Linux 4.18 lack these flags, and the last fields of the two structs. */
#define INIT_MAX_PAGES (1ULL << 22)
#define INIT_CACHE_SYMLINKS (1ULL << 23)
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
 * FUSE_HANDLE_KILLPRIV is left out on purpose, so that the kernel clears set-id bits where it can.
 */
#define WANTED_FLAGS                                                                               \
	(FUSE_ASYNC_READ | FUSE_ASYNC_DIO | FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES |                \
	 FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_PARALLEL_DIROPS | INIT_MAX_PAGES |             \
	 INIT_EXTENDED | INIT_DIRECT_IO_ALLOW_MMAP)

/* With cache=auto. pages.h needs the first, and a link's target never changes. */
#define LEASE_FLAGS                                                                                \
	(FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS | FUSE_READDIRPLUS_AUTO | INIT_CACHE_SYMLINKS)

/* Of KERNEL_LAG, this much may pass before a reply is written. */
#define REPLY_LAG (KERNEL_LAG / 8)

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

static int write_reply(struct fs *fs, struct fuse_out_header *header, void *body, size_t size)
{
	const struct iovec pieces[] = { { header, sizeof(*header) }, { body, size } };

	loop_yield_soon(fs->loop);
	return writev(fs->device, pieces, ARRAY_SIZE(pieces)) < 0 ? -errno : 0;
}

static int send_reply(struct fs *fs, uint64_t unique, int status, void *body, size_t size)
{
	struct fuse_out_header header = { (uint32_t)(sizeof(header) + size), status, unique };

	return write_reply(fs, &header, body, size);
}

/*
 * We may be stopped between our last look at the clock and the write. SIGCONT then spoils the
 * header, so that the kernel refuses the reply, and it is sent again with no lifetime.
 */
static struct fuse_out_header *volatile timed_header;

static void on_continued(int number UNUSED)
{
	if (timed_header)
		timed_header->len = 0;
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
	uint64_t flags = (high << 32 | offer->flags) &
	                 (WANTED_FLAGS | (fs->settings.cache == CACHE_AUTO ? LEASE_FLAGS : 0));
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

	sigaction(SIGCONT,
	          &(struct sigaction){ .sa_handler = on_continued, .sa_flags = SA_RESTART }, NULL);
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
static struct fuse_open_out describe_open(const struct descriptor *file)
{
	return (struct fuse_open_out){
		.fh = (uintptr_t)file,
		.open_flags =
			(file->mode.cached ? 0 : FOPEN_DIRECT_IO | OPEN_PARALLEL_DIRECT_WRITES) |
			(file->mode.keeps ? FOPEN_KEEP_CACHE : 0),
	};
}

int kernel_reply_open(const struct pending *pending, const struct descriptor *file)
{
	struct fuse_open_out reply = describe_open(file);
	int status = send_reply(pending->fs, pending->unique, 0, &reply, sizeof(reply));

	fuse_reply_none(pending->request);
	return status;
}

static int finish_timed(const struct pending *pending, void *body, size_t size, uint64_t now,
                        void (*end_lifetimes)(void *body, size_t size))
{
	struct fuse_out_header header = { (uint32_t)(sizeof(header) + size), 0, pending->unique };
	bool late;
	int status;

	timed_header = &header;
	late = clock_now() - now > REPLY_LAG;
	status = late ? -EINVAL : write_reply(pending->fs, &header, body, size);
	timed_header = NULL;
	if (status == -EINVAL) {
		end_lifetimes(body, size);
		status = send_reply(pending->fs, pending->unique, 0, body, size);
	}
	fuse_reply_none(pending->request);
	return status;
}

static void end_entry(void *body, size_t size UNUSED)
{
	struct fuse_entry_out *entry = body;

	entry->entry_valid = entry->attr_valid = 0;
	entry->entry_valid_nsec = entry->attr_valid_nsec = 0;
}

static void end_attributes(void *body, size_t size UNUSED)
{
	struct fuse_attr_out *attributes = body;

	attributes->attr_valid = 0;
	attributes->attr_valid_nsec = 0;
}

static void end_entries(void *body, size_t size)
{
	for (char *at = body; at < (char *)body + size;
	     at += FUSE_DIRENTPLUS_SIZE((struct fuse_direntplus *)at))
		end_entry(at, 0);
}

/* This is libfuse's one public way to put an entry into the kernel's format. */
static struct fuse_entry_out convert(const struct pending *pending,
                                     const struct fuse_entry_param *entry)
{
	struct fuse_direntplus listed;

	fuse_add_direntry_plus(pending->request, (char *)&listed, sizeof(listed), "", entry, 0);
	return listed.entry_out;
}

int kernel_reply_create(const struct pending *pending, const struct fuse_entry_param *entry,
                        const struct descriptor *file, uint64_t now)
{
	struct {
		struct fuse_entry_out entry;
		struct fuse_open_out open;
	} reply = { convert(pending, entry), describe_open(file) };

	return finish_timed(pending, &reply, sizeof(reply), now, end_entry);
}

int kernel_reply_entry(const struct pending *pending, const struct fuse_entry_param *entry,
                       uint64_t now)
{
	struct fuse_entry_out reply = convert(pending, entry);

	return finish_timed(pending, &reply, sizeof(reply), now, end_entry);
}

int kernel_reply_attributes(const struct pending *pending, const struct stat *stat, double lifetime,
                            uint64_t now)
{
	struct fuse_entry_out entry = convert(
		pending, &(struct fuse_entry_param){ .attr = *stat, .attr_timeout = lifetime });
	struct fuse_attr_out reply = { entry.attr_valid, entry.attr_valid_nsec,
		                       .attr = entry.attr };

	return finish_timed(pending, &reply, sizeof(reply), now, end_attributes);
}

int kernel_reply_entries(const struct pending *pending, void *entries, size_t size, uint64_t now)
{
	return finish_timed(pending, entries, size, now, end_entries);
}
