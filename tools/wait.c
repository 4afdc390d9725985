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

/* A file hears of its own rename, but not of a change to a directory or link on its path. */
#define PATH_CHECK_MS 1000
#define OPEN_TRIES 8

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
		            "MOUNTPOINT/PEER/FILE",
		            path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	fd = open(link, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? fail(error, -errno, "cannot open %s: %m", path) : fd;
}

/* The file may be replaced between the two opens. */
static int open_buffer(const char *path, struct error *error)
{
	int fd = -ESTALE;

	for (unsigned i = 0; i < OPEN_TRIES && fd == -ESTALE; i++) {
		int handle = open(path, O_PATH | O_CLOEXEC);

		if (handle < 0)
			return fail(error, -errno, "cannot open %s: %m", path);
		fd = open_checked(handle, path, error);
		close(handle);
	}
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

static int cannot_wait(const char *path, struct error *error)
{
	int number = errno;

	return fail(error, -number, "cannot wait for %s: %s", path, explain(number));
}

static bool leads_nowhere(int number)
{
	return number == ENOENT || number == ENOTDIR || number == ELOOP;
}

static bool has_lost_name(int fd, const char *path)
{
	struct stat opened, named;

	if (stat(path, &named))
		return leads_nowhere(errno);
	return !fstat(fd, &opened) &&
	       (named.st_dev != opened.st_dev || named.st_ino != opened.st_ino);
}

/*
 * A file that has lost its name may go on counting. The caller's next wait will be for its
 * successor, so it must be given that one's count.
 */
static int follow_name(const char *path, uint64_t *generation, struct error *error)
{
	bool lost = true;
	int status = 0;

	while (lost && !status) {
		int fd = open_buffer(path, error);

		if (fd < 0)
			return leads_nowhere(-fd) ? 0 : fd;
		if (ioctl(fd, IOCTL_GENERATION, generation))
			status = cannot_wait(path, error);
		lost = has_lost_name(fd, path);
		close(fd);
	}
	return status;
}

/* After POLLERR, it is the ioctl that tells what is wrong. */
static int await_generation(int fd, const struct config *config, uint64_t *generation,
                            struct error *error)
{
	uint64_t after;

	if (ioctl(fd, IOCTL_GENERATION, generation))
		return cannot_wait(config->path, error);
	after = config->has_after ? config->after : *generation;
	while (!has_lost_name(fd, config->path)) {
		int ready;

		if (*generation > after)
			return 0;
		ready = poll(&(struct pollfd){ .fd = fd, .events = POLLPRI }, 1, PATH_CHECK_MS);
		if (ready < 0 || (ready && ioctl(fd, IOCTL_GENERATION, generation)))
			return cannot_wait(config->path, error);
	}
	/* The loss may have been seen before its news came, which may be an error. */
	if (ioctl(fd, IOCTL_GENERATION, generation))
		return cannot_wait(config->path, error);
	return follow_name(config->path, generation, error);
}

int command_wait(const struct config *config, struct error *error)
{
	int fd = open_buffer(config->path, error), status;
	uint64_t generation;

	if (fd < 0)
		return fd;
	status = await_generation(fd, config, &generation, error);
	if (!status && (printf("%" PRIu64 "\n", generation) < 0 || fflush(stdout)))
		status = fail(error, -errno, "cannot print the generation: %m");
	close(fd);
	return status;
}
