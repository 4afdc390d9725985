/* Calls: the requests to one peer that await a reply, and the order in which they may leave. */
#pragma once

#include "fabric/client/parts.h"
#include "fabric/client/waiter.h"
#include "fabric/control/operations.h"

enum call_flag {
	CALL_NO_DEADLINE = 1 << 0, /* and it is cancelled if it is abandoned */
	CALL_SLOW = 1 << 1,        /* if it times out, the peer may still be well */
	CALL_LOCKS = 1 << 2,       /* waits for abandoned writes, which its lock may have covered */
	CALL_UNLOCKS = 1 << 3,     /* is sent whatever its owner's `check` says */
	CALL_ERASES = 1 << 4, /* may zero data, so if it is abandoned, later writes wait for it */
	CALL_FOR_IO = 1 << 5, /* it has no waiter, but its read or write has */
};

/* What a call is made through. It has a reference while the call lasts. */
struct call_owner {
	unsigned references;
	/* Returns why the call may not be sent now, or 0. */
	int (*check)(const struct call_owner *owner);
	void (*put)(struct call_owner *owner);
};

/* How a call has ended. */
struct call_end {
	const struct request *request;
	const struct reply *reply; /* NULL if none came */
	bool same_connection;      /* as it was sent on, so the reply's keys are good */
	bool has_waiter;
};

struct call_options {
	unsigned flags;
	struct waiter *waiter;    /* or NULL */
	struct call_owner *owner; /* or NULL */
	/*
	 * Fills in the result beyond its status and attributes, whether or not there still is a
	 * waiter. Returns 0 or a negative errno, which is -EPROTO if the reply is malformed. May be
	 * NULL.
	 */
	int (*finish)(void *context, const struct call_end *end, struct result *result);
	void *context;
};

/* Sends a copy of the request once the peer is up. It ends within the timeout. */
void call_start(struct peer *peer, const struct request *request,
                const struct call_options *options);

/* Ends a wait for a lock with EINTR, unless the lock is already on its way. */
void waiter_interrupt_lock(struct waiter *waiter);

/*
 * A write inside the length sends no message, so the peer does not see it. It is told to set the
 * mtime before our next call, and with the next heartbeat at the latest.
 */
struct pending_mtime {
	uint64_t node;
	uint64_t grant;                    /* of the last write */
	struct pending_mtime *prev, *next; /* NULL unless it is pending */
};

void calls_note_modified(struct calls *calls, struct pending_mtime *mtime);
void calls_send_mtimes(struct calls *calls);

/*
 * A file that was opened under a lease. The peer is told before our next call, before a lease is
 * released, and with the next heartbeat at the latest. Most are closed by then.
 */
struct pending_open {
	uint64_t node;
	struct pending_open *prev, *next; /* NULL unless it is pending */
};

void calls_defer_open(struct calls *calls, struct pending_open *open);
/* Returns whether it was still pending, so that the peer need not hear of the close either. */
bool calls_cancel_open(struct calls *calls, struct pending_open *open);
void calls_send_opens(struct calls *calls);

/* Whether a call is under way that may free the memory of a file. */
bool calls_may_free(const struct calls *calls);
/* Returns the time, having asked for more of it if the leases are running out. */
uint64_t calls_use_leases(struct peer *peer);

/* An abandoned write has begun, or with -1 has ended. Locks wait for those. */
void calls_count_abandoned_write(struct calls *calls, int change);
/* Whether an abandoned call may yet zero data. */
bool calls_are_erasing(const struct calls *calls);

/* For the peer. `unblocked` is called from the loop when abandoned work has ended. */
struct calls *calls_create(struct peer *peer, void (*unblocked)(void *peer));
/* None may be left. */
void calls_destroy(struct calls *calls);
/* Sends those that were waiting. */
void calls_send(struct calls *calls);
/* These two are as in struct link_events. */
enum operation calls_operation_of(const struct calls *calls, uint64_t id);
int calls_receive(struct calls *calls, const struct reply *reply);
/* Those that were sent, and are not safe to send again, end with `status`. */
void calls_lose_session(struct calls *calls, int status);
void calls_fail(struct calls *calls, int status);
/* Ends the slow calls that are late, and returns the earliest deadline of any. */
uint64_t calls_check(struct calls *calls, uint64_t now);
