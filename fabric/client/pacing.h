/*
 * Holds the results of large writes back while others to the same peer are under way.
 *
 * The kernel passes a mount's requests on in order, and a write can be taken only into a free slot.
 * So with hundreds of writers, each small call would wait for all of their writes. A writer that
 * waits for its result instead sends no next write, and is in nobody's way.
 */
#pragma once

#include "fabric/base/loop.h"
#include "fabric/client/waiter.h"

#define PACED_SIZE_MIN (128 * KIB)
#define PACED_WRITES 4 /* enough to keep a link busy */
/* If no large write has ended for this long, all results are given. */
#define PACING_PATIENCE (20 * MILLISECOND)

struct pacing {
	struct held_result *held; /* oldest first */
	unsigned (*count)(void *context);
	void *context;
	uint64_t last_end;
	struct timer timer;
};

/* `count` gives the number of large writes that are under way, for each path. */
void pacing_init(struct pacing *pacing, struct loop *loop, unsigned (*count)(void *context),
                 void *context);
/* Whether it would hold a result now. */
bool pacing_holds(const struct pacing *pacing);
/* A large write has moved `size` bytes. */
void pacing_finish(struct pacing *pacing, struct waiter *waiter, size_t size);
/* Gives all that it holds. Due before it is freed. */
void pacing_flush(struct pacing *pacing);
