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

/* One provider for one address family, or on one further card. */
struct opened {
	struct transport *transport; /* NULL if there is no such card to use */
	union socket_address card;   /* the address that a further card was sought for, or zero */
	char name[64];
	bool exact, in_domain;
	struct opened *next;
};

struct network {
	struct loop *loop;
	bool target;
	char *domain;
	struct opened *opened; /* newest first */
	struct pin_budget budget;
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
	struct transport_request request = {
		wanted.name, wanted.exact, wanted.in_domain ? network->domain : NULL,
		family,      NULL,         network->target
	};
	struct opened *opened;
	int status;

	LL_FOREACH(network->opened, opened) {
		*found = opened;
		if (!opened->card.any.sa_family && !strcmp(opened->name, wanted.name) &&
		    opened->exact == wanted.exact && opened->in_domain == wanted.in_domain &&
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
		if (status == -ELIBACC || status == -EMFILE || status == -ENFILE)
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
		if (opened->transport)
			transport_close(opened->transport);
		free(opened);
	}
	free(network->domain);
	free(network);
}

const char *network_domain(const struct network *network)
{
	return network->domain;
}

size_t network_count(const struct network *network)
{
	return network->count;
}

struct transport *network_choice(const struct network *network, size_t index)
{
	return network->choices[index]->transport;
}

struct pin_budget *network_budget(struct network *network)
{
	return &network->budget;
}

/* Leaves `further->transport` NULL if no card has the address, or memlock has no room for it. */
static int open_card(struct network *network, const struct transport *first, struct opened *further,
                     struct error *error)
{
	struct transport_request request = { .name = further->name,
		                             .family = further->card.any.sa_family,
		                             .card = &further->card,
		                             .target = network->target };
	struct transport *card;
	int status = transport_open(first->driver, network->loop, &request, &card, error);

	if (status)
		return status == -ENODEV ? 0 : status;
	if (first->budget && pinning_add_card(card, first->budget, error)) {
		log_print(&network->loop->log, LOG_WARNING, "%s; going on with %s", error->text,
		          first->info.domain);
		transport_close(card);
	} else {
		further->transport = card;
	}
	return 0;
}

/* Each address is looked for once, since listing the cards is slow. */
static int get_card(struct network *network, const struct opened *choice,
                    const union socket_address *local, const struct opened **found,
                    struct error *error)
{
	struct opened *further;
	int status;

	LL_FOREACH(network->opened, further) {
		*found = further;
		if (!strcmp(further->name, choice->name) && same_host(&further->card, local))
			return 0;
	}
	further = malloc(sizeof(*further));
	if (!further)
		return fail(error, -ENOMEM, "out of memory");
	*further = *choice;
	further->transport = NULL;
	further->card = *local;
	status = open_card(network, choice->transport, further, error);
	if (status) {
		free(further);
		return status;
	}
	LL_PREPEND(network->opened, further);
	*found = further;
	return 0;
}

/* A card with both kinds of address is used by the IPv4 one, as the other side's will be. */
static bool may_be_on_another_card(const struct network *network, const struct transport *first,
                                   const union socket_address *local)
{
	return !network->domain && first->card.any.sa_family && !same_host(&first->card, local) &&
	       !socket_address_is_loopback(local) &&
	       (local->any.sa_family == AF_INET ||
	        local->any.sa_family == first->card.any.sa_family);
}

int network_transport(struct network *network, size_t index, const union socket_address *local,
                      struct transport **transport, struct error *error)
{
	const struct opened *choice = network->choices[index], *found;
	int status = may_be_on_another_card(network, choice->transport, local)
	                     ? get_card(network, choice, local, &found, error)
	                     : get(network, *choice, local->any.sa_family, &found, error);

	if (!status)
		*transport = found->transport ?: choice->transport;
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
