/* dmafs unmount */
#include "tools/commands.h"
#include "tools/common/mount_table.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

static int run_fusermount(const char *path, struct error *error)
{
	const char *arguments[] = { "fusermount3", "-u", "--", path, NULL };
	pid_t child;
	int status = posix_spawnp(&child, arguments[0], NULL, NULL, (char **)arguments, environ);

	if (status)
		return fail(error, -status, "cannot run fusermount3: %s", strerror(status));
	if (waitpid(child, &status, 0) != child || status)
		return fail(error, -EIO, "cannot unmount %s", path);
	return 0;
}

int command_unmount(const struct config *config, struct error *error)
{
	char path[PATH_MAX];
	int status = mount_table_find(config->path, path, error);

	if (status)
		return status;
	if (!umount2(path, UMOUNT_NOFOLLOW))
		return 0;
	if (errno == EPERM)
		return run_fusermount(path, error);
	return fail(error, -errno, "cannot unmount %s: %m%s", config->path,
	            errno == EBUSY ? "; fuser -vm shows what uses it" : "");
}
