/* Work that any thread may leave for a loop, which does it in order. */
#pragma once

#include "fabric/base/loop.h"

#include <pthread.h>

/* Fill in `run`, and zero the rest. It is off the inbox by the time it runs. */
struct errand {
	void (*run)(struct errand *errand);
	struct errand *prev, *next;
};

struct inbox {
	struct poller poller;
	int wake_fd;
	struct event woken;

	pthread_mutex_t mutex;
	struct errand *errands;
	_Atomic size_t count;
	_Atomic bool asleep;
};

/* Returns 0 or a negative errno. */
int inbox_init(struct inbox *inbox, struct loop *loop);
void inbox_destroy(struct inbox *inbox);

/* Any thread may call these four. An errand that is there already keeps its place. */
void inbox_post(struct inbox *inbox, struct errand *errand);
/* Its two halves. Without the second, the errand waits until the loop wakes for something else. */
void inbox_leave(struct inbox *inbox, struct errand *errand);
void inbox_wake(struct inbox *inbox);
/* Takes it out, if it is there. It must not be in another inbox. */
void inbox_withdraw(struct inbox *inbox, struct errand *errand);

/* Runs those that are there now, as the loop does on each iteration. */
void inbox_run(struct inbox *inbox);
