/*
 * Two states in which libfabric's tcp provider cannot close an endpoint safely:
 *
 * - It keeps a socket that it has accepted but not yet heard from, and follows a freed pointer
 *   when that socket does speak (1.15 to 2.6).
 * - It frees a read twice if part of the reply has come (1.15 to 1.17), which corrupts its domain.
 *
 * It copes with a socket that ends, so we end them first. No call of libfabric reaches them, so
 * they are found by their addresses.
 */
#include "fabric/transport/ofi/ofi.h"

#include <stdlib.h>

/* tcp looks at about this many sockets each time that it makes progress. */
#define SOCKETS_PER_PROGRESS 64

/* What is left in a socket's buffer is read long before this. */
#define DRAIN_TIME_MAX (200 * MILLISECOND)

static bool matches(union socket_address found, const union socket_address *wanted)
{
	if (found.any.sa_family != wanted->any.sa_family ||
	    socket_address_port(&found) != socket_address_port(wanted))
		return false;
	return socket_address_is_wildcard(wanted) || socket_address_same_host(&found, wanted);
}

static bool belongs_to(const struct ofi_endpoint *endpoint, int fd, bool outgoing_too)
{
	int type = 0;

	if (!matches(socket_local_address(fd), &endpoint->listening) &&
	    !(outgoing_too && matches(socket_remote_address(fd), &endpoint->connected)))
		return false;
	return !getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) &&
	       type == SOCK_STREAM;
}

static size_t shut_down_sockets(const struct ofi_endpoint *endpoint, bool outgoing_too)
{
	DIR *descriptors = ofi_transport(endpoint->base.transport)->descriptors;
	const struct dirent *entry;
	size_t count = 0;

	if (!descriptors)
		return 0;
	rewinddir(descriptors);
	while ((entry = readdir(descriptors))) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		count += belongs_to(endpoint, fd, outgoing_too) && !shutdown(fd, SHUT_RDWR);
	}
	return count;
}

int ofi_prepare_sockets(struct ofi_transport *transport, const struct log *log, struct error *error)
{
	transport->descriptors = opendir("/proc/self/fd");
	if (transport->descriptors)
		return 0;
	if (errno != ENOENT && errno != EACCES)
		return fail(error, -errno, "cannot open /proc/self/fd: %m");
	log_print(log, LOG_WARNING,
	          "cannot open /proc/self/fd: %m; without it, a connection that ends at the wrong "
	          "moment can crash libfabric's tcp");
	return 0;
}

void ofi_end_sockets(struct ofi_endpoint *endpoint)
{
	struct transport *transport = endpoint->base.transport;
	bool drain = (ofi_transport(transport)->quirks->flags & QUIRK_FREES_READ_TWICE) &&
	             endpoint_unfinished(&endpoint->base);
	size_t rounds = shut_down_sockets(endpoint, drain) / SOCKETS_PER_PROGRESS + 2;
	uint64_t deadline = clock_now() + DRAIN_TIME_MAX;

	ofi_wake(&endpoint->base);
	while (rounds--)
		ofi_progress(transport, true);
	while (drain && endpoint_unfinished(&endpoint->base) && clock_now() < deadline)
		ofi_progress(transport, true);
}
