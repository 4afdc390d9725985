#include "fabric/base/address.h"

#include "fabric/base/quantity.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool is_name(const char *text)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS ".-_";

	return *text && !text[strspn(text, allowed)];
}

/* With or without the interface of a link-local address: fe80::1%eth0. */
static bool is_ipv6(const char *host)
{
	const char *zone = strchrnul(host, '%');
	char bare[INET6_ADDRSTRLEN] = "";
	struct in6_addr parsed;

	if ((size_t)(zone - host) >= sizeof(bare) || (*zone && !is_name(zone + 1)))
		return false;
	memcpy(bare, host, (size_t)(zone - host));
	return inet_pton(AF_INET6, bare, &parsed) == 1;
}

static const char *host_fault(const char *host, bool bracketed)
{
	struct in_addr parsed;

	if (bracketed)
		return is_ipv6(host) ? NULL : "brackets are for an IPv6 address, as in [::1]:7433";
	if (!*host)
		return "the host is missing";
	if (!is_name(host))
		return "a host has only letters, digits, dots, hyphens and underscores";
	/* The resolver would read 10.0.0.010 as 10.0.0.8, and a lone port as an address. */
	if (!host[strspn(host, DIGITS ".")] && inet_pton(AF_INET, host, &parsed) != 1)
		return "an IPv4 address is four numbers up to 255, with no leading zeros";
	return NULL;
}

static const char *address_fault(const char *text, struct address *address)
{
	bool bracketed = *text == '[';
	const char *host = text + bracketed;
	const char *end = strchrnul(host, bracketed ? ']' : ':');
	const char *rest, *fault;
	uint64_t port = DEFAULT_PORT;

	if (bracketed && !*end)
		return "the closing bracket is missing";
	if (strstr(text, "://"))
		return "leave out the part up to //";
	if (!bracketed && *end && strchr(end + 1, ':'))
		return "an IPv6 address goes in brackets, as in [::1]:7433";
	if ((size_t)(end - host) >= sizeof(address->host))
		return "the host is longer than 255 bytes";
	memcpy(address->host, host, (size_t)(end - host));
	fault = host_fault(address->host, bracketed);
	if (fault)
		return fault;
	rest = end + bracketed;
	if (*rest && (*rest != ':' || !number_parse(rest + 1, UINT16_MAX, &port)))
		return "the port is a number up to 65535, after a colon";
	address->port = (uint16_t)port;
	return NULL;
}

int address_parse(const char *text, struct address *address, struct error *error)
{
	struct address parsed = { 0 };
	const char *fault = address_fault(text, &parsed);

	if (fault)
		return fail(error, -EINVAL, "\"%.80s\" is not HOST[:PORT]: %s", text, fault);
	*address = parsed;
	return 0;
}

struct address_text address_format(const struct address *address)
{
	struct address_text out;

	snprintf(out.text, sizeof(out.text), strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
	         address->host, address->port);
	return out;
}
