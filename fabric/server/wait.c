#include "fabric/server/wait.h"

#include "fabric/base/hash.h"

struct scheduler {
	struct wait_queue ready;
	struct timer timer;
};

void wait_cancel(struct wait_entry *entry)
{
	if (entry->queue)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
		DL_DELETE(entry->queue->first, entry);
	entry->queue = NULL;
}

void wait_on(struct wait_queue *queue, struct wait_entry *entry)
{
	wait_cancel(entry);
	entry->queue = queue;
	DL_APPEND(queue->first, entry);
}

void scheduler_run(struct scheduler *scheduler)
{
	while (scheduler->ready.first) {
		struct wait_entry *entry = scheduler->ready.first;

		wait_cancel(entry);
		entry->resume(entry);
	}
}

static void on_timer(void *scheduler)
{
	scheduler_run(scheduler);
}

struct scheduler *scheduler_create(struct loop *loop)
{
	struct scheduler *scheduler = calloc(1, sizeof(*scheduler));

	if (scheduler)
		timer_init(&scheduler->timer, loop, on_timer, scheduler);
	return scheduler;
}

void scheduler_destroy(struct scheduler *scheduler)
{
	if (scheduler)
		timer_stop(&scheduler->timer);
	free(scheduler);
}

void scheduler_wake(struct scheduler *scheduler, struct wait_entry *entry)
{
	timer_ensure(&scheduler->timer, 0);
	wait_on(&scheduler->ready, entry);
}

void scheduler_wake_all(struct scheduler *scheduler, struct wait_queue *queue)
{
	while (queue->first)
		scheduler_wake(scheduler, queue->first);
}
