#include "fabric/transport/network.h"

#include "fabric/base/hash.h"
#include "fabric/transport/driver.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * Hardware first. shm and udp are left out: they hang or lie when the other side dies. So is ucx,
 * which protects no memory.
 */
#define AUTOMATIC "efa-direct+efa+cxi+verbs+tcp"
#define FALLBACK "tcp"

/* One provider for one address family. */
struct opened {
	struct transport *transport;
	char name[64];
	bool exact, in_domain;
	struct opened *next;
};

struct network {
	struct loop *loop;
	bool target;
	char *domain;
	struct opened *opened; /* newest first */
	size_t count;
	const struct opened *choices[NETWORK_CHOICES_MAX];
};

/* An exact name is libfabric's, which may have a provider called ucx too. */
static const struct driver *driver_for(const struct transport_request *request)
{
	return !request->exact && !strcmp(request->name, "ucx") ? &ucx_driver : &ofi_driver;
}

/* Finds or opens what `wanted` describes. */
static int get(struct network *network, struct opened wanted, int family,
               const struct opened **found, struct error *error)
{
	struct transport_request request = { wanted.name, wanted.exact,
		                             wanted.in_domain ? network->domain : NULL, family,
		                             network->target };
	struct opened *opened;
	int status;

	LL_FOREACH(network->opened, opened) {
		*found = opened;
		if (!strcmp(opened->name, wanted.name) && opened->exact == wanted.exact &&
		    opened->in_domain == wanted.in_domain &&
		    (opened->transport->family == AF_UNSPEC || opened->transport->family == family))
			return 0;
	}
	opened = malloc(sizeof(*opened));
	if (!opened)
		return fail(error, -ENOMEM, "out of memory");
	*opened = wanted;
	status = transport_open(driver_for(&request), network->loop, &request, &opened->transport,
	                        error);
	if (status) {
		free(opened);
		return status;
	}
	LL_PREPEND(network->opened, opened);
	*found = opened;
	return 0;
}

/* `any_domain`: go on without the domain if this provider lacks it, as it is meant for another. */
static int get_by_name(struct network *network, const char *name, bool exact, bool any_domain,
                       int family, const struct opened **found, struct error *error)
{
	struct opened wanted = { .exact = exact, .in_domain = true };
	int status;

	snprintf(wanted.name, sizeof(wanted.name), "%s", name);
	status = get(network, wanted, family, found, error);
	wanted.in_domain = false;
	return status == -ENODEV && any_domain ? get(network, wanted, family, found, error)
	                                       : status;
}

static int add_choice(struct network *network, const char *name, int family, struct error *error)
{
	int status = get_by_name(network, name, false, network->count && !strcmp(name, FALLBACK),
	                         family, &network->choices[network->count], error);

	network->count += !status;
	return status;
}

static int add_choices(struct network *network, const struct fabric_settings *settings, int family,
                       struct error *error)
{
	bool automatic = !strcmp(settings->provider, "auto");
	char *names = strdup(automatic ? AUTOMATIC : settings->provider), *rest = names, *name;
	struct error causes = { "" };
	int status = -ENOMEM;

	if (!names)
		return fail(error, status, "out of memory");
	while (network->count < NETWORK_CHOICES_MAX && (name = strsep(&rest, "+"))) {
		int result = add_choice(network, name, family, error);

		if (!result || (automatic && result == -ENODATA && rest))
			continue;
		status = result;
		error_format(&causes, "%s%s%s", causes.text, *causes.text ? "; " : "", error->text);
		if (status == -ELIBACC)
			break;
	}
	free(names);

	if (!network->count)
		return fail(error, status, "%s", causes.text);
	if (*causes.text)
		log_print(&network->loop->log, LOG_WARNING, "%s; going on with %s", causes.text,
		          network->choices[0]->transport->info.name);
	return 0;
}

int network_open(struct loop *loop, const struct fabric_settings *settings, int family, bool target,
                 struct network **opened, struct error *error)
{
	struct network *network = calloc(1, sizeof(*network));
	int status;

	if (!network)
		return fail(error, -ENOMEM, "out of memory");
	network->loop = loop;
	network->target = target;
	network->domain = settings->domain ? strdup(settings->domain) : NULL;
	if (settings->domain && !network->domain)
		status = fail(error, -ENOMEM, "out of memory");
	else
		status = add_choices(network, settings, family, error);
	if (status) {
		network_close(network);
		return status;
	}
	*opened = network;
	return 0;
}

int network_check_bounds(const struct fabric_settings *settings, struct error *error)
{
	if (!strstr(settings->provider, "ucx"))
		return 0;
	return fail(error, -EPERM,
	            "provider ucx enforces no bounds, and would open all of this program's memory "
	            "to its clients: choose another");
}

void network_drop(struct network *network, size_t index)
{
	network->count--;
	for (; index < network->count; index++)
		network->choices[index] = network->choices[index + 1];
}

void network_close(struct network *network)
{
	struct opened *opened, *next;

	if (!network)
		return;
	LL_FOREACH_SAFE(network->opened, opened, next) {
		transport_close(opened->transport);
		free(opened);
	}
	free(network->domain);
	free(network);
}

size_t network_count(const struct network *network)
{
	return network->count;
}

struct transport *network_choice(const struct network *network, size_t index)
{
	return network->choices[index]->transport;
}

int network_transport(struct network *network, size_t index, const union socket_address *local,
                      struct transport **transport, struct error *error)
{
	const struct opened *found;
	int status = get(network, *network->choices[index], local->any.sa_family, &found, error);

	if (!status)
		*transport = found->transport;
	return status;
}

int network_exact(struct network *network, const char *provider, int family,
                  struct transport **transport, struct error *error)
{
	const struct opened *found;
	int status = get_by_name(network, provider, true, true, family, &found, error);

	if (!status)
		*transport = found->transport;
	return status;
}
