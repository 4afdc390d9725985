/* dmafs wait */
#include "fs/control.h"
#include "tools/commands.h"
#include "tools/common/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Opening a device can set it going, and the ioctl's number may mean something else to it. */
static int open_checked(int handle, const char *path, struct error *error)
{
	struct stat status;
	char link[32];
	int fd;

	if (fstat(handle, &status))
		return fail(error, -errno, "cannot open %s: %m", path);
	if (!S_ISREG(status.st_mode) || !mount_table_has_device(status.st_dev))
		return fail(error, -EINVAL,
		            "%s is not a file on a dmafs mount: name one such as "
		            "MOUNTPOINT/PEER/BUFFER",
		            path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	fd = open(link, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? fail(error, -errno, "cannot open %s: %m", path) : fd;
}

static int open_buffer(const char *path, struct error *error)
{
	int handle = open(path, O_PATH | O_CLOEXEC), fd;

	if (handle < 0)
		return fail(error, -errno, "cannot open %s: %m", path);
	fd = open_checked(handle, path, error);
	close(handle);
	return fd;
}

static const char *explain(int number)
{
	switch (number) {
	case ESTALE:
		return "the buffer was withdrawn, or its peer restarted";
	case EOPNOTSUPP:
	case ENOTTY:
		return "only a peer's buffers have a generation, and regions and status files have "
		       "none";
	default:
		return strerror(number);
	}
}

static bool has_lost_name(int fd, const char *path)
{
	struct stat opened, named;

	if (stat(path, &named))
		return errno == ENOENT;
	return !fstat(fd, &opened) &&
	       (named.st_dev != opened.st_dev || named.st_ino != opened.st_ino);
}

/*
 * A file that has lost its name may go on counting. The caller's next wait will be for its
 * successor, so it must be given that one's count.
 */
static int follow_name(const char *path, uint64_t *generation)
{
	struct error ignored;
	bool lost = true;
	int fd, status = 0;

	while (lost && !status && (fd = open_buffer(path, &ignored)) >= 0) {
		status = ioctl(fd, IOCTL_GENERATION, generation) ? -errno : 0;
		lost = has_lost_name(fd, path);
		close(fd);
	}
	return status;
}

/* After POLLERR, it is the ioctl that tells what is wrong. */
static int await_generation(int fd, const struct config *config, uint64_t *generation)
{
	uint64_t after;

	if (ioctl(fd, IOCTL_GENERATION, generation))
		return -errno;
	after = config->has_after ? config->after : *generation;
	while (!has_lost_name(fd, config->path)) {
		if (*generation > after)
			return 0;
		if (poll(&(struct pollfd){ .fd = fd, .events = POLLPRI }, 1, -1) < 0 ||
		    ioctl(fd, IOCTL_GENERATION, generation))
			return -errno;
	}
	return follow_name(config->path, generation);
}

int command_wait(const struct config *config, struct error *error)
{
	int fd = open_buffer(config->path, error), status;
	uint64_t generation;

	if (fd < 0)
		return fd;
	status = await_generation(fd, config, &generation);
	if (status)
		status = fail(error, status, "cannot wait for %s: %s", config->path,
		              explain(-status));
	else if (printf("%" PRIu64 "\n", generation) < 0 || fflush(stdout))
		status = fail(error, -errno, "cannot print the generation: %m");
	close(fd);
	return status;
}
