/*
 * How the client gives its results. Nothing blocks: a function that needs a peer takes a waiter,
 * and ends by calling its `done` once, which may happen before the function returns.
 */
#pragma once

#include "fabric/control/types.h"

/* Lent to `done`. Each function says which members it fills when `status` is 0. */
struct result {
	int status;         /* 0 or a negative errno */
	const char *advice; /* the peer's, on a failure, or NULL */
	size_t size;
	uint64_t generation, offset;
	uint64_t updates;
	bool updating;
	uint64_t moved, exchanged; /* the nodes of a rename, or 0 if the peer does not say */
	const char *data;
	struct attributes attributes;
	bool bounced;            /* the file's data passes through a bounce buffer on the peer */
	struct handle *handle;   /* the waiter's to close */
	struct listing *listing; /* the waiter's to free */
	struct space space;
	struct lock_range lock;
	struct client_list clients; /* the waiter's to free */
	struct open_list opens;     /* likewise */
	struct member_list members; /* likewise */
};

struct waiter;

/*
 * Lets a lane act on the success of a read or a write through a slot, without waiting for the
 * control loop. `done` is called later all the same.
 */
struct shortcut {
	/* Only transfers are left. Returns the errand that acts on this result, or NULL. */
	struct errand *(*offer)(struct waiter *waiter, const struct result *result);
	/* No lane is going to run that errand. */
	void (*retract)(struct waiter *waiter);
};

/* Zero it, and set `done`. It must stay until `done` is called or it is abandoned. */
struct waiter {
	void (*done)(struct waiter *waiter, const struct result *result);
	const struct shortcut *shortcut; /* or NULL */
	/* Set by whatever it waits for. */
	void (*abandon)(void *work);
	void *work;
};

/* `done` will not be called. The work may still take effect, but not after a later write. */
static inline void waiter_abandon(struct waiter *waiter)
{
	waiter->abandon(waiter->work);
}

/* These take NULL. */
static inline void waiter_finish(struct waiter *waiter, const struct result *result)
{
	if (waiter)
		waiter->done(waiter, result);
}

static inline void waiter_fail(struct waiter *waiter, int status)
{
	waiter_finish(waiter, &(struct result){ .status = status });
}
