/* Letting a program reach a peer as our guest: see fabric/server/guests.h. */
#pragma once

#include "fabric/client/calls.h"
#include "fabric/client/directions.h"
#include "fabric/control/key.h"

/* Returns false unless the peer is up, and takes guests. */
bool peer_give_directions(const struct peer *peer, struct directions *directions);

/* Returns a pass, or 0. It is good until the peer's state next changes. */
uint64_t peer_invite(struct peer *peer);
/* When this has succeeded, nothing that the guest has posted can still land. `waiter` may be NULL.
 */
void peer_dismiss(struct peer *peer, uint64_t pass, struct waiter *waiter);
