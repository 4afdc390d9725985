#include "fabric/server/backlog.h"

#include "fabric/base/hash.h"

/* Short jobs are taken one after another, for this long. */
#define SLICE (200 * MICROSECOND)

static void on_timer(void *context)
{
	struct backlog *backlog = context;
	uint64_t until = clock_now() + SLICE;

	while (backlog->jobs && clock_now() < until)
		backlog->step(backlog->jobs);
	if (backlog->jobs)
		timer_ensure(&backlog->timer, 0);
}

void backlog_init(struct backlog *backlog, struct loop *loop, struct scheduler *scheduler,
                  void (*step)(struct backlog_job *job))
{
	*backlog = (struct backlog){ .scheduler = scheduler, .step = step };
	timer_init(&backlog->timer, loop, on_timer, backlog);
}

void backlog_add(struct backlog *backlog, struct backlog_job *job)
{
	if (!job->prev) {
		DL_APPEND(backlog->jobs, job);
		backlog->begun++;
	}
	timer_ensure(&backlog->timer, 0);
}

void backlog_remove(struct backlog *backlog, struct backlog_job *job)
{
	if (!job->prev)
		return;
	DL_DELETE(backlog->jobs, job);
	job->prev = NULL;
	backlog->ended++;
	scheduler_wake_all(backlog->scheduler, &backlog->waiters);
}

uint64_t backlog_mark(const struct backlog *backlog)
{
	return backlog->begun;
}

struct wait_queue *backlog_queue(struct backlog *backlog, uint64_t mark)
{
	return backlog->ended < mark ? &backlog->waiters : NULL;
}

void backlog_finish(struct backlog *backlog)
{
	while (backlog->jobs)
		backlog->step(backlog->jobs);
}
