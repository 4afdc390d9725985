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

/* One provider on one rail, for one address family or on one further card. */
struct opened {
	struct transport *transport; /* NULL if there is no such card to use */
	union socket_address card;   /* the address that a further card was sought for, or zero */
	char name[64];
	bool exact, in_domain;
	size_t rail;
	struct opened *next;
};

struct choice {
	size_t width;
	const struct opened *rails[RAILS_MAX];
};

struct network {
	struct loop *loop;
	bool target;
	char *domain; /* as it was given */
	/* The names in that. There are none without it, or while "all" has yet to be looked up. */
	char names[DOMAIN_TEXT_MAX], *cards[RAILS_MAX];
	size_t card_count, lanes_wanted;
	struct lanes *lanes;   /* or NULL */
	struct opened *opened; /* newest first */
	struct pin_budget budget;
	size_t count;
	struct choice choices[NETWORK_CHOICES_MAX];
};

/* An exact name is libfabric's, which may have a provider called ucx too. */
static const struct driver *driver_for(const struct opened *wanted)
{
	return !wanted->exact && !strcmp(wanted->name, "ucx") ? &ucx_driver : &ofi_driver;
}

static bool wants_all(const struct network *network)
{
	return network->domain && !strcmp(network->domain, "all");
}

static void split_names(struct network *network)
{
	for (char *rest = network->names; rest && network->card_count < RAILS_MAX;)
		network->cards[network->card_count++] = strsep(&rest, "+");
}

size_t network_lane_count(const struct network *network)
{
	return network->lanes_wanted ?: MAX(network->card_count, 1);
}

static const char *domain_for(const struct network *network, const struct opened *wanted)
{
	if (!wanted->in_domain)
		return NULL;
	if (!driver_for(wanted)->list_cards)
		return wants_all(network) ? NULL : network->domain;
	return network->card_count ? network->cards[wanted->rail % network->card_count] : NULL;
}

static struct lane *lane_for(const struct network *network, const struct opened *wanted)
{
	return network->lanes && !wanted->exact && driver_for(wanted)->list_cards
	               ? &network->lanes->each[wanted->rail % network->lanes->count]
	               : NULL;
}

/* Finds or opens what `wanted` describes. */
static int get(struct network *network, struct opened wanted, int family,
               const struct opened **found, struct error *error)
{
	struct transport_request request = {
		wanted.name, wanted.exact,    domain_for(network, &wanted), family,
		NULL,        network->target, lane_for(network, &wanted)
	};
	struct opened *opened;
	int status;

	LL_FOREACH(network->opened, opened) {
		*found = opened;
		if (!opened->card.any.sa_family && !strcmp(opened->name, wanted.name) &&
		    opened->exact == wanted.exact && opened->in_domain == wanted.in_domain &&
		    opened->rail == wanted.rail &&
		    (opened->transport->family == AF_UNSPEC || opened->transport->family == family))
			return 0;
	}

	opened = malloc(sizeof(*opened));
	if (!opened)
		return fail(error, -ENOMEM, "out of memory");
	*opened = wanted;
	status = transport_open(driver_for(&wanted), network->loop, &request, &opened->transport,
	                        error);
	if (status) {
		free(opened);
		return status;
	}
	LL_PREPEND(network->opened, opened);
	*found = opened;
	return 0;
}

static struct opened want(const char *name, bool exact)
{
	struct opened wanted = { .exact = exact, .in_domain = true };

	snprintf(wanted.name, sizeof(wanted.name), "%s", name);
	return wanted;
}

/* `any_domain`: go on without the domain if this provider lacks it, as it is meant for another. */
static int get_first(struct network *network, struct opened wanted, bool any_domain, int family,
                     const struct opened **found, struct error *error)
{
	int status = get(network, wanted, family, found, error);

	wanted.in_domain = false;
	return status == -ENODEV && any_domain ? get(network, wanted, family, found, error)
	                                       : status;
}

/* "all" means the cards of the best provider that is here. */
static int prepare_rails(struct network *network, const char *name, int family, struct error *error)
{
	if (wants_all(network) && !network->card_count) {
		int status =
			ofi_driver.list_cards(&(struct transport_request){ name, .family = family },
		                              network->names, error);

		if (status)
			return status;
		split_names(network);
	}
	if (network->lanes || network_lane_count(network) == 1)
		return 0;
	return transport_explain(
		NULL,
		lanes_start(network->loop, network_lane_count(network), &network->lanes, error),
		error);
}

static int add_choice(struct network *network, const char *name, int family, struct error *error)
{
	struct choice *choice = &network->choices[network->count];
	struct opened wanted = want(name, false);
	bool has_rails = driver_for(&wanted)->list_cards;
	int status = has_rails ? prepare_rails(network, name, family, error) : 0;

	choice->width = has_rails ? MAX(network->card_count, network_lane_count(network)) : 1;
	if (!status)
		status = get_first(network, wanted, network->count && !strcmp(name, FALLBACK),
		                   family, choice->rails, error);
	for (wanted.rail = 1; wanted.rail < choice->width && !status; wanted.rail++) {
		wanted.in_domain = choice->rails[0]->in_domain;
		status = get(network, wanted, family, &choice->rails[wanted.rail], error);
	}
	network->count += !status;
	return status;
}

/* A lane with several cards is near none. */
static void place_lanes(const struct network *network)
{
	const struct choice *best = network->choices;

	for (size_t i = 0;
	     network->lanes && network->lanes->count == best->width && i < best->width; i++)
		lane_keep_on(&network->lanes->each[i], &best->rails[i]->transport->near);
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
		          network_choice(network, 0)->info.name);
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
	network->lanes_wanted = settings->lanes;
	if (network->domain && !wants_all(network)) {
		snprintf(network->names, sizeof(network->names), "%s", network->domain);
		split_names(network);
	}
	if (settings->domain && !network->domain)
		status = fail(error, -ENOMEM, "out of memory");
	else
		status = add_choices(network, settings, family, error);
	if (status) {
		network_close(network);
		return status;
	}
	place_lanes(network);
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
	lanes_stop(network->lanes);
	free(network->domain);
	free(network);
}

const char *network_domain(const struct network *network)
{
	return network->domain;
}

const char *network_domain_for(const struct network *network,
                               const struct transport_info *transport)
{
	return strcmp(transport->domain, "any") != 0 ? network->domain : NULL;
}

size_t network_count(const struct network *network)
{
	return network->count;
}

struct lanes *network_lanes(const struct network *network)
{
	return network->lanes;
}

size_t network_width(const struct network *network, size_t index)
{
	return network->choices[index].width;
}

size_t network_card_count(const struct network *network, size_t index)
{
	const struct opened *first = network->choices[index].rails[0];

	if (!driver_for(first)->list_cards)
		return 0;
	return first->in_domain ? MAX(network->card_count, 1) : 1;
}

struct transport *network_rail(const struct network *network, size_t index, size_t rail)
{
	return network->choices[index].rails[rail]->transport;
}

struct transport *network_choice(const struct network *network, size_t index)
{
	return network_rail(network, index, 0);
}

void network_describe_lane(const struct network *network, size_t lane, struct lane_status *status)
{
	size_t count = network_lane_count(network), size = 0;
	const struct opened *opened;

	*status = (struct lane_status){
		.processor_time =
			network->lanes ? lane_processor_time(&network->lanes->each[lane]) : 0
	};
	for (size_t rail = lane; rail < network_width(network, 0) && size < sizeof(status->domain);
	     rail += count)
		size += (size_t)snprintf(status->domain + size, sizeof(status->domain) - size,
		                         "%s%s", size ? "+" : "",
		                         network_rail(network, 0, rail)->info.domain);
	LL_FOREACH(network->opened, opened) {
		const struct rail_figures *figures =
			opened->transport ? &opened->transport->figures : NULL;

		if (!figures || opened->rail % count != lane)
			continue;
		status->figures.read_bytes += figures->read_bytes;
		status->figures.written_bytes += figures->written_bytes;
		status->figures.paths += figures->paths;
		status->figures.paths_up += figures->paths_up;
	}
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
		                             .target = network->target,
		                             .lane = first->lane };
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
		if (!strcmp(further->name, choice->name) && further->rail == choice->rail &&
		    socket_address_same_host(&further->card, local))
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
	return !network->domain && first->card.any.sa_family &&
	       !socket_address_same_host(&first->card, local) &&
	       !socket_address_is_loopback(local) &&
	       (local->any.sa_family == AF_INET ||
	        local->any.sa_family == first->card.any.sa_family);
}

int network_rail_from(struct network *network, size_t index, size_t rail,
                      const union socket_address *local, struct transport **transport,
                      struct error *error)
{
	const struct opened *choice = network->choices[index].rails[rail], *found;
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
	int status = get_first(network, want(provider, true), true, family, &found, error);

	if (!status)
		*transport = found->transport;
	return status;
}
