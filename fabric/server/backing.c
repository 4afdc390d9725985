/* The buffers that a peer declares: zeroed memory, mapped files, and a program's own memory. */
#include "fabric/server/internal.h"

#include "fabric/base/memory.h"
#include "fabric/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#define FILE_CHECK_INTERVAL (250 * MILLISECOND)

static int map_memory(struct buffer *buffer, uint64_t size, struct error *error)
{
	struct server *server = buffer->server;
	struct region *region = &buffer->backing->region;

	/* Pages are touched on first use, so a peer that took too much would be killed later. */
	if (size > server->memory_left)
		return fail(error, -ENOMEM,
		            "%" PRIu64 " MiB is more than the %" PRIu64 " MiB of memory available",
		            size / MIB, server->memory_left / MIB);
	if (!size)
		return 0;
	region->memory = memory_map(size, 0);
	if (!region->memory)
		return fail(error, -ENOMEM, "cannot get %" PRIu64 " MiB of memory: %m", size / MIB);
	region->size = size;
	server->memory_left -= size;
	return 0;
}

static int map_file(struct buffer *buffer, const char *path, struct error *error)
{
	struct server *server = buffer->server;
	struct backing *backing = buffer->backing;
	struct stat file;
	void *memory;

	backing->fd = open(path, (buffer->writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
	if (backing->fd < 0 || fstat(backing->fd, &file))
		return fail(error, -errno, "cannot open %s: %m", path);
	if (!S_ISREG(file.st_mode))
		return fail(error, -EINVAL, "%s is not a regular file", path);
	if (server->zero_fd < 0)
		server->zero_fd = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	if (server->zero_fd < 0)
		return fail(error, -errno, "cannot open /dev/zero: %m");

	buffer->kind = BUFFER_FILE;
	buffer->fixed = true;
	timer_ensure(&server->file_check, FILE_CHECK_INTERVAL);
	if (!file.st_size)
		return 0;
	memory = mmap(NULL, (size_t)file.st_size, PROT_READ | (buffer->writable ? PROT_WRITE : 0),
	              MAP_SHARED, backing->fd, 0);
	if (memory == MAP_FAILED)
		return fail(error, -errno, "cannot map %s: %m", path);
	backing->region = (struct region){ .memory = memory, .size = (size_t)file.st_size };
	return 0;
}

/* Gives a buffer that has neither memory nor a name yet. */
static int begin(struct server *server, const char *name, bool writable, struct buffer **made,
                 struct error *error)
{
	int status = name_check(name);
	struct backing *backing;
	struct node *node;

	if (!status && directory_find(server->root, name))
		status = -EEXIST;
	if (status)
		return fail(error, status, "buffer %s: %s", name, strerror(-status));
	backing = calloc(1, sizeof(*backing));
	node = backing ? node_create(server, S_IFREG | (writable ? 0644 : 0444), NULL) : NULL;
	if (!node) {
		free(backing);
		return fail(error, -ENOMEM, "out of memory");
	}
	node->declared = true;
	*made = backing->buffer = node->buffer;
	backing->fd = -1;
	DL_APPEND(server->declared, backing);
	node->buffer->kind = BUFFER_DECLARED;
	node->buffer->backing = backing;
	node->buffer->writable = writable;
	return 0;
}

/*
 * Before Linux 6.2 a card can pin only what is mapped writable. That does a file in memory no harm,
 * and its keys still allow only reading. Faulting its pages in first keeps its mtime as it is.
 */
static bool remap_writable(const struct backing *backing)
{
	const struct region *region = &backing->region;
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
	remapped = mmap(region->memory, region->size, PROT_READ | PROT_WRITE,
	                MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) != MAP_FAILED;
	close(fd);
	return remapped;
}

static int register_with(struct buffer *buffer, struct transport *transport, struct error *error)
{
	enum access access = buffer->writable ? ACCESS_WRITE : ACCESS_READ;
	int status = transport_reserve(transport, &buffer->backing->region, access, error);

	if (status == -EFAULT && !buffer->writable && remap_writable(buffer->backing))
		status = transport_reserve(transport, &buffer->backing->region, access, error);
	return status;
}

static int use_memory(struct buffer *buffer, struct error *error)
{
	struct network *network = buffer->server->network;
	struct region *region = &buffer->backing->region;
	int status = 0;

	if (!region->size)
		return 0;
	if (extents_add(buffer, (struct span){ region, region->memory, region->size }))
		return fail(error, -ENOMEM, "out of memory");
	buffer->length = region->size;
	for (size_t i = 0; i < network_count(network) && !status; i++)
		status = register_with(buffer, network_choice(network, i), error);
	return status;
}

/* `status` is that of getting its memory. The buffer is freed if anything has failed. */
static int publish(struct buffer *buffer, const char *name, int status, struct error *error)
{
	struct server *server = buffer->server;

	if (!status)
		status = use_memory(buffer, error);
	if (!status && directory_link(server->root, buffer->node, name))
		status = fail(error, -ENOMEM, "out of memory");
	if (status) {
		node_release(server, buffer->node);
		error_format(error, "buffer %s: %s", name, error->text);
	}
	return status;
}

int server_declare(struct server *server, const struct buffer_settings *settings,
                   struct error *error)
{
	struct buffer *buffer;
	int status = begin(server, settings->name, settings->writable, &buffer, error);

	if (status)
		return status;
	status = settings->file ? map_file(buffer, settings->file, error)
	                        : map_memory(buffer, settings->size, error);
	return publish(buffer, settings->name, status, error);
}

int server_lend(struct server *server, const struct loan *loan, struct buffer **lent,
                struct error *error)
{
	struct buffer *buffer;
	int status = begin(server, loan->name, loan->writable, &buffer, error);

	if (status)
		return status;
	buffer->kind = BUFFER_LENT;
	buffer->fixed = !loan->resizable;
	buffer->backing->region = (struct region){ .memory = loan->memory, .size = loan->size };
	if (loan->tells_of_writes && tag_assign(buffer->backing))
		status = fail(error, -ENOMEM, "out of memory");
	status = publish(buffer, loan->name, status, error);
	if (status)
		return status;
	buffer->backing->tell = loan->tell;
	buffer->backing->owner = loan->owner;
	*lent = buffer;
	return 0;
}

struct buffer *server_find(struct server *server, const char *name)
{
	const struct node *node = directory_find(server->root, name);

	return node && node->declared ? node->buffer : NULL;
}

/* With the node gone, whatever is asked of it through a descriptor gives ESTALE. */
static void end_withdrawn(struct buffer *buffer)
{
	while (buffer->holds)
		hold_free(buffer->holds);
	node_unpin(buffer->node);
}

void server_withdraw(struct buffer *buffer)
{
	struct server *server = buffer->server;
	struct backing *backing = buffer->backing;

	directory_unlink(buffer->node);
	buffer->node->pins++;
	backing->withdrawn = true;
	DL_DELETE(server->declared, backing);
	DL_APPEND(server->withdrawn, backing);
	buffer_retire(buffer);
	if (!buffer->holds)
		end_withdrawn(buffer);
}

void backings_end_withdrawn(void *context)
{
	struct server *server = context;
	struct backing *backing, *next;

	DL_FOREACH_SAFE(server->withdrawn, backing, next)
		if (!buffer_is_granted(backing->buffer))
			end_withdrawn(backing->buffer);
}

void backing_free(struct buffer *buffer)
{
	struct backing *backing = buffer->backing;
	struct server *server = buffer->server;

	if (!backing)
		return;
	if (backing->withdrawn)
		DL_DELETE(server->withdrawn, backing);
	else
		DL_DELETE(server->declared, backing);
	if (backing->tag)
		HASH_DEL(server->tagged, backing);
	region_revoke(&backing->region);
	if (buffer->kind != BUFFER_LENT)
		memory_unmap(backing->region.memory, backing->region.size);
	if (buffer->kind == BUFFER_DECLARED)
		server->memory_left += backing->region.size;
	if (backing->fd >= 0)
		close(backing->fd);
	buffer_tell(buffer, BUFFER_GONE);
	free(backing);
}

int backing_check(struct buffer *buffer)
{
	struct stat file;

	if (buffer->kind != BUFFER_FILE)
		return 0;
	return fstat(buffer->backing->fd, &file) || (uint64_t)file.st_size < buffer->length ? -EIO
	                                                                                    : 0;
}

/* A transfer that met the missing pages never completes, so a recall would only wait. */
static void cut_off_users(struct buffer *buffer)
{
	struct hold *hold;

	log_print(&buffer->server->loop->log, LOG_WARNING,
	          "buffer %s: its file has shrunk, and gives errors until it has %" PRIu64
	          " bytes again",
	          buffer->node->name, buffer->length);
	DL_FOREACH(buffer->holds, hold)
		if (hold->granted)
			connection_end(hold->session->connection, "it was using that buffer");
}

void backings_check(void *context)
{
	struct server *server = context;
	struct backing *backing;

	DL_FOREACH(server->declared, backing) {
		bool shrunk = backing_check(backing->buffer);

		if (shrunk && !backing->shrunk)
			cut_off_users(backing->buffer);
		backing->shrunk = shrunk;
		if (backing->buffer->kind == BUFFER_FILE)
			timer_ensure(&server->file_check, FILE_CHECK_INTERVAL);
	}
}
