/* Asking a peer who else uses it. Each call gives the next few, and none at the end. */
#pragma once

#include "fabric/client/calls.h"

/* Gives `clients`, those after that number. */
void peer_list_clients(struct peer *peer, uint64_t after, struct waiter *waiter);
/* Gives `opens`, those of one client after that cookie. */
void peer_list_opens(struct peer *peer, uint64_t client, uint64_t after, struct waiter *waiter);
