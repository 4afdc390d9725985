/*
 * Threads that move data for one loop, the control loop. Each is a loop of its own.
 *
 * The control loop keeps all state but what is made on a lane's loop. The two hand each other work
 * as errands, and a lane never waits for the control loop. For rare things, such as opening an
 * endpoint, the control loop pauses the lane, and meanwhile has its loop too.
 */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/inbox.h"

#include <sched.h>
#include <semaphore.h>

/* An errand that moves this much takes longer than waking a thread. */
#define LANE_COPY_MIN (64 * KIB)

struct lane {
	struct loop loop;
	struct inbox inbox;
	struct lanes *all;

	pthread_t thread;
	struct errand parking;
	sem_t parked, resumed;
	unsigned pauses;
};

struct lanes {
	struct loop *control;
	struct inbox home; /* the control loop's */
	/* While the control loop handles data that a lane has just moved, that lane. Or NULL. */
	struct lane *warm;
	size_t copies; /* the large transfers that the lanes have yet to send back */
	struct poller poller;
	LIST_ENTRY(lanes) link;
	size_t turn, count;
	struct lane each[];
};

int lanes_start(struct loop *control, size_t count, struct lanes **started, struct error *error);
/* Nothing may be left on their loops, or in an inbox. Takes NULL. */
void lanes_stop(struct lanes *lanes);

/* For work that any lane could do. */
struct lane *lanes_pick(struct lanes *lanes);

/*
 * Waits until the lane has run the errands that it has, and holds it until lane_resume(). Pauses
 * nest. They do nothing for NULL, or on the lane itself.
 *
 * It needs no deadline. A lane waits for no peer and no other thread: it only makes the calls that
 * the control loop would make itself if there were no lanes.
 */
void lane_pause(struct lane *lane);
void lane_resume(struct lane *lane);
/* Calls one of those for every lane of a control loop. */
void lanes_for_each(struct loop *control, void (*call)(struct lane *lane));

/* Keeps it on those of these processors that it may use, if there are any. */
void lane_keep_on(const struct lane *lane, const cpu_set_t *processors);
uint64_t lane_processor_time(const struct lane *lane);
