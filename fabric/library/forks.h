/*
 * The library across fork(). The parent's objects go on. A child gets none of their threads, so it
 * may only abandon them, but it can make its own.
 *
 * For that, no lock of libfabric or OpenSSL may be held as the child is made. So a fork waits
 * until every loop has stopped for it, and nothing is being started or stopped.
 */
#pragma once

#include "fabric/base/error.h"

#include <pthread.h>

struct shared_loop;

/* Between these two there is no fork, and the thread cannot be cancelled. */
struct fork_hold {
	int cancel_state;
};

struct fork_hold forks_hold(void);
void forks_release(const struct fork_hold *hold);

/* A statement, which does so to the end of its block. */
#define HOLD_FORKS                                                                                 \
	struct fork_hold fork_hold __attribute__((cleanup(forks_release), unused)) = forks_hold()

/* With forks held. */
int forks_add(struct shared_loop *shared, struct error *error);
void forks_remove(struct shared_loop *shared);

int forks_refuse(void);

/* A statement, for the start of a public call. */
#define REFUSE_INHERITED(shared)                                                                   \
	do {                                                                                       \
		if ((shared)->inherited)                                                           \
			return forks_refuse();                                                     \
	} while (0)
