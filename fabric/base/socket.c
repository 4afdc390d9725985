#include "fabric/base/socket.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

socklen_t socket_address_size(const union socket_address *address)
{
	return address->any.sa_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
}

/* The port is at the same offset in both families. */
uint16_t socket_address_port(const union socket_address *address)
{
	return ntohs(address->v4.sin_port);
}

void socket_address_set_port(union socket_address *address, uint16_t port)
{
	address->v4.sin_port = htons(port);
}

bool socket_address_same_host(const union socket_address *left, const union socket_address *right)
{
	if (left->any.sa_family != right->any.sa_family)
		return false;
	return left->any.sa_family == AF_INET6
	               ? IN6_ARE_ADDR_EQUAL(&left->v6.sin6_addr, &right->v6.sin6_addr)
	               : left->v4.sin_addr.s_addr == right->v4.sin_addr.s_addr;
}

bool socket_address_is_loopback(const union socket_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool socket_address_is_wildcard(const union socket_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
	return address->v4.sin_addr.s_addr == INADDR_ANY;
}

struct address_text socket_address_format(const union socket_address *address)
{
	struct address plain = { .host = "?", .port = socket_address_port(address) };

	getnameinfo(&address->any, socket_address_size(address), plain.host, sizeof(plain.host),
	            NULL, 0, NI_NUMERICHOST);
	return address_format(&plain);
}

static union socket_address unmapped(union socket_address address)
{
	union socket_address v4 = { .v4 = { AF_INET, address.v6.sin6_port, { 0 }, { 0 } } };

	if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
		return address;
	v4.v4.sin_addr.s_addr = address.v6.sin6_addr.s6_addr32[3];
	return v4;
}

union socket_address socket_local_address(int fd)
{
	union socket_address address = { .v6 = { 0 } };

	getsockname(fd, &address.any, &(socklen_t){ sizeof(address) });
	return unmapped(address);
}

union socket_address socket_remote_address(int fd)
{
	union socket_address address = { .v6 = { 0 } };

	getpeername(fd, &address.any, &(socklen_t){ sizeof(address) });
	return unmapped(address);
}

union socket_address socket_source_for(const union socket_address *remote)
{
	union socket_address local = { .v6.sin6_family = remote->any.sa_family };
	int fd = socket(remote->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return local;
	if (!connect(fd, &remote->any, socket_address_size(remote)))
		getsockname(fd, &local.any, &(socklen_t){ sizeof(local) });
	close(fd);
	socket_address_set_port(&local, 0);
	return local;
}

void resolve(const struct address *address, bool by_name, struct resolution *result)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *list;

	hints.ai_flags = by_name ? 0 : AI_NUMERICHOST;
	memset(result, 0, sizeof(*result));
	result->status = getaddrinfo(address->host, NULL, &hints, &list);
	if (result->status)
		return;
	for (struct addrinfo *item = list; item && result->count < ARRAY_SIZE(result->addresses);
	     item = item->ai_next) {
		union socket_address *found = &result->addresses[result->count++];

		memcpy(found, item->ai_addr, MIN(item->ai_addrlen, sizeof(*found)));
		socket_address_set_port(found, address->port);
	}
	freeaddrinfo(list);
}

union socket_address socket_address_of(const char *host, uint16_t port)
{
	struct address address = { .port = port };
	struct resolution found;

	snprintf(address.host, sizeof(address.host), "%s", host);
	resolve(&address, false, &found);
	return found.status ? (union socket_address){ .v6 = { 0 } } : found.addresses[0];
}

void socket_end(int fd)
{
	shutdown(fd, SHUT_RDWR);
	close(fd);
}

bool subnet_of(const union socket_address *own, struct subnet *subnet)
{
	struct ifaddrs *all, *at;

	if (getifaddrs(&all))
		return false;
	for (at = all; at; at = at->ifa_next)
		if (at->ifa_addr && at->ifa_netmask &&
		    socket_address_same_host(own, (const union socket_address *)at->ifa_addr))
			break;
	*subnet = (struct subnet){ .address = *own };
	if (at)
		memcpy(&subnet->mask, at->ifa_netmask, socket_address_size(own));
	freeifaddrs(all);
	return at;
}

bool subnet_has(const struct subnet *subnet, const union socket_address *address)
{
	uint32_t differs = 0;

	if (address->any.sa_family != subnet->address.any.sa_family)
		return false;
	if (address->any.sa_family == AF_INET)
		return !((address->v4.sin_addr.s_addr ^ subnet->address.v4.sin_addr.s_addr) &
		         subnet->mask.v4.sin_addr.s_addr);
	for (size_t i = 0; i < ARRAY_SIZE(address->v6.sin6_addr.s6_addr32); i++)
		differs |= (address->v6.sin6_addr.s6_addr32[i] ^
		            subnet->address.v6.sin6_addr.s6_addr32[i]) &
		           subnet->mask.v6.sin6_addr.s6_addr32[i];
	return !differs;
}
