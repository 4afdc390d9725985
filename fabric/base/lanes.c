#include "fabric/base/lanes.h"

#include "fabric/base/thread.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void await(sem_t *semaphore)
{
	DEFER_CANCELLATION;

	while (sem_wait(semaphore))
		;
}

static void park(struct errand *errand)
{
	struct lane *lane = CONTAINER_OF(errand, struct lane, parking);

	sem_post(&lane->parked);
	await(&lane->resumed);
}

static bool is_another_thread(const struct lane *lane)
{
	return lane && !pthread_equal(pthread_self(), lane->thread);
}

void lane_pause(struct lane *lane)
{
	if (!is_another_thread(lane) || lane->pauses++)
		return;
	inbox_post(&lane->inbox, &lane->parking);
	await(&lane->parked);
}

void lane_resume(struct lane *lane)
{
	if (is_another_thread(lane) && !--lane->pauses)
		sem_post(&lane->resumed);
}

void lanes_for_each(struct loop *control, void (*call)(struct lane *))
{
	struct lanes *lanes;

	LIST_FOREACH(lanes, &control->lanes, link)
		for (size_t i = 0; i < lanes->count; i++)
			call(&lanes->each[i]);
}

static void *run(void *context)
{
	struct lane *lane = context;
	char name[16];

	snprintf(name, sizeof(name), "dmafs-lane-%hhu", (unsigned char)(lane - lane->all->each));
	pthread_setname_np(pthread_self(), name);
	loop_run(&lane->loop);
	return NULL;
}

static int start(struct lane *lane, struct lanes *all, struct log log)
{
	int status;

	*lane = (struct lane){ .all = all, .parking.run = park };
	sem_init(&lane->parked, 0, 0);
	sem_init(&lane->resumed, 0, 0);
	status = loop_init(&lane->loop, log) ?: inbox_init(&lane->inbox, &lane->loop);
	if (!status && (status = thread_start(&lane->thread, run, lane)))
		inbox_destroy(&lane->inbox);
	if (status)
		loop_destroy(&lane->loop);
	return status;
}

/* While each lane has work, the time that the control loop takes to wake is hidden. */
static void spare_control(struct poller *poller)
{
	struct lanes *lanes = CONTAINER_OF(poller, struct lanes, poller);

	if (lanes->copies > lanes->count)
		loop_stop_polling(lanes->control);
}

static int explain(size_t count, int status, struct error *error)
{
	return fail(error, status, "cannot start %zu lanes: %s", count, strerror(-status));
}

int lanes_start(struct loop *control, size_t count, struct lanes **started, struct error *error)
{
	struct lanes *lanes = calloc(1, sizeof(*lanes) + count * sizeof(*lanes->each));
	int status = lanes ? inbox_init(&lanes->home, control) : -ENOMEM;

	if (status) {
		free(lanes);
		return explain(count, status, error);
	}
	lanes->control = control;
	/* It has the last word, after the inbox's errands. */
	lanes->poller.poll = spare_control;
	LIST_INSERT_AFTER(&lanes->home.poller, &lanes->poller, link);
	LIST_INSERT_HEAD(&control->lanes, lanes, link);
	for (; lanes->count < count; lanes->count++) {
		status = start(&lanes->each[lanes->count], lanes, control->log);
		if (status) {
			lanes_stop(lanes);
			return explain(count, status, error);
		}
	}
	*started = lanes;
	return 0;
}

void lanes_stop(struct lanes *lanes)
{
	DEFER_CANCELLATION;

	if (!lanes)
		return;
	for (struct lane *lane = lanes->each; lane < lanes->each + lanes->count; lane++) {
		lane_pause(lane);
		loop_stop(&lane->loop);
		lane_resume(lane);
		pthread_join(lane->thread, NULL);
		inbox_destroy(&lane->inbox);
		loop_destroy(&lane->loop);
	}
	LIST_REMOVE(lanes, link);
	inbox_destroy(&lanes->home);
	LIST_REMOVE(&lanes->poller, link);
	free(lanes);
}

struct lane *lanes_pick(struct lanes *lanes)
{
	return lanes->warm ?: &lanes->each[lanes->turn++ % lanes->count];
}

void lane_keep_on(const struct lane *lane, const cpu_set_t *processors)
{
	cpu_set_t set;

	if (pthread_getaffinity_np(lane->thread, sizeof(set), &set))
		return;
	CPU_AND(&set, &set, processors);
	if (CPU_COUNT(&set))
		pthread_setaffinity_np(lane->thread, sizeof(set), &set);
}

uint64_t lane_processor_time(const struct lane *lane)
{
	struct timespec time = { 0 };
	clockid_t clock;

	if (!pthread_getcpuclockid(lane->thread, &clock))
		clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}
