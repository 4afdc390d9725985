/* Asking a peer who else uses it, and what it is made of. Each call gives the next few, and none at
 * the end. */
#pragma once

#include "fabric/client/calls.h"

/* Gives `clients`, those after that number. */
void peer_list_clients(struct peer *peer, uint64_t after, struct waiter *waiter);
/* Gives `opens`, those of one client after that cookie. */
void peer_list_opens(struct peer *peer, uint64_t client, uint64_t after, struct waiter *waiter);
/*
 * Gives `members`, those after that number. A peer that is no volume has none. With a `node` that
 * is not 0, it gives those that have some of that file, and their `used` is how much.
 */
void peer_list_members(struct peer *peer, uint64_t node, uint64_t after, struct waiter *waiter);
