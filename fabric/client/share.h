/*
 * Sharing the staging slots between peers, so that a sick one holds up no other.
 *
 * An I/O is admitted only while its peer has fewer slots than would be left for the rest. A write
 * that waits keeps the slot that it came in, which slows its callers down while all is well. Only
 * when slots run short and a peer is making no progress is its waiting data moved to the heap. If
 * even that is not enough, a silent peer is evicted, which frees its share.
 *
 * A client with no staging has nothing to share, and gives each peer a fixed amount.
 */
#pragma once

#include "fabric/client/staging.h"

/* Reads up to this size pass larger ones in the queue, by turns with the oldest. */
#define SHARE_SMALL_MAX (64 * KIB)
#define SHARE_STALL_TIME (20 * MILLISECOND)
/* In MiB. Deadlines start at admission, so that a long queue is not taken for a fault. */
#define SHARE_WITHOUT_STAGING 64

struct shares; /* of one client */
struct share;  /* of one peer */

enum ticket_state {
	TICKET_SUSPENDED, /* it does not ask for admission */
	TICKET_QUEUED,
	TICKET_ADMITTED,
};

/* One I/O's claim on its peer's share. Fill in the first group. The rest is for reading. */
struct ticket {
	bool write;
	bool staged;       /* its data passes through a slot */
	size_t size;       /* that it moves at a time */
	struct slot *slot; /* a staged write comes with one, whose payload has its data */

	enum ticket_state state;
	char *data;    /* in the slot, while it has one */
	char *spilled; /* a waiting write's data, when its slot was needed */
	struct share *share;
	struct ticket *prev, *next;
};

struct share_events {
	/* Whether the peer can take I/O now, and whether this one can go. */
	bool (*is_up)(const void *peer);
	bool (*may_start)(const struct ticket *ticket);
	void (*admitted)(struct ticket *ticket);
	/* When the peer last completed a transfer, or began to wait for one. */
	uint64_t (*last_progress)(const void *peer);
	/* Others starve. If the peer is silent, it is to stop its transfers and withdraw its
	 * tickets. */
	void (*evict_if_silent)(void *peer);
};

/* `slot_free` is called when shares_take_slot() has failed, and would now succeed. */
struct shares *shares_create(struct loop *loop, struct staging *staging,
                             void (*slot_free)(void *context), void *context);
void shares_destroy(struct shares *shares);
/* A slot to receive data in, or NULL. A sick peer cannot keep it NULL for long. */
struct slot *shares_take_slot(struct shares *shares);
void shares_return_slot(struct shares *shares, struct slot *slot);
/* Admits all that can go. Due after anything that may let one, and safe from inside an event. */
void shares_admit(struct shares *shares);
/* Whether anything waits for a slot, or for room in a share. */
bool shares_are_wanted(const struct shares *shares);

/* It keeps `*used` at the slots, or MiB, that its admitted tickets have. */
struct share *share_create(struct shares *shares, const struct share_events *events, void *peer,
                           size_t *used);
/* It must have no ticket. */
void share_destroy(struct share *share);
/* The oldest that is admitted, or NULL. The others follow through `next`. */
struct ticket *share_admitted(const struct share *share);
/* Puts the admitted ones back at the head of the queue. The fabric must be done with their slots.
 */
void share_withdraw(struct share *share);

/* It starts out held. None of these admits anything. */
void ticket_init(struct ticket *ticket, struct share *share);
void ticket_suspend(struct ticket *ticket);
/* Puts it at the end of the queue. */
void ticket_enqueue(struct ticket *ticket);
void ticket_end(struct ticket *ticket);
