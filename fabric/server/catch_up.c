#include "fabric/server/catch_up.h"

/* A mount answers in microseconds unless it is stopped or cut off. */
#define WAIT_MAX SECOND

struct round {
	struct task *task;
	struct caller *awaited; /* or NULL */
};

static void wake(struct caller *caller)
{
	scheduler_wake_all(caller->store->scheduler, &caller->catch_up.waiters);
}

static void on_deadline(void *context)
{
	struct caller *caller = context;

	caller->catch_up.deadline = 1;
	wake(caller);
}

void catch_up_init(struct caller *caller)
{
	timer_init(&caller->catch_up.timer, caller->store->loop, on_deadline, caller);
}

void catch_up_end(struct caller *caller)
{
	timer_stop(&caller->catch_up.timer);
	wake(caller);
}

static void ask(void *holder, void *context)
{
	struct caller *caller = holder;
	struct catch_up *state = &caller->catch_up;
	struct round *round = context;
	struct task *task = round->task;
	uint64_t now = clock_now(), wait = MIN(WAIT_MAX, task->caller->client->timeout / 3);

	/* A mount's own closes come before its later requests. */
	if (caller == task->caller || caller->client->version == 1 ||
	    (state->deadline && state->deadline <= now))
		return;
	if (!task->catch_up_mark)
		task->catch_up_mark = ++caller->all->last_mark;
	if (state->answered >= task->catch_up_mark)
		return;
	if (state->asked < task->catch_up_mark) {
		state->asked = caller->all->last_mark;
		caller->notify(caller,
		               &(struct request){ OP_CATCH_UP, .catch_up = { state->asked } });
	}
	if (!state->deadline || now + wait < state->deadline) {
		state->deadline = now + wait;
		timer_start(&state->timer, wait);
	}
	round->awaited = caller;
}

int catch_up_await(struct task *task, const struct lock_range *wanted)
{
	struct round round = { task, NULL };

	lock_visit_conflicts(task->caller->locks, task->request.node, wanted, ask, &round);
	if (!round.awaited || task->caller->task_count > CANCELLABLE_TASKS_MAX)
		return 0;
	task->cancellable = true;
	return task_park(task, &round.awaited->catch_up.waiters);
}

int serve_caught_up(struct task *task, const struct caught_up_request *request,
                    struct caught_up_reply *reply UNUSED)
{
	struct catch_up *state = &task->caller->catch_up;

	if (request->mark > state->answered && request->mark <= state->asked) {
		state->answered = request->mark;
		state->deadline = 0;
		timer_stop(&state->timer);
		wake(task->caller);
	}
	return 0;
}
