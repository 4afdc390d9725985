/* What the engine's files share. Its state is touched only from inside the loop. */
#pragma once

#include "fabric/base/hash.h"
#include "fabric/client/client.h"
#include "fabric/library/shared_loop.h"
#include "fs/lending.h"
#include "preload/engine.h"

/* What has not been used for this long is given up. */
#define IDLE_TIME (5 * SECOND)

/* Our connection to one peer of one mount. */
struct guest {
	uint64_t pass;
	struct directions directions;
	struct timer start;
	enum route route;  /* ROUTE_STARTING before it has a peer, and afterwards why it has none */
	struct peer *peer; /* or NULL */
	unsigned loans;
	uint64_t used_at;
	struct guest *prev, *next;
};

extern const struct engine_host *host;
extern struct shared_loop shared;

/* guests.c */
/* From anywhere. Whether the first is connecting, which keeps the loop busy for some time. */
bool guests_are_starting(void);
/* Finds or makes the guest, and counts a loan of it. NULL: out of memory. */
struct guest *guest_get(const struct loan_terms *terms);
/* ROUTE_DIRECT if it is up, and else why not. */
enum route guest_route(const struct guest *guest);
void guest_put(struct guest *guest);
/* Ends its connection, and so all that is under way on it. */
void guest_drop(struct guest *guest);
void guests_tidy(uint64_t now);
/* None may have a loan. */
void guests_end(void);

/* borrowing.c */
/* These two are for the keeper's thread. */
bool borrowing_start(void);
void borrowing_end(void);
enum route borrowing_move(const struct piece *piece, struct piece_result *result);
void borrowing_forget(int fd);
/* Returns what is idle at that time, or has been recalled. */
void borrowing_tidy(uint64_t now);

/* isolation.c */
void isolate_thread(void);
/* Due before libfabric is loaded. */
bool isolate_environment(void);
