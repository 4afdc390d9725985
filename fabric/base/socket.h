/* Socket addresses, and finding them by name without blocking the loop. */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/loop.h"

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
struct address_text socket_address_format(const union socket_address *address);

/* The two ends of a socket. IPv4 on an IPv6 socket is given as IPv4. */
union socket_address socket_local_address(int fd);
union socket_address socket_remote_address(int fd);

struct resolution {
	int status; /* 0, or a code for gai_strerror() */
	unsigned count;
	union socket_address addresses[8];
};

/* Takes only a numeric address unless `by_name` is set, which may block. */
void resolve_now(const struct address *address, bool by_name, struct resolution *result);

/* A lookup on a thread of its own, so that every source in nsswitch.conf counts. */
struct resolver;

/* `done` is called from the loop, and the resolver is gone by then. NULL: out of resources. */
struct resolver *resolver_start(struct loop *loop, const struct address *address,
                                void (*done)(void *, const struct resolution *), void *context);
void resolver_cancel(struct resolver *resolver);
