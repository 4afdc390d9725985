#include "fabric/base/socket.h"

#include "fabric/base/thread.h"

#include <netdb.h>
#include <stdlib.h>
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

void resolve_now(const struct address *address, bool by_name, struct resolution *result)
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

/* The thread shares only a socket pair with the loop, so cancelling is closing one end. */
struct resolver {
	struct event readable;
	void (*done)(void *context, const struct resolution *result);
	void *context;
};

static void *run_lookup(void *argument)
{
	int fd = (int)(intptr_t)argument;
	struct resolution result;
	struct address address;

	if (recv(fd, &address, sizeof(address), 0) == sizeof(address)) {
		resolve_now(&address, true, &result);
		send(fd, &result, sizeof(result), MSG_NOSIGNAL);
	}
	close(fd);
	return NULL;
}

static void on_resolved(evutil_socket_t fd, short what UNUSED, void *argument)
{
	struct resolver *resolver = argument, finished = *resolver;
	struct resolution result;

	if (recv(fd, &result, sizeof(result), MSG_DONTWAIT) != sizeof(result))
		result = (struct resolution){ .status = EAI_AGAIN };
	resolver_cancel(resolver);
	finished.done(finished.context, &result);
}

struct resolver *resolver_start(struct loop *loop, const struct address *address,
                                void (*done)(void *, const struct resolution *), void *context)
{
	struct resolver *resolver = calloc(1, sizeof(*resolver));
	pthread_t thread;
	int ends[2];

	if (!resolver || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		free(resolver);
		return NULL;
	}
	resolver->done = done;
	resolver->context = context;
	event_assign(&resolver->readable, loop->base, ends[0], EV_READ, on_resolved, resolver);
	if (send(ends[0], address, sizeof(*address), 0) < 0 ||
	    event_add(&resolver->readable, NULL) ||
	    thread_start(&thread, run_lookup, (void *)(intptr_t)ends[1])) {
		close(ends[1]);
		resolver_cancel(resolver);
		return NULL;
	}
	pthread_detach(thread);
	return resolver;
}

void resolver_cancel(struct resolver *resolver)
{
	if (!resolver)
		return;
	event_del(&resolver->readable);
	close(event_get_fd(&resolver->readable));
	free(resolver);
}
