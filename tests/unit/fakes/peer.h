/*
 * The client's parts on a fake link and a fake driver. Requests and transfers go nowhere until the
 * test answers or completes them, in whichever order it likes.
 */
#pragma once

#include "fabric/base/lanes.h"
#include "fabric/client/client.h"
#include "fabric/client/peer.h"
#include "tests/unit/fakes/clock.h"

#define FAKE_TIMEOUT (10 * SECOND)
#define FAKE_MEMORY_SIZE (24 * MIB)
#define FAKE_LIST_MAX 256

struct fake_peer {
	struct loop loop;
	struct staging staging;
	struct peer_context context;
	struct peer *peer;
	struct transport *transport;
	struct lane *lane; /* or NULL */
	char *memory;      /* the other side's. A remote address is an offset into it */
	int post_status;   /* what a post gives */

	struct request requests[FAKE_LIST_MAX]; /* sent, and not yet taken */
	size_t request_count;
	struct transfer *transfers[FAKE_LIST_MAX]; /* in flight, oldest first */
	size_t transfer_count;
};

extern struct fake_peer fake;

/* For cmocka. The peer is up after either of the first two. */
int fake_set_up(void **state);
int fake_set_up_with_lane(void **state);
int fake_tear_down(void **state);

/* Takes the oldest request, which must be of that operation. */
struct request fake_take(enum operation operation);
/* `reply` needs only its status and its members. */
void fake_reply(const struct request *request, struct reply *reply);
void fake_recall(uint64_t node, uint64_t grant);
/* Ends one of the transfers. Without a status, its data moves first. Steps only its own loop. */
void fake_complete(size_t index, int status);
/* After a failed transfer or link_fail(), the link stays connecting until this. */
void fake_reconnect(void);
