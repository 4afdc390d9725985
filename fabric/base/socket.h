/* Socket addresses. */
#pragma once

#include "fabric/base/address.h"

#include <netinet/in.h>

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

socklen_t socket_address_size(const union socket_address *address);
uint16_t socket_address_port(const union socket_address *address);
void socket_address_set_port(union socket_address *address, uint16_t port);
bool socket_address_is_loopback(const union socket_address *address);
bool socket_address_is_wildcard(const union socket_address *address);
/* Whether they differ only in their ports. */
bool socket_address_same_host(const union socket_address *left, const union socket_address *right);
struct address_text socket_address_format(const union socket_address *address);

/* The two ends of a socket. IPv4 on an IPv6 socket is given as IPv4. */
union socket_address socket_local_address(int fd);
union socket_address socket_remote_address(int fd);

/* The address, with port 0, that this host would send to `remote` from. Sends nothing. */
union socket_address socket_source_for(const union socket_address *remote);

struct subnet {
	union socket_address address, mask;
};

/* That of one of this host's own addresses, whether its link is up or not. Or returns false. */
bool subnet_of(const union socket_address *own, struct subnet *subnet);
bool subnet_has(const struct subnet *subnet, const union socket_address *address);

struct resolution {
	int status; /* 0, or a code for gai_strerror() */
	unsigned count;
	union socket_address addresses[8];
};

/* Takes only a numeric address unless `by_name` is set, which may block. */
void resolve(const struct address *address, bool by_name, struct resolution *result);
/* It is zero unless the host is a numeric address. */
union socket_address socket_address_of(const char *host, uint16_t port);

/* Closes the socket for good, even if a child of the program still has a copy of it. */
void socket_end(int fd);
