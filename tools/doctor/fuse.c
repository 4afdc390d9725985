/* Whether this user can make a FUSE mount here. */
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DEVICE "/dev/fuse"
#define DEVICE_NUMBER makedev(10, 229)
#define HELPER "fusermount3"

#define GET_DEVICE "run modprobe fuse as root, or start the container with --device " DEVICE

static void check_fuse_device(struct doctor *doctor)
{
	int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
	struct stat device;

	if (fd < 0)
		doctor_report(doctor, DEVICE, VERDICT_FAIL,
		              errno == EACCES ? "run chmod 666 " DEVICE " as root" : GET_DEVICE,
		              "cannot open it: %m");
	else if (fstat(fd, &device) || !S_ISCHR(device.st_mode) || device.st_rdev != DEVICE_NUMBER)
		doctor_report(doctor, DEVICE, VERDICT_FAIL, GET_DEVICE, "it is not FUSE's device");
	else if (!prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN))
		doctor_report(doctor, DEVICE, VERDICT_FAIL,
		              "start the container with --cap-add SYS_ADMIN",
		              "it opens, but nothing here may mount, not even as root");
	else
		doctor_report(doctor, DEVICE, VERDICT_OK, NULL, "it opens");
	if (fd >= 0)
		close(fd);
}

static bool find_helper(char path[PATH_MAX])
{
	const char *folders = getenv("PATH");

	for (const char *at = folders ? folders : _PATH_DEFPATH; *at; at += strspn(at, ":")) {
		int size = (int)strcspn(at, ":");

		snprintf(path, PATH_MAX, "%.*s/" HELPER, size, at);
		if (!access(path, X_OK))
			return true;
		at += size;
	}
	return false;
}

static bool is_setuid_root(const char *path)
{
	struct statvfs filesystem;
	struct stat file;

	return !stat(path, &file) && file.st_mode & S_ISUID && !file.st_uid &&
	       !statvfs(path, &filesystem) && !(filesystem.f_flag & ST_NOSUID);
}

static void check_fusermount(struct doctor *doctor)
{
	enum verdict verdict = geteuid() ? VERDICT_FAIL : VERDICT_WARN;
	char path[PATH_MAX];

	if (!find_helper(path))
		doctor_report(
			doctor, HELPER, verdict, "install the package that has it, usually fuse3",
			"it is not on the PATH, so only root can mount, and without auto_unmount");
	else if (!is_setuid_root(path))
		doctor_report(
			doctor, HELPER, verdict,
			"as root, chown root and chmod u+s it, on a filesystem without nosuid",
			"%s is not setuid root, so only root can mount", path);
	else if (geteuid() && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		doctor_report(doctor, HELPER, verdict,
		              "run without NoNewPrivileges= or no-new-privileges, or mount as root",
		              "this process may not gain privileges, so %s cannot mount", path);
	else if (access(_PATH_MOUNTED, R_OK))
		doctor_report(doctor, HELPER, VERDICT_WARN,
		              "run ln -s ../proc/self/mounts " _PATH_MOUNTED " as root",
		              "it cannot unmount without " _PATH_MOUNTED);
	else
		doctor_report(doctor, HELPER, VERDICT_OK, NULL, "%s is setuid root", path);
}

bool check_fuse(struct doctor *doctor)
{
	unsigned failures = doctor->failures;

	check_fuse_device(doctor);
	check_fusermount(doctor);
	/* Without the table of mounts, fusermount3 could not end a trial mount. */
	return doctor->failures == failures && (!geteuid() || !access(_PATH_MOUNTED, R_OK));
}
