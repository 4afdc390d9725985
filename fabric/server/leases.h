/*
 * When a client may answer for names and attributes by itself. It is told the time.
 *
 * A lease promises that no other client's change will show for LEASE_TIME. That is so short that
 * it is never recalled: a change waits until it has ended, whatever has become of its client.
 * After a change, others get no lease for a while, so such a wait is rare.
 *
 * A lease's number counts the changes that its client has not been told of. While it stays the
 * same, all that earlier leases brought is still true.
 */
#pragma once

#include "fabric/control/types.h"

#define LEASE_QUIET_TIME (250 * LEASE_TIME)

struct leases;

/* One session's part. Set it with leases_join(). */
struct lease_client {
	uint64_t number;
	uint64_t changes_seen; /* those that it made itself, and had described in a leased reply */
};

struct leases *leases_create(void);
void leases_destroy(struct leases *leases);
struct lease_client leases_join(struct leases *leases);

/* Stops granting leases to others. Returns when the last of theirs ends, which may be past. */
uint64_t leases_begin_change(struct leases *leases, const struct lease_client *client,
                             uint64_t now);

/*
 * Grants a lease and sets its number, unless another client is making changes. `changes` counts all
 * that have ever been made, and `described` those that the reply with this lease describes.
 */
bool leases_grant(struct leases *leases, struct lease_client *client, uint64_t now,
                  uint64_t changes, uint64_t described, uint64_t *number);
