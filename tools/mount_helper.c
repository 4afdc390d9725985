/* The program as mount(8)'s helper, which is what makes fstab and mount -t dmafs work. */
#include "config/helper_call.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"
#include "tools/common/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* mount(8) hands these on as its own. */
#define MOUNT_EXIT_USAGE 1
#define MOUNT_EXIT_FAILURE 32

static int enter_namespace(const char *path, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC), status = 0;

	if (fd < 0 || setns(fd, CLONE_NEWNS))
		status = fail(error, -errno, "cannot enter the mount namespace %s: %m", path);
	if (fd >= 0)
		close(fd);
	return status;
}

/* mount(8) takes HOME out of the environment, and an ordinary user's key is there. */
static void restore_home(void)
{
	const struct passwd *user = geteuid() && !getenv("HOME") ? getpwuid(geteuid()) : NULL;

	if (user)
		setenv("HOME", user->pw_dir, 0);
}

static int load(struct config *config, struct helper_call *call, struct error *error)
{
	int status = config_load(config, COMMAND_MOUNT, call->argc, call->argv, error);

	if (status == -EISDIR)
		error_format(error,
		             "%s; if that is a peer's name, which mount took for a path here, use "
		             "mount --no-canonicalize",
		             error->text);
	config->mount.source = call->source;
	return status;
}

static int mount_once(const struct config *config, const struct helper_call *call,
                      struct error *error)
{
	char path[PATH_MAX];

	if (!call->fake && !mount_table_find(config->path, path, error))
		return fail(error, -EBUSY, "dmafs is already mounted on %s; unmount it first",
		            path);
	if (call->verbose)
		log_print(&program_log, LOG_INFO, "%s %s on %s",
		          call->fake ? "would mount" : "mounting", call->source, config->path);
	restore_home();
	return call->fake ? 0 : command_mount(config, error);
}

int mount_helper_main(int argc, char **argv)
{
	struct config config = { 0 };
	struct helper_call call;
	struct error error;
	int status = helper_call_parse(&call, argc, argv, &error), exit_status;

	if (!status && call.help) {
		puts("Usage: " HELPER_USAGE "\n\n"
		     "Run by mount(8) for the types dmafs and fuse.dmafs. The source is peers "
		     "joined by\n"
		     "commas, or the path of an INI file. dmafs mount --help lists the options.");
		return EXIT_SUCCESS;
	}
	if (!status && call.namespace)
		status = enter_namespace(call.namespace, &error);
	if (!status)
		status = load(&config, &call, &error);
	exit_status = status == -EINVAL ? MOUNT_EXIT_USAGE : MOUNT_EXIT_FAILURE;
	if (!status)
		status = mount_once(&config, &call, &error);
	if (status)
		log_print(&program_log, LOG_ERR, "%s", error.text);
	config_free(&config);
	free(call.options);
	return status ? exit_status : EXIT_SUCCESS;
}
