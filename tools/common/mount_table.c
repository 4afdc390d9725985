#include "tools/common/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#define TYPE "fuse.dmafs"

/* The last mount on a path is the one on top. */
static bool is_dmafs_mount(const char *path)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	char line[8 * PATH_MAX];
	struct mntent entry;
	bool found = false;

	while (table && getmntent_r(table, &entry, line, sizeof(line)))
		if (!strcmp(entry.mnt_dir, path))
			found = !strcmp(entry.mnt_type, TYPE);
	if (table)
		endmntent(table);
	return found;
}

/* The table escapes spaces in paths, so neither pattern can match inside one. */
bool mount_table_has_device(dev_t device)
{
	FILE *table = fopen("/proc/self/mountinfo", "re");
	char number[32], *line = NULL;
	bool found = false;
	size_t room = 0;

	snprintf(number, sizeof(number), " %u:%u /", major(device), minor(device));
	while (table && !found && getline(&line, &room, table) > 0)
		found = strstr(line, number) && strstr(line, " - " TYPE " ");
	free(line);
	if (table)
		fclose(table);
	return found;
}

int mount_table_find(const char *typed, char path[PATH_MAX], struct error *error)
{
	char bare[PATH_MAX];

	/* A trailing slash would make realpath() look inside, which a dead mount refuses. */
	snprintf(bare, sizeof(bare), "%s", typed);
	for (size_t size = strlen(bare); size > 1 && bare[size - 1] == '/'; size--)
		bare[size - 1] = '\0';
	if (!realpath(bare, path))
		return fail(error, -errno, "cannot find %s: %m", typed);
	if (!is_dmafs_mount(path))
		return fail(error, -EINVAL,
		            "%s is not a dmafs mount; findmnt -t fuse.dmafs lists those there are",
		            typed);
	return 0;
}

int mount_table_open(const char *typed, const char *name, struct error *error)
{
	char path[PATH_MAX], file[2 * PATH_MAX];
	int fd, status = mount_table_find(typed, path, error);

	if (status)
		return status;
	snprintf(file, sizeof(file), "%s/%s", path, name);
	fd = open(file, O_RDONLY | O_CLOEXEC);
	if (fd >= 0)
		return fd;
	if (errno == ENOTCONN || errno == ECONNABORTED)
		return fail(error, -errno,
		            "the daemon of %s is dead: run dmafs unmount on it, and mount again",
		            typed);
	return fail(error, -errno, "cannot open %s: %m%s", file,
	            errno == EACCES ? "; without allow_other, only the user who mounted it can"
	                            : "");
}

static int run_fusermount(const char *path, bool lazily, struct error *error)
{
	const char *arguments[] = { "fusermount3", lazily ? "-uz" : "-u", "--", path, NULL };
	pid_t child;
	int status = posix_spawnp(&child, arguments[0], NULL, NULL, (char **)arguments, environ);

	if (status)
		return fail(error, -status, "cannot run fusermount3: %s", strerror(status));
	if (waitpid(child, &status, 0) != child || status)
		return fail(error, -EIO, "cannot unmount %s", path);
	return 0;
}

int mount_table_unmount(const char *typed, bool lazily, struct error *error)
{
	char path[PATH_MAX];
	int status = mount_table_find(typed, path, error);

	if (status)
		return status;
	if (!umount2(path, UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0)))
		return 0;
	if (errno == EPERM)
		return run_fusermount(path, lazily, error);
	return fail(error, -errno, "cannot unmount %s: %m%s", typed,
	            errno == EBUSY ? "; fuser -vm shows what uses it" : "");
}
