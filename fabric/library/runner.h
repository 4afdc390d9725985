/*
 * A loop that a program's threads share with one of ours. This is the library's thread model.
 *
 * One thread at a time is inside, and only that one touches the loop and what is made on it. Our
 * own thread runs the loop, and steps out for each caller.
 *
 * On a client, a caller that waits runs the loop itself, because a hand-over to another thread
 * takes longer than a small transfer. Our thread then rests, and comes back for the heartbeats and
 * recalls once no caller has run the loop for a moment.
 */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/loop.h"

#include <pthread.h>

struct visitor;

struct runner {
	struct loop loop;
	bool callers_run;
	int wake_fd;
	struct event woken;
	pthread_t thread;
	bool started;
	int cancel_state; /* of the caller that is inside */

	pthread_mutex_t guard;  /* of the members below */
	pthread_cond_t resting; /* our thread waits on it */
	bool occupied;
	bool turning; /* whoever is inside is in the loop, perhaps asleep */
	bool dozing;  /* our thread wants to hear when that turn ends */
	bool stopping;
	uint64_t callers_ran;     /* when one last began a turn */
	struct visitor *visitors; /* that wait to get in */
};

/* Until runner_start(), the loop is the caller's. runner_destroy() is due even after a failure. */
int runner_init(struct runner *runner, bool callers_run, struct error *error);
int runner_start(struct runner *runner, struct error *error);
/* Ends our thread, after which the loop is the caller's again. */
void runner_stop(struct runner *runner);
void runner_destroy(struct runner *runner);

void runner_enter(struct runner *runner);
void runner_leave(struct runner *runner);

/* From inside. Other threads come and go meanwhile, and whichever is inside calls `done`. */
void runner_wait(struct runner *runner, bool (*done)(const void *context), const void *context);
/* The same, with a limit unless it is negative. Returns whether it is done. */
bool runner_wait_for(struct runner *runner, bool (*done)(const void *context), const void *context,
                     int timeout_ms);
/* For runner_wait(): `context` is a bool. */
bool is_set(const void *context);
