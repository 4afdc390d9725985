#include "fs/threads.h"

#include "fabric/base/util.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATUS_MAX 16384

#define SIGNAL_BIT(number) (1UL << ((number)-1))

/* The kernel turns a fatal signal into SIGKILL only if no other was pending. */
static bool has_fatal_signal(const char *status)
{
	const unsigned long harmless = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) |
	                               SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |
	                               SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) |
	                               SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
	static const char *const labels[] = { "\nSigPnd:", "\nShdPnd:", "\nSigBlk:", "\nSigIgn:",
		                              "\nSigCgt:" };
	unsigned long masks[ARRAY_SIZE(labels)];

	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		const char *line = strstr(status, labels[i]);

		masks[i] = line ? strtoul(line + strlen(labels[i]), NULL, 16) : 0;
	}
	return (masks[0] | masks[1]) & ~(masks[2] | masks[3] | masks[4] | harmless);
}

/* An exiting thread gives up its memory before it closes its files. */
static bool is_exiting(const char *status)
{
	return !strstr(status, "\nVmSize:");
}

/*
 * Of the files in /proc/PID, only status may be read here. On some kernels others wait for a lock
 * that execve() holds while it closes files, and so while it waits for our reply.
 */
static bool read_status(pid_t thread, char status[STATUS_MAX])
{
	char path[64];
	ssize_t size;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/status", thread);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	size = read(fd, status, STATUS_MAX - 1);
	close(fd);
	status[MAX(size, 0)] = '\0';
	return size > 0;
}

bool thread_is_dying(pid_t thread, bool or_exiting)
{
	char status[STATUS_MAX];

	return read_status(thread, status) &&
	       (has_fatal_signal(status) || (or_exiting && is_exiting(status)));
}

bool thread_is_asleep(pid_t thread)
{
	char status[STATUS_MAX];

	return !read_status(thread, status) ||
	       !(strstr(status, "\nState:\tR") || strstr(status, "\nState:\tD"));
}
