/* dmafs mount */
#include "fs/fs.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"
#include "tools/reload/reload.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct mount {
	struct daemon daemon;
	struct client *client;
	struct fs *fs;
	struct reload reload;
};

static size_t count_peers(const struct client *client, enum peer_state state)
{
	size_t count = 0;

	for (size_t i = 0; i < client_peer_count(client); i++)
		count += peer_status(client_peer(client, i))->state == state;
	return count;
}

static void stop_when_up_or_down(void *context, struct peer *peer UNUSED)
{
	struct mount *mount = context;

	if (!count_peers(mount->client, PEER_CONNECTING))
		loop_stop(&mount->daemon.loop);
}

/* Each peer that is down has logged why. */
static int reach_peers(struct mount *mount, bool allow_offline, struct error *error)
{
	client_set_events(
		mount->client,
		(struct client_events){ .state_changed = stop_when_up_or_down, .context = mount });
	loop_run(&mount->daemon.loop);
	if (mount->daemon.told_to_stop)
		return fail(error, -EINTR, "stopped by a signal, with nothing mounted");
	if (!allow_offline &&
	    count_peers(mount->client, PEER_DOWN) == client_peer_count(mount->client))
		return fail(
			error, -EHOSTDOWN,
			"no peer can be reached, so nothing is mounted; -o allow_offline mounts "
			"anyway and keeps trying");
	return 0;
}

static void on_ready(void *context)
{
	struct mount *mount = context;

	daemon_ready(&mount->daemon, reload_run, &mount->reload);
	log_print(&program_log, LOG_INFO, "mounted on %s", mount->reload.mountpoint);
	if (mount->reload.first->announce)
		mount->reload.first->announce(mount->reload.mountpoint);
}

static enum environment_use use_of(const struct config *config)
{
	for (size_t i = 0; i < config->peer_count; i++) {
		const struct region_settings *region = config->peers[i].region;

		if (region &&
		    (strstr(region->provider, "rxm") || strstr(region->provider, "verbs")))
			return USE_FOREIGN_RXM;
	}
	return USE_ORDINARY;
}

static int apply_reload(struct reload *reload, struct config *next, struct error *error)
{
	struct mount *mount = CONTAINER_OF(reload, struct mount, reload);
	int status = reload_peers(reload, mount->fs, mount->client, next, error);

	if (!status && use_of(next) == USE_FOREIGN_RXM && use_of(reload->first) != USE_FOREIGN_RXM)
		log_print(&program_log, LOG_WARNING,
		          "a region on rxm may not connect until the mount is restarted, because "
		          "libfabric reads rxm's settings only once");
	return status;
}

static int run(const struct config *config, const char *path, struct error *error)
{
	struct mount mount = { .reload = { .command = COMMAND_MOUNT,
		                           .first = config,
		                           .mountpoint = path,
		                           .apply = apply_reload } };
	struct loop *loop = &mount.daemon.loop;
	int status = daemon_init(&mount.daemon, error);

	if (status)
		return status;
	transport_prepare_environment(use_of(config));
	status = client_create(loop, &config->fabric, config->mount.staging, config->peers,
	                       config->peer_count, &mount.client, error);
	if (!status) {
		client_take_leases(mount.client);
		status = reach_peers(&mount, config->mount.allow_offline, error);
	}
	if (!status)
		status = fs_mount(loop, mount.client, &config->mount, path, on_ready, &mount,
		                  &mount.fs, error);
	if (!status)
		loop_run(loop);
	daemon_stopping(&mount.daemon);
	fs_stop(mount.fs);
	client_destroy(mount.client);
	fs_unmount(mount.fs);
	reload_destroy(&mount.reload);
	daemon_destroy(&mount.daemon);
	return status;
}

int command_mount(const struct config *config, struct error *error)
{
	char path[PATH_MAX];
	struct stat place;
	int status = 0;

	if (!realpath(config->path, path) || stat(path, &place))
		return fail(error, -errno, "cannot mount on %s: %m%s", config->path,
		            errno == ENOTCONN
		                    ? "; a dead mount is there, which dmafs unmount removes"
		                    : "");
	if (!S_ISDIR(place.st_mode))
		return fail(error, -ENOTDIR, "cannot mount on %s: it is not a directory",
		            config->path);
	if (!config->foreground)
		status = daemon_fork(error);
	return status ? status : run(config, path, error);
}
