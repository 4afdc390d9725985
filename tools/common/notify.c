/* It is one datagram, which is not worth making every host have libsystemd. */
#include "tools/common/notify.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* For any pool to be saved or loaded, and for an operator to mend a save that has failed. */
#define MORE_TIME (24 * 3600 * SECOND)

static int send_datagram(const char *path, const char *text)
{
	/* A busy manager is worth a short wait, but a stuck one must not stop the loop. */
	static const struct timeval time_limit = { .tv_sec = 1 };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);
	int fd, status = 0;

	if (length > sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, length);
	if (*path == '@')
		*address.sun_path = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time_limit, sizeof(time_limit)) ||
	    sendto(fd, text, strlen(text), 0, (const struct sockaddr *)&address,
	           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) < 0)
		status = -errno;
	close(fd);
	return status;
}

void notify_manager(enum service_state state, const struct log *log)
{
	const char *path = getenv("NOTIFY_SOCKET");
	char text[64];
	int status;

	if (!path || !*path)
		return;
	/* By the time, systemd knows that the reload is the one that it asked for. */
	if (state == SERVICE_RELOADING)
		snprintf(text, sizeof(text), "RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
		         clock_now() / MICROSECOND);
	else if (state == SERVICE_NEEDS_TIME)
		snprintf(text, sizeof(text), "EXTEND_TIMEOUT_USEC=%" PRIu64,
		         MORE_TIME / MICROSECOND);
	else
		snprintf(text, sizeof(text), "%s=1", state == SERVICE_READY ? "READY" : "STOPPING");
	status = send_datagram(path, text);
	if (status)
		log_print(log, LOG_WARNING,
		          "cannot reach the service manager at NOTIFY_SOCKET=%s: %s", path,
		          strerror(-status));
}
