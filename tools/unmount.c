/* dmafs unmount */
#include "tools/commands.h"

#include <errno.h>
#include <limits.h>
#include <mntent.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

/* The last mount on a path is the one on top. */
static bool is_dmafs_mount(const char *path)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;
	bool found = false;

	while (table && (entry = getmntent(table)))
		if (!strcmp(entry->mnt_dir, path))
			found = !strcmp(entry->mnt_type, "fuse.dmafs");
	if (table)
		endmntent(table);
	return found;
}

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
	char typed[PATH_MAX], path[PATH_MAX];

	/* A trailing slash would make realpath() look inside, which a dead mount refuses. */
	snprintf(typed, sizeof(typed), "%s", config->path);
	for (size_t size = strlen(typed); size > 1 && typed[size - 1] == '/'; size--)
		typed[size - 1] = '\0';
	if (!realpath(typed, path))
		return fail(error, -errno, "cannot unmount %s: %m", config->path);
	if (!is_dmafs_mount(path))
		return fail(error, -EINVAL, "%s is not a dmafs mount", config->path);

	if (!umount2(path, UMOUNT_NOFOLLOW))
		return 0;
	if (errno == EPERM)
		return run_fusermount(path, error);
	return fail(error, -errno, "cannot unmount %s: %m%s", config->path,
	            errno == EBUSY ? "; fuser -vm shows what uses it" : "");
}
