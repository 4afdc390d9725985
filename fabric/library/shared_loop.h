/*
 * The library's thread model: a loop that a progress thread of ours shares with the program's.
 *
 * One thread at a time is inside, and only that one touches the loop and what is made on it. The
 * progress thread runs the loop, and steps out for each caller.
 *
 * On a client, a caller that waits runs the loop itself, because a hand-over to another thread
 * takes longer than a small transfer. The progress thread then rests, and comes back for the
 * heartbeats and recalls once no caller has run the loop for a moment. For the same reason, callers
 * take turns without sleeping while the loop polls. The progress thread does not rest while the
 * program awaits a result on a descriptor, since then no caller would run the loop.
 */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/loop.h"

#include <pthread.h>

struct waiting_thread;

struct shared_loop {
	struct loop loop;
	bool callers_run;
	int wake_fd;
	struct event woken;
	pthread_t thread;
	bool started;
	int cancel_state;                /* of the caller that is inside */
	size_t unattended;               /* results awaited on descriptors. Changed from inside */
	bool inherited;                  /* from the process that forked this one */
	struct shared_loop *prev, *next; /* for forks.c */

	pthread_mutex_t mutex;  /* of the members below */
	pthread_cond_t resting; /* our thread waits on it */
	_Atomic bool occupied;
	_Atomic bool polls;    /* the loop did on its last iteration, and is a client's */
	unsigned spinning;     /* callers that will get in without being woken */
	bool in_loop;          /* whoever is inside is in the loop, perhaps asleep */
	bool awaits_iteration; /* our thread wants to hear when that iteration ends */
	bool stopping;
	uint64_t woke_at;               /* when one that slept was last let in */
	uint64_t callers_ran;           /* when one last began an iteration */
	struct waiting_thread *waiting; /* that wait to get in */
};

/* Until shared_loop_start(), the loop is the caller's. shared_loop_destroy() is due even after a
 * failure.
 */
int shared_loop_init(struct shared_loop *shared, bool callers_run, struct error *error);
int shared_loop_start(struct shared_loop *shared, struct error *error);
/* Ends our thread, after which the loop is the caller's again. */
void shared_loop_stop(struct shared_loop *shared);
void shared_loop_destroy(struct shared_loop *shared);

void shared_loop_enter(struct shared_loop *shared);
void shared_loop_leave(struct shared_loop *shared);

/* From inside. Other threads come and go meanwhile, and whichever is inside calls `done`. */
void shared_loop_wait(struct shared_loop *shared, bool (*done)(const void *context),
                      const void *context);
/* The same, with a limit unless it is negative. Returns whether it is done. */
bool shared_loop_wait_for(struct shared_loop *shared, bool (*done)(const void *context),
                          const void *context, int timeout_ms);
/* For shared_loop_wait(): `context` is a bool. */
bool is_set(const void *context);
