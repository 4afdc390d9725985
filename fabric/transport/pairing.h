/* Which of a client's rails meets which of its peer's cards, and opening each side's endpoint. */
#pragma once

#include "fabric/transport/network.h"

/* The peer is to choose: the card that the control stream came in on. */
#define CARD_ANY RAILS_MAX

/* A peer's cards for one provider. */
struct card_list {
	size_t count;                 /* 0: it takes no bundles */
	const char *hosts[RAILS_MAX]; /* their IP addresses, or empty */
};

/* The peer's card for each path. */
struct path_list {
	size_t count; /* 0: one path to any card, and no bundle */
	uint8_t cards[RAILS_MAX];
};

/* `local` is our end of the control stream. */
struct pairing {
	struct loop *loop;
	struct network *network;
	size_t choice;
	union socket_address local;
};

/* It points into the network. */
struct card_list pairing_offer(const struct pairing *pairing);
/* For the client. `host` is NULL, or the address of the card that the peer would choose. */
int pairing_propose(const struct pairing *pairing, const struct card_list *cards, const char *host,
                    struct path_list *paths, struct endpoint **opened, struct error *error);
/* For the peer. The listener is as for transport_listen(). */
int pairing_accept(const struct pairing *pairing, const struct path_list *paths,
                   struct port_range ports, void (*landed)(void *context, uint32_t tag),
                   void *context, struct endpoint **opened, struct error *error);
/* The address of the card that it would choose, or NULL if that has none to route to. */
const char *pairing_host(const struct pairing *pairing);
