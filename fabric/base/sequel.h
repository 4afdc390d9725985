/*
 * An errand that follows some transfers on lanes. The lane that ends the last of them runs it, so
 * the control loop need not be woken just to hand it on.
 *
 * Each transfer's end still goes to the control loop's inbox, and is there before the errand runs.
 * So a control loop that empties its inbox knows of all that the errand has told anybody else.
 */
#pragma once

#include "fabric/base/inbox.h"

struct sequel {
	bool barred; /* the control loop has to see some transfer's end first */

	pthread_mutex_t mutex;
	unsigned transfers; /* that have yet to succeed */
	struct errand *errand;
};

#define SEQUEL_INITIALIZER ((struct sequel){ .mutex = PTHREAD_MUTEX_INITIALIZER })

/* Due before a transfer goes to a lane. */
void sequel_expect(struct sequel *sequel);
/* Due after the last has gone. Returns false if it is barred, or comes too late. */
bool sequel_set(struct sequel *sequel, struct errand *errand);
/* Returns false if a lane has taken the errand. The sequel must outlast its transfers. */
bool sequel_take_back(struct sequel *sequel);

/* On a lane, after a success: sends `end` home, and runs the errand if it is due. */
void sequel_pass(struct sequel *sequel, struct inbox *home, struct errand *end);
