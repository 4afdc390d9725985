/* Wait queues. Work that cannot go on is parked in one, and the loop resumes it once woken. */
#pragma once

#include "fabric/base/loop.h"

struct scheduler;

/* Starts out zeroed. */
struct wait_queue {
	struct wait_entry *first;
};

/* Zero it, and set `resume`. */
struct wait_entry {
	void (*resume)(struct wait_entry *entry);
	struct wait_queue *queue; /* or NULL */
	struct wait_entry *prev, *next;
};

/* Moves the entry to the end of `queue`. */
void wait_on(struct wait_queue *queue, struct wait_entry *entry);
void wait_cancel(struct wait_entry *entry);

struct scheduler *scheduler_create(struct loop *loop);
void scheduler_destroy(struct scheduler *scheduler);

/* Neither resumes anything before it returns. */
void scheduler_wake(struct scheduler *scheduler, struct wait_entry *entry);
void scheduler_wake_all(struct scheduler *scheduler, struct wait_queue *queue);

/* Resumes what has been woken now, in order, without waiting for the loop. */
void scheduler_run(struct scheduler *scheduler);
