/* Long jobs, done in order and in short steps, so that the loop serves its clients in between. */
#pragma once

#include "fabric/server/wait.h"

/* Embed it in what has a job to do, zeroed. */
struct backlog_job {
	struct backlog_job *prev, *next;
};

struct backlog {
	struct scheduler *scheduler;
	/* Does a part of the job, and calls backlog_remove() after the last. */
	void (*step)(struct backlog_job *job);
	struct backlog_job *jobs;
	uint64_t begun, ended;
	struct wait_queue waiters;
	struct timer timer;
};

void backlog_init(struct backlog *backlog, struct loop *loop, struct scheduler *scheduler,
                  void (*step)(struct backlog_job *job));
/* These do nothing if the job already is, or is not, in the backlog. */
void backlog_add(struct backlog *backlog, struct backlog_job *job);
void backlog_remove(struct backlog *backlog, struct backlog_job *job);

/* Names the jobs that are in it now. */
uint64_t backlog_mark(const struct backlog *backlog);
/* The queue to wait in until those have ended, or NULL if they have. */
struct wait_queue *backlog_queue(struct backlog *backlog, uint64_t mark);
/* Does all that is left now, however long that holds up the loop. */
void backlog_finish(struct backlog *backlog);
