/* Putting a peer together from its parts, and passing what happens on its link to them. */
#pragma once

#include "fabric/client/link.h"
#include "fabric/client/parts.h"
#include "fabric/client/share.h"

/* What all of a client's peers are made with. */
struct peer_context {
	struct peer_owner owner;
	struct loop *loop;
	uint64_t timeout;
	struct tls *tls;
	char *key_file; /* or NULL */
	struct area *staging;
	struct shares *shares;
	struct network *network; /* NULL until the fabric is open */
};

/* It has one reference, and starts to connect when the loop runs. link_open() is due before that.
 */
int peer_new(struct peer_context *context, const struct link_kind *kind,
             const struct peer_settings *settings, struct peer **created, struct error *error);
/* Leaves the peer for good, and ends what is under way with `status`. */
void peer_leave(struct peer *peer, int status);
/* Due after peer_leave(). Frees the handles that are still open. */
void peer_free(struct peer *peer);
