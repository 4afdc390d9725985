/* dmafs serve */
#include "fabric/base/memory.h"
#include "fabric/server/server.h"
#include "fabric/transport/transport.h"
#include "tools/commands.h"
#include "tools/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

/* Renamed into place, so that whoever finds the file finds all of it. */
static int write_ready_file(const char *path, const char *address, struct error *error)
{
	char draft[PATH_MAX + 32];
	int fd, status = 0;

	snprintf(draft, sizeof(draft), "%s.%d.new", path, getpid());
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0 || dprintf(fd, "%s\n", address) < 0 || rename(draft, path))
		status = fail(error, -errno, "cannot write the ready file %s: %m", path);
	if (fd >= 0 && status)
		unlink(draft);
	if (fd >= 0)
		close(fd);
	return status;
}

static int serve(struct loop *loop, struct server *server, const struct config *config,
                 struct error *error)
{
	int status = 0;

	for (size_t i = 0; i < config->buffer_count && !status; i++)
		status = server_declare(server, &config->buffers[i], error);
	if (!status && config->ready_file)
		status = write_ready_file(config->ready_file, server_address(server), error);
	if (status)
		return status;
	log_print(&loop->log, LOG_INFO, "serving on %s", server_address(server));
	loop_run(loop);
	if (config->ready_file)
		unlink(config->ready_file);
	return 0;
}

/* A file that is missing is reported when it is declared. */
static void count_buffer(struct server_settings *settings, const struct buffer_settings *buffer)
{
	struct stat file;
	uint64_t size =
		buffer->file && !stat(buffer->file, &file) ? (uint64_t)file.st_size : buffer->size;

	*(buffer->writable ? &settings->declared_writable : &settings->declared_read_only) +=
		roundup(size, page_size());
}

int command_serve(const struct config *config, struct error *error)
{
	struct server_settings settings = config->server;
	struct server *server = NULL;
	bool maps_files = false;
	struct daemon daemon;
	int status;

	for (size_t i = 0; i < config->buffer_count; i++) {
		maps_files |= config->buffers[i].file != NULL;
		count_buffer(&settings, &config->buffers[i]);
	}
	transport_prepare_environment(maps_files ? USE_MAPPED_FILES : USE_ORDINARY);
	status = daemon_init(&daemon, error);
	if (status)
		return status;
	status = server_create(&daemon.loop, &config->fabric, &settings, &server, error);
	if (!status)
		status = serve(&daemon.loop, server, config, error);
	server_destroy(server);
	daemon_destroy(&daemon);
	return status;
}
