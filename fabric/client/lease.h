/*
 * The nodes that a peer has leased to us, and what it has said of them. It is told the time.
 *
 * No other client changes a leased node before we have released it, or LEASE_TIME has passed since
 * the last answered request left. Our own changes come in with their replies. So an answer from
 * here is the one that the peer would give.
 */
#pragma once

#include "fabric/base/extent_map.h"
#include "fabric/client/listing.h"
#include "fabric/control/operations.h"

struct lease_table;
struct endpoint;

/* One node's. Read it freely. It lasts until the next call that changes the leases. */
struct lease {
	struct attributes attributes;
	/*
	 * Of a file that nobody has open for writing: a number that stays the same for as long as
	 * its bytes do. Else 0.
	 */
	uint64_t stamp;
	uint64_t generation;
	bool placed; /* it has a stamp, and the extents are all of it */
	size_t extent_count;
	struct extent *extents;
};

/* A lease that had a user has ended. */
typedef void lease_ended(void *context, void *user);

struct lease_table *lease_table_create(lease_ended *ended, void *context);
/* Tells no user. */
void lease_table_destroy(struct lease_table *leases);

/* A call that has ended. */
struct lease_news {
	const struct request *request;
	const struct reply *reply;
	uint64_t sent_at;
	struct endpoint *endpoint; /* which the reply's keys are for */
	bool unseen; /* nobody waits for it, so a user will not hear of what it changed */
};

void leases_take(struct lease_table *leases, const struct lease_news *news);
void leases_take_listing(struct lease_table *leases, uint64_t directory,
                         const struct listing *listing);
/* We have written inside a file. Replies up to that id do not have its new mtime. */
void leases_note_write(struct lease_table *leases, uint64_t node, uint64_t last_id);
void leases_drop(struct lease_table *leases, uint64_t node);
void leases_drop_all(struct lease_table *leases);

/* The time before which they may be used. */
uint64_t leases_until(const struct lease_table *leases);
/* Returns true, once, when a `renew` is due for them to be used without a break. */
bool leases_want_renewal(struct lease_table *leases, uint64_t now);

/* NULL if the peer must be asked. */
const struct lease *lease_find(const struct lease_table *leases, uint64_t node, uint64_t now);
/* The same by name. Returns 0, -ENOENT for a missing name, or -EAGAIN. */
int lease_look_up(const struct lease_table *leases, uint64_t directory, const char *name,
                  uint64_t now, const struct lease **found);
const struct listing *lease_listing(const struct lease_table *leases, uint64_t directory,
                                    uint64_t cookie, uint64_t now);
/*
 * Counts a lookup that had to ask. Returns true, once, when those have cost about what it would to
 * list the whole directory with leases.
 */
bool lease_count_miss(struct lease_table *leases, uint64_t directory);

/* A lease has one user, so an earlier one is told that its own has ended. Returns false if none. */
bool lease_set_user(struct lease_table *leases, uint64_t node, void *user);
void lease_unset_user(struct lease_table *leases, uint64_t node, const void *user);
/* The node has changed, and not through `user`. Any other user is told that its lease has ended. */
void lease_tell_others(struct lease_table *leases, uint64_t node, const void *user);
