#include "fabric/server/backing.h"

#include "fabric/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#define BOUNCED_NAMES_SIZE 128

struct backing {
	struct buffer_traits traits;
	struct area area;   /* that we have mapped */
	struct areas areas; /* that one, or from malloc() a program's */
	int fd, zero_fd;    /* of a mapped file, and of /dev/zero if that is writable; else -1 */
	struct user_memory user; /* zero unless it is a program's */
	bool published;
	char bounced[BOUNCED_NAMES_SIZE]; /* the providers that cannot register it, each as "+NAME+"
	                                   */
};

static struct backing *create(struct buffer_traits traits, int *status, struct error *error)
{
	struct backing *backing = malloc(sizeof(*backing));

	*status = backing ? 0 : fail(error, -ENOMEM, "out of memory");
	if (backing)
		*backing = (struct backing){ .traits = traits, .fd = -1, .zero_fd = -1 };
	return backing;
}

static struct backing *keep_unless_failed(struct backing *backing, int status)
{
	if (status) {
		backing_free(backing);
		return NULL;
	}
	if (backing->area.size)
		backing->areas = (struct areas){ &backing->area, 1 };
	return backing;
}

struct backing *backing_allocate(uint64_t size, bool writable, int *status, struct error *error)
{
	struct backing *backing =
		create((struct buffer_traits){ .writable = writable }, status, error);

	if (!backing || !size)
		return backing;
	backing->area = (struct area){ .memory = memory_map(size, 0), .size = size };
	if (!backing->area.memory)
		*status = fail(error, -ENOMEM, "cannot get %" PRIu64 " MiB of memory: %m",
		               size / MIB);
	return keep_unless_failed(backing, *status);
}

static int map_file(struct backing *backing, const char *path, struct error *error)
{
	bool writable = backing->traits.writable;
	struct stat file;
	void *memory;

	backing->fd = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
	if (backing->fd < 0 || fstat(backing->fd, &file))
		return fail(error, -errno, "cannot open %s: %m", path);
	if (!S_ISREG(file.st_mode))
		return fail(error, -EINVAL, "%s is not a regular file", path);
	if (writable && (backing->zero_fd = open("/dev/zero", O_RDONLY | O_CLOEXEC)) < 0)
		return fail(error, -errno, "cannot open /dev/zero: %m");
	if (!file.st_size)
		return 0;
	memory = mmap(NULL, (size_t)file.st_size, PROT_READ | (writable ? PROT_WRITE : 0),
	              MAP_SHARED, backing->fd, 0);
	if (memory == MAP_FAILED)
		return fail(error, -errno, "cannot map %s: %m", path);
	backing->area = (struct area){ .memory = memory, .size = (size_t)file.st_size };
	return 0;
}

struct backing *backing_map_file(const char *path, bool writable, int *status, struct error *error)
{
	struct buffer_traits traits = {
		.writable = writable, .fixed = true, .may_shrink = true, .owner_changes = true
	};
	struct backing *backing = create(traits, status, error);

	if (backing)
		*status = map_file(backing, path, error);
	return keep_unless_failed(backing, *status);
}

/* Pieces that follow each other in memory share an area, and so a registration. */
static int take_pieces(struct areas *areas, const struct user_memory *user, struct error *error)
{
	struct area *last = NULL;

	areas->items = calloc(MAX(user->count, 1), sizeof(*areas->items));
	if (!areas->items)
		return fail(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < user->count; i++) {
		const struct iovec *piece = &user->pieces[i];

		if (!piece->iov_len)
			continue;
		if (!last || last->memory + last->size != piece->iov_base) {
			last = &areas->items[areas->count++];
			last->memory = piece->iov_base;
		}
		last->size += piece->iov_len;
	}
	return 0;
}

struct backing *backing_borrow(const struct user_memory *user, uint32_t tag, int *status,
                               struct error *error)
{
	struct buffer_traits traits = { .writable = user->writable,
		                        .fixed = !user->resizable,
		                        .owner_changes = true,
		                        .tag = tag };
	struct backing *backing = create(traits, status, error);

	if (backing) {
		backing->user = *user;
		*status = take_pieces(&backing->areas, user, error);
	}
	return keep_unless_failed(backing, *status);
}

void backing_publish(struct backing *backing)
{
	backing->published = true;
}

void backing_free(struct backing *backing)
{
	if (!backing)
		return;
	for (size_t i = 0; i < backing->areas.count; i++)
		area_revoke(&backing->areas.items[i]);
	if (backing->user.notify)
		free(backing->areas.items);
	else
		memory_unmap(backing->area.memory, backing->area.size);
	if (backing->fd >= 0)
		close(backing->fd);
	if (backing->zero_fd >= 0)
		close(backing->zero_fd);
	backing_notify(backing, BUFFER_GONE);
	free(backing);
}

const struct buffer_traits *backing_traits(const struct backing *backing)
{
	return &backing->traits;
}

struct areas backing_areas(struct backing *backing)
{
	return backing->areas;
}

/*
 * Before Linux 6.2 a card can pin only what is mapped writable. That does a file in memory no harm,
 * and its keys still allow only reading. Faulting its pages in first keeps its mtime as it is.
 */
static bool remap_writable(const struct backing *backing)
{
	const struct area *area = &backing->area;
	struct statfs filesystem;
	bool remapped;
	char path[64];
	int fd;

	if (backing->fd < 0 || fstatfs(backing->fd, &filesystem) ||
	    (filesystem.f_type != TMPFS_MAGIC && filesystem.f_type != HUGETLBFS_MAGIC))
		return false;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", backing->fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return false;
	remapped = mmap(area->memory, area->size, PROT_READ | PROT_WRITE,
	                MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) != MAP_FAILED;
	close(fd);
	return remapped;
}

int backing_register(struct backing *backing, struct transport *transport, struct error *error)
{
	enum access access = backing->traits.writable ? ACCESS_WRITE : ACCESS_READ;
	const struct transport_info *info = transport_info(transport);
	int status = 0;

	if (backing_is_bounced(backing, info))
		return fail(error, -EPERM, "%s cannot keep it read-only", info->name);
	for (size_t i = 0; i < backing->areas.count && !status; i++)
		status = transport_reserve(transport, &backing->areas.items[i], access, error);
	if (status == -EFAULT && access == ACCESS_READ && remap_writable(backing))
		status = transport_reserve(transport, &backing->area, access, error);
	if (status)
		backing_set_bounced(backing, info);
	return status;
}

bool backing_is_bounced(const struct backing *backing, const struct transport_info *transport)
{
	char word[sizeof(transport->name) + 2];

	if (transport->ignores_rights && !backing->traits.writable)
		return backing->areas.count;
	if (!*backing->bounced)
		return false;
	snprintf(word, sizeof(word), "+%s+", transport->name);
	return strstr(backing->bounced, word);
}

void backing_set_bounced(struct backing *backing, const struct transport_info *transport)
{
	size_t used = strlen(backing->bounced);

	snprintf(backing->bounced + used, sizeof(backing->bounced) - used, "+%s+", transport->name);
}

void backing_log_bounced(const struct log *log, const char *name, const struct error *why)
{
	log_print(log, LOG_WARNING, "buffer %s is served through a bounce buffer: %s", name,
	          why->text);
}

/* Left to the kernel, which gives EFAULT where memcpy() would meet a missing page and crash. */
int backing_copy(const struct backing *backing, uint64_t offset, void *bounce, size_t size,
                 bool write)
{
	typeof(process_vm_readv) *copy = write ? process_vm_writev : process_vm_readv;

	for (size_t i = 0; i < backing->areas.count && size; i++) {
		const struct area *area = &backing->areas.items[i];
		size_t skip = MIN(offset, area->size), part = MIN(size, area->size - skip);
		struct iovec near = { bounce, part }, far = { area->memory + skip, part };

		if (part && copy(getpid(), &near, 1, &far, 1, 0) != (ssize_t)part)
			return -EIO;
		offset -= skip;
		bounce = (char *)bounce + part;
		size -= part;
	}
	return size ? -EIO : 0;
}

bool backing_has_shrunk(const struct backing *backing)
{
	struct stat file;

	return backing->fd >= 0 &&
	       (fstat(backing->fd, &file) || (uint64_t)file.st_size < backing->area.size);
}

void backing_zero(const struct backing *backing, char *memory, uint64_t size, bool pinned)
{
	/* Dropping a program's pages would not zero a shared mapping, and might undo its pinning.
	 */
	if (backing->fd < 0) {
		memory_zero(memory, size, pinned || backing->user.notify);
		return;
	}
	/* Left to the kernel, which gives EFAULT where a store to a shrunk file gives SIGBUS. */
	for (ssize_t done = 0; size && done >= 0; memory += done, size -= (uint64_t)done)
		done = read(backing->zero_fd, memory, size);
}

int backing_dirty_file(const struct backing *backing)
{
	return backing->traits.writable ? backing->fd : -1;
}

void backing_notify(const struct backing *backing, enum buffer_event event)
{
	if (backing->published && backing->user.notify &&
	    (event != BUFFER_WRITTEN || backing->traits.tag))
		backing->user.notify(backing->user.owner, event);
}
