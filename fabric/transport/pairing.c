#include "fabric/transport/pairing.h"

#include "fabric/transport/bundle.h"
#include "fabric/transport/driver.h"

#include <errno.h>

/* Our address on the route to that host. */
static union socket_address source_for(const char *host)
{
	union socket_address address = socket_address_of(host, DEFAULT_PORT);

	return address.any.sa_family ? socket_source_for(&address) : address;
}

static bool has_address(const struct transport *transport, const union socket_address *address)
{
	union socket_address own = socket_address_of(transport->info.interface_host, 0);

	return own.any.sa_family && socket_address_same_host(&own, address);
}

static int get_rail(const struct pairing *pairing, size_t rail, const union socket_address *from,
                    struct transport **transport, struct error *error)
{
	return network_rail_from(pairing->network, pairing->choice, rail, from, transport, error);
}

/* The card with that address. Else the first if cards are routed to, and CARD_ANY if not. */
static size_t find_card(const struct pairing *pairing, const union socket_address *address)
{
	size_t count = network_card_count(pairing->network, pairing->choice);
	struct transport *transport = network_choice(pairing->network, pairing->choice);
	struct error ignored;

	for (size_t card = 0; card < count && count > 1; card++)
		if (!get_rail(pairing, card, address, &transport, &ignored) &&
		    has_address(transport, address))
			return card;
	return *transport->info.interface_host ? 0 : CARD_ANY;
}

/* Of the rails on that card, the one with the fewest endpoints, counting those in `taken`. */
static int get_idlest(const struct pairing *pairing, size_t card, const union socket_address *from,
                      struct transport *const *taken, struct transport **idlest,
                      struct error *error)
{
	size_t cards = MAX(network_card_count(pairing->network, pairing->choice), 1);
	size_t fewest = SIZE_MAX;

	for (size_t rail = 0; rail < network_width(pairing->network, pairing->choice); rail++) {
		struct transport *transport;
		size_t load;
		int status;

		if (card != CARD_ANY && rail % cards != card)
			continue;
		status = get_rail(pairing, rail, from, &transport, error);
		if (status)
			return status;
		load = transport->endpoint_count;
		/* One connection's paths differ first, whatever the others have. */
		for (size_t i = 0; i < RAILS_MAX && taken[i]; i++)
			load += taken[i] == transport ? UINT32_MAX : 0;
		if (load < fewest)
			*idlest = transport;
		fewest = MIN(fewest, load);
	}
	return fewest == SIZE_MAX ? fail(error, -EPROTO, "the peer has no such card") : 0;
}

/* The peer */

const char *pairing_host(const struct pairing *pairing)
{
	size_t card = find_card(pairing, &pairing->local);
	struct transport *transport = network_choice(pairing->network, pairing->choice);
	struct error ignored;

	if (!*transport->info.host)
		return NULL;
	get_rail(pairing, card == CARD_ANY ? 0 : card, &pairing->local, &transport, &ignored);
	return *transport->info.host ? transport->info.host : NULL;
}

struct card_list pairing_offer(const struct pairing *pairing)
{
	struct card_list cards = { .count = network_card_count(pairing->network, pairing->choice) };
	struct error ignored;

	for (size_t card = 0; card < cards.count; card++) {
		struct transport *transport;

		cards.hosts[card] = get_rail(pairing, card, &pairing->local, &transport, &ignored)
		                            ? ""
		                            : transport->info.interface_host;
	}
	return cards;
}

int pairing_accept(const struct pairing *pairing, const struct path_list *paths,
                   struct port_range ports, void (*landed)(void *, uint32_t), void *context,
                   struct endpoint **opened, struct error *error)
{
	struct transport *transports[RAILS_MAX] = { 0 };
	size_t count = MAX(paths->count, 1);

	if (count > 1 && !network_card_count(pairing->network, pairing->choice))
		return fail(error, -EPROTO, "that provider takes one path");
	for (size_t i = 0; i < count; i++) {
		size_t card = paths->count && paths->cards[i] != CARD_ANY
		                      ? paths->cards[i]
		                      : find_card(pairing, &pairing->local);
		struct transport *transport;
		int status =
			get_idlest(pairing, card, &pairing->local, transports, &transport, error);

		if (status)
			return status;
		transport_listen(transport, landed, context);
		transports[i] = transport;
	}
	if (count == 1)
		return endpoint_open(*transports, &pairing->local, ports, opened, error);
	return bundle_open(pairing->loop, transports, count, &pairing->local, ports, opened, error);
}

/* The client */

/*
 * The first card from `first` on that is on the rail's own subnet. Routes would not do: a default
 * route leads everywhere, and a link that is down has none.
 */
static size_t find_neighbour(const struct transport *transport, const struct card_list *cards,
                             size_t first)
{
	struct subnet subnet;
	union socket_address own = socket_address_of(transport->info.interface_host, 0);

	if (!own.any.sa_family || !subnet_of(&own, &subnet))
		return CARD_ANY;
	for (size_t i = 0; i < cards->count; i++) {
		union socket_address other =
			socket_address_of(cards->hosts[(first + i) % cards->count], 0);

		if (subnet_has(&subnet, &other))
			return (first + i) % cards->count;
	}
	return CARD_ANY;
}

/*
 * Without a neighbour, cards of the same rank are likeliest to share a switch. But one path goes to
 * the card that we have dialed, which is known to be in reach.
 */
static size_t match(const struct transport *transport, const struct card_list *cards, size_t rail,
                    size_t first)
{
	size_t card = find_neighbour(transport, cards, first + rail);

	if (card != CARD_ANY)
		return card;
	if (!*cards->hosts[0])
		return (first + rail) % cards->count;
	return rail ? rail % cards->count : CARD_ANY;
}

static int propose_all(const struct pairing *pairing, const struct card_list *cards,
                       const union socket_address *source, struct path_list *paths,
                       struct transport **transports, struct error *error)
{
	size_t width = network_width(pairing->network, pairing->choice);
	/* Clients with fewer cards than the peer share its cards out. */
	size_t first = cards->count > width ? width * (clock_now() / MICROSECOND % RAILS_MAX) : 0;
	bool has_cards = network_domain_for(
		pairing->network, &network_choice(pairing->network, pairing->choice)->info);

	for (size_t rail = 0; rail < width; rail++) {
		int status = get_rail(pairing, rail, source, &transports[rail], error);

		if (status)
			return status;
		paths->cards[paths->count++] =
			(uint8_t)(has_cards ? match(transports[rail], cards, rail, first)
		                            : CARD_ANY);
	}
	return 0;
}

int pairing_propose(const struct pairing *pairing, const struct card_list *cards, const char *host,
                    struct path_list *paths, struct endpoint **opened, struct error *error)
{
	size_t width = network_width(pairing->network, pairing->choice);
	/* The route to the peer's card need not be that of the control stream. */
	union socket_address source = host ? source_for(host) : pairing->local;
	struct transport *transports[RAILS_MAX] = { 0 }, *only;
	int status;

	source = source.any.sa_family ? source : pairing->local;
	paths->count = 0;
	if (cards->count && (width > 1 || (cards->count > 1 && network_domain(pairing->network))))
		status = propose_all(pairing, cards, &source, paths, transports, error);
	else if (!(status = get_idlest(pairing, find_card(pairing, &source), &source, transports,
	                               &only, error)))
		*transports = only;
	if (status)
		return status;
	if (width == 1)
		return endpoint_open(*transports, &pairing->local, (struct port_range){ 0 }, opened,
		                     error);
	return bundle_open(pairing->loop, transports, MAX(paths->count, 1), &pairing->local,
	                   (struct port_range){ 0 }, opened, error);
}
