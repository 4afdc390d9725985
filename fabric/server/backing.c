/* The buffers that a peer declares: zeroed memory, and mapped files. */
#include "fabric/server/internal.h"

#include "fabric/base/memory.h"
#include "fabric/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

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
	server->memory_left -= size;
	buffer->kind = BUFFER_DECLARED;
	if (!size)
		return 0;
	region->memory = memory_map(size, 0);
	region->size = size;
	if (!region->memory)
		return fail(error, -ENOMEM, "cannot get %" PRIu64 " MiB of memory: %m", size / MIB);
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
	LL_PREPEND2(server->files, buffer, backing->next_file);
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

static int back(struct buffer *buffer, const struct buffer_settings *settings, struct error *error)
{
	struct network *network = buffer->server->network;
	struct region *region;
	int status;

	buffer->backing = calloc(1, sizeof(*buffer->backing));
	if (!buffer->backing)
		return fail(error, -ENOMEM, "out of memory");
	buffer->backing->fd = -1;
	buffer->writable = settings->writable;
	region = &buffer->backing->region;
	status = settings->file ? map_file(buffer, settings->file, error)
	                        : map_memory(buffer, settings->size, error);
	if (status || !region->size)
		return status;
	if (extents_add(buffer, (struct span){ region, region->memory, region->size }))
		return fail(error, -ENOMEM, "out of memory");
	buffer->length = region->size;

	for (size_t i = 0; i < network_count(network) && !status; i++)
		status = transport_reserve(network_choice(network, i), region,
		                           buffer->writable ? ACCESS_WRITE : ACCESS_READ, error);
	return status;
}

int server_declare(struct server *server, const struct buffer_settings *settings,
                   struct error *error)
{
	struct node *node;
	int status = name_check(settings->name);

	if (!status && directory_find(server->root, settings->name))
		status = -EEXIST;
	if (status)
		return fail(error, status, "buffer %s: %s", settings->name, strerror(-status));
	node = node_create(server, S_IFREG | (settings->writable ? 0644 : 0444), NULL);
	if (!node)
		return fail(error, -ENOMEM, "out of memory");
	node->declared = true;

	status = back(node->buffer, settings, error);
	if (!status && directory_link(server->root, node, settings->name))
		status = fail(error, -ENOMEM, "out of memory");
	if (status) {
		node_release(server, node);
		error_format(error, "buffer %s: %s", settings->name, error->text);
	}
	return status;
}

void backing_free(struct buffer *buffer)
{
	struct backing *backing = buffer->backing;

	if (!backing)
		return;
	if (buffer->kind == BUFFER_FILE)
		LL_DELETE2(buffer->server->files, buffer, backing->next_file);
	region_revoke(&backing->region);
	memory_unmap(backing->region.memory, backing->region.size);
	if (backing->fd >= 0)
		close(backing->fd);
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
	struct buffer *buffer;

	LL_FOREACH2(server->files, buffer, backing->next_file)
	{
		bool shrunk = backing_check(buffer);

		if (shrunk && !buffer->backing->shrunk)
			cut_off_users(buffer);
		buffer->backing->shrunk = shrunk;
	}
	if (server->files)
		timer_start(&server->file_check, FILE_CHECK_INTERVAL);
}
