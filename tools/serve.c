/* dmafs serve */
#include "fabric/base/memory.h"
#include "fabric/server/keep.h"
#include "fabric/server/server.h"
#include "fabric/transport/transport.h"
#include "fabric/volume/volume.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"
#include "tools/common/head.h"
#include "tools/reload/reload.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

struct service {
	struct daemon daemon;
	struct server *server;
	struct keep *keep; /* or NULL */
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
	struct service *service = CONTAINER_OF(reload, struct service, reload);

	return reload_server(reload, service->server, &service->keep, next, error);
}

static int load(const struct service *service, struct error *error)
{
	int status;

	daemon_needs_time();
	status = server_load(service->server, service->keep, error);
	/* As with a mistake in the INI file, another start would not mend it. */
	if (status == -EBADMSG || status == -ENOSPC || status == -EEXIST)
		return EXIT_WRONG_CALL;
	return status ?: keep_begin(service->keep, error);
}

/* Returns whether the peer may end. */
static bool save(const struct service *service)
{
	struct error error;

	if (!service->keep)
		return true;
	daemon_needs_time();
	if (!server_save(service->server, service->keep, &error))
		return true;
	log_print(&program_log, LOG_ERR, "%s", error.text);
	log_print(&program_log, LOG_ERR,
	          "still serving, so that nothing is lost: mend that and send SIGTERM again, or "
	          "send SIGKILL to end without saving");
	return false;
}

static void log_dropped(const struct service *service)
{
	const struct config *running = reload_running(&service->reload);

	if (!service->keep)
		server_log_dropped(service->server);
	for (size_t i = 0; i < running->buffer_count; i++)
		if (!running->buffers[i].file && running->buffers[i].writable)
			log_print(&program_log, LOG_NOTICE, "dropped the contents of buffer %s",
			          running->buffers[i].name);
}

static int start(struct service *service, const struct config *config, struct error *error)
{
	struct server *server = service->server;
	int status = 0;

	if (config->volume) {
		daemon_needs_time();
		status = head_start(server, config->volume, error);
	}
	for (size_t i = 0; i < config->buffer_count && !status; i++)
		status = declared_add(server_declared(server), &config->buffers[i], error);
	if (!status && service->keep)
		status = load(service, error);
	if (!status && config->volume)
		status = volume_open(server_volume(server), error);
	if (status == -EINTR && service->daemon.told_to_stop)
		return 0;
	if (status || !config->ready_file)
		return status;
	status = write_ready_file(config->ready_file, server_address(server), error);
	if (status && service->keep)
		keep_cancel(service->keep);
	return status;
}

static int serve(struct service *service, const struct config *config, struct error *error)
{
	const struct volume *volume = server_volume(service->server);
	int status;
	log_print(&program_log, LOG_INFO, "serving on %s", server_address(service->server));
	daemon_ready(&service->daemon, reload_run, &service->reload);
	if (config->announce)
		config->announce(server_address(service->server));
	do
		loop_run(&service->daemon.loop);
	while (!save(service));
	daemon_stopping(&service->daemon);
	status = volume ? volume_check(volume, error) : 0;
	if (!status)
		log_dropped(service);
	if (config->ready_file)
		unlink(config->ready_file);
	/* As with a mistake in the INI file, a service manager must not start it again. */
	return status ? EXIT_WRONG_CALL : 0;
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
	/* A limit on the size of files is to fail a save, not to end the peer. */
	signal(SIGXFSZ, SIG_IGN);
	if (config->keep)
		status = keep_open(config->keep, &program_log, &service.keep, error);
	if (!status)
		status = server_create(&service.daemon.loop, &config->fabric, &settings,
		                       &service.server, error);
	if (!status)
		status = start(&service, config, error);
	if (!status && !service.daemon.told_to_stop)
		status = serve(&service, config, error);
	keep_close(service.keep);
	server_destroy(service.server);
	reload_destroy(&service.reload);
	daemon_destroy(&service.daemon);
	return status;
}
