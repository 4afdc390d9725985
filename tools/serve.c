/* dmafs serve */
#include "fabric/base/memory.h"
#include "fabric/server/server.h"
#include "fabric/transport/transport.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"
#include "tools/reload/reload.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

struct service {
	struct daemon daemon;
	struct server *server;
	struct reload reload;
};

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

static int apply_reload(struct reload *reload, struct config *next, struct error *error)
{
	return reload_buffers(reload, CONTAINER_OF(reload, struct service, reload)->server, next,
	                      error);
}

static int serve(struct service *service, const struct config *config, struct error *error)
{
	struct server *server = service->server;
	int status = 0;

	for (size_t i = 0; i < config->buffer_count && !status; i++)
		status = declared_add(server_declared(server), &config->buffers[i], error);
	if (!status && config->ready_file)
		status = write_ready_file(config->ready_file, server_address(server), error);
	if (status)
		return status;
	log_print(&program_log, LOG_INFO, "serving on %s", server_address(server));
	daemon_ready(&service->daemon, reload_run, &service->reload);
	loop_run(&service->daemon.loop);
	daemon_stopping(&service->daemon);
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
	struct service service = {
		.reload = { .command = COMMAND_SERVE, .first = config, .apply = apply_reload },
	};
	/* A reload may bring the first one, and libfabric reads its environment only once. */
	bool maps_files = config->file != NULL;
	int status;

	for (size_t i = 0; i < config->buffer_count; i++) {
		maps_files |= config->buffers[i].file != NULL;
		count_buffer(&settings, &config->buffers[i]);
	}
	transport_prepare_environment(maps_files ? USE_MAPPED_FILES : USE_ORDINARY);
	status = daemon_init(&service.daemon, error);
	if (status)
		return status;
	status = server_create(&service.daemon.loop, &config->fabric, &settings, &service.server,
	                       error);
	if (!status)
		status = serve(&service, config, error);
	server_destroy(service.server);
	reload_destroy(&service.reload);
	daemon_destroy(&service.daemon);
	return status;
}
