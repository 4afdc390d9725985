/* The transports that one client or one peer may use, in order of preference. */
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
size_t network_count(const struct network *network);
struct transport *network_choice(const struct network *network, size_t index);

/*
 * The same choice for a connection that leaves this host from the address `local`: on the card
 * that has that address, if there is one, `domain` is not set and the memlock limit has room.
 */
int network_transport(struct network *network, size_t index, const union socket_address *local,
                      struct transport **transport, struct error *error);

/* The provider that libfabric itself gives for this name, as another program would get it. */
int network_exact(struct network *network, const char *provider, int family,
                  struct transport **transport, struct error *error);
