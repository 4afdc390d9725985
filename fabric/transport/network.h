/*
 * The transports that one client or one peer may use, in order of preference.
 *
 * Each choice of provider is opened once for each card or each lane, whichever there are more of.
 * Those are its rails, which take the cards and the lanes in turn.
 */
#pragma once

#include "fabric/transport/transport.h"

#define NETWORK_CHOICES_MAX 8

struct network;

/*
 * Opens those of the providers in `settings` that this machine has, which must be at least one.
 * `family` is that of the first control stream. A target serves memory and posts nothing.
 */
int network_open(struct loop *loop, const struct fabric_settings *settings, int family, bool target,
                 struct network **opened, struct error *error);
/* Fails if one of the providers would let a client reach memory that it has no key for. */
int network_check_bounds(const struct fabric_settings *settings, struct error *error);
/* Every endpoint must be closed, and every area revoked. */
void network_close(struct network *network);

/* Gives up a choice. Those after it move up. */
void network_drop(struct network *network, size_t index);
/* The one in its settings, or NULL. */
const char *network_domain(const struct network *network);
/* The same, but NULL for a transport that is not kept to it, such as a fallback. */
const char *network_domain_for(const struct network *network,
                               const struct transport_info *transport);
size_t network_count(const struct network *network);
/* Its first rail, which stands for the rest. */
struct transport *network_choice(const struct network *network, size_t index);
/* How many rails it has. */
size_t network_width(const struct network *network, size_t index);
struct transport *network_rail(const struct network *network, size_t index, size_t rail);
/* How many cards those are on. It is 0 if the provider cannot be bundled. */
size_t network_card_count(const struct network *network, size_t index);

struct lane_status {
	char domain[DOMAIN_TEXT_MAX]; /* of the best choice */
	struct rail_figures figures;
	uint64_t processor_time; /* 0 if it is the control loop */
};

/* NULL if there is one lane, which is then the control loop. */
struct lanes *network_lanes(const struct network *network);
size_t network_lane_count(const struct network *network);
void network_describe_lane(const struct network *network, size_t lane, struct lane_status *status);

/*
 * A rail for a connection that leaves this host from the address `local`: on the card
 * that has that address, if there is one, `domain` is not set and the memlock limit has room.
 */
int network_rail_from(struct network *network, size_t index, size_t rail,
                      const union socket_address *local, struct transport **transport,
                      struct error *error);

/* The provider that libfabric itself gives for this name, as another program would get it. */
int network_exact(struct network *network, const char *provider, int family,
                  struct transport **transport, struct error *error);
