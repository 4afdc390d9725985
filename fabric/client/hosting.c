#include "fabric/client/hosting.h"

#include "fabric/client/link.h"

bool peer_give_directions(const struct peer *peer, struct directions *directions)
{
	return peer->status.state == PEER_UP && peer->status.protocol > 1 &&
	       link_give_directions(peer->link, directions);
}

/* A guest that overtakes the invitation is refused, and comes again. */
uint64_t peer_invite(struct peer *peer)
{
	uint64_t pass;

	if (random_fill(&pass, sizeof(pass)))
		return 0;
	pass = (pass >> 1) | 1;
	link_send(peer->link, &(struct request){ OP_INVITE, .invite = { pass } });
	return pass;
}

void peer_dismiss(struct peer *peer, uint64_t pass, struct waiter *waiter)
{
	call_start(peer, &(struct request){ OP_DISMISS, .dismiss = { pass } },
	           &(struct call_options){ .waiter = waiter });
}
