/*
 * tcp keeps a socket that it has accepted, but not yet heard from, after the endpoint is closed,
 * and follows a freed pointer when that socket does speak (1.17 to 2.6). A client that gives up
 * while it connects, or any stranger, could crash us that way. libfabric has no call that reaches
 * those sockets, so we find them by their address.
 */
#include "fabric/transport/ofi/ofi.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

/* tcp looks at about this many sockets each time that it makes progress. */
#define SOCKETS_PER_PROGRESS 64

static bool is_bound_to(int fd, const union socket_address *address)
{
	union socket_address local = socket_local_address(fd);
	int type = 0;

	if (local.any.sa_family != address->any.sa_family ||
	    socket_address_port(&local) != socket_address_port(address) ||
	    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) ||
	    type != SOCK_STREAM)
		return false;
	return socket_address_is_wildcard(address) ||
	       !strcmp(socket_address_format(&local).text, socket_address_format(address).text);
}

void ofi_end_accepted_sockets(struct ofi_endpoint *endpoint)
{
	DIR *descriptors = opendir("/proc/self/fd");
	const struct dirent *entry;
	size_t count = 0;

	if (!descriptors)
		return;
	while ((entry = readdir(descriptors))) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (is_bound_to(fd, &endpoint->listening) && !shutdown(fd, SHUT_RDWR))
			count++;
	}
	closedir(descriptors);
	/* What they had already said is dealt with while the endpoint is still there. */
	for (size_t i = 0; i <= count / SOCKETS_PER_PROGRESS + 1; i++)
		ofi_progress(endpoint->base.transport, true);
}
