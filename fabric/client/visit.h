/*
 * A client's connection to one member of a volume. It comes as a guest of the head, and opens the
 * member's slab only for the keys to it.
 *
 *   asking the head -> connecting -> opening -> up
 *
 * After any break it starts again from the head, which first has the old connection closed.
 */
#pragma once

#include "fabric/client/peer.h"

struct visit;

/* What the visits to one volume share. */
struct visits {
	struct peer *head;
	const struct peer_context *lent;
	/* Both are called from the loop. What visit_reach() gives may have changed. */
	void (*changed)(struct visits *visits);
	/* One has broken with transfers under way, which will never complete. */
	void (*broken)(struct visits *visits, const char *why);

	struct peer_context context; /* of the members. The rest starts out zeroed */
	struct visit *by_number;
	struct peer *left; /* to be freed */
	struct timer tidy;
};

/* Due once the first group is filled in. */
void visits_init(struct visits *visits);
/* Closes every connection. Members that were found silent are still known to be. */
void visits_reset(struct visits *visits);
void visits_destroy(struct visits *visits);

/* These two are as those of struct router, for a part of a member's slab. */
int visits_reach(struct visits *visits, struct stripe stripe, bool write);
uint64_t visits_find(struct visits *visits, struct stripe stripe, struct remote *remote,
                     struct link **link);
