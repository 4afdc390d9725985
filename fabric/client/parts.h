/* A peer as the client has it: its parts, each of which is reached through its own header. */
#pragma once

#include "fabric/base/loop.h"
#include "fabric/client/status.h"

struct peer {
	struct loop *loop;
	uint64_t timeout;
	struct peer_status status;
	struct link *link;
	struct lease_table *leases; /* lease.h */
	struct calls *calls;
	struct files *files;   /* file.h */
	struct ios *ios;       /* io.h */
	struct router *router; /* or NULL */

	uint64_t catch_up_mark; /* that it waits to hear back, or 0 */
	unsigned references;
	struct peer_owner *owner;
	struct peer *next; /* for the owner */
};

/* What a client lends to all of its peers. */
struct peer_owner {
	void (*state_changed)(struct peer_owner *owner, struct peer *peer);
	void (*catch_up)(struct peer_owner *owner);
	void (*lease_ended)(struct peer_owner *owner, void *user);
	bool (*defers_release)(struct peer_owner *owner, const struct peer *peer, uint64_t node);
	bool takes_leases;
	struct timer reap; /* frees the dropped peers that have no reference */
};

static inline const struct peer_status *peer_status(const struct peer *peer)
{
	return &peer->status;
}

/* A dropped peer stays while references or handles remain, but not past client_destroy(). */
static inline void peer_get(struct peer *peer)
{
	peer->references++;
}

/* It is freed from the loop, since whoever lets go of it last may be in the middle of its work. */
static inline void peer_put(struct peer *peer)
{
	if (!--peer->references)
		timer_ensure(&peer->owner->reap, 0);
}
