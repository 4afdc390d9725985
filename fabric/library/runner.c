#include "fabric/library/runner.h"

#include "fabric/base/hash.h"
#include "fabric/base/thread.h"
#include "fabric/library/guest.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Each time that our thread wakes to check, it delays a caller that polls. */
#define REST_TIME (10 * MILLISECOND)
/* For a row of calls that do not wait, such as those that start transfers. */
#define REST_TIME_MIN MILLISECOND

struct visitor {
	bool (*done)(const void *context); /* NULL: it wants to get in now */
	const void *context;
	pthread_cond_t let_in;
	bool inside;
	struct visitor *prev, *next;
};

/* Down to run(), these are called with the guard. Those that ask `done` are called from inside. */

static struct visitor *first_urgent(const struct runner *runner)
{
	struct visitor *visitor;

	DL_FOREACH(runner->visitors, visitor)
		if (!visitor->done || visitor->done(visitor->context))
			break;
	return visitor;
}

static void step_out(struct runner *runner)
{
	struct visitor *next = first_urgent(runner);

	if (!next && runner->callers_run)
		next = runner->visitors;
	if (next) {
		DL_DELETE(runner->visitors, next);
		next->inside = true;
		pthread_cond_signal(&next->let_in);
		return;
	}
	runner->occupied = false;
}

static void await_entry(struct runner *runner, struct visitor *visitor)
{
	while (!visitor->inside)
		pthread_cond_wait(&visitor->let_in, &runner->guard);
	pthread_cond_destroy(&visitor->let_in);
}

/* Callers and our own thread get in by turns, so that none can keep the others out. */
static void step_in(struct runner *runner)
{
	if (runner->occupied) {
		struct visitor visitor = { .let_in = PTHREAD_COND_INITIALIZER };

		DL_APPEND(runner->visitors, &visitor);
		if (runner->turning)
			eventfd_write(runner->wake_fd, 1);
		await_entry(runner, &visitor);
	}
	runner->occupied = true;
}

/* Gives up the guard meanwhile. It does not sleep while somebody is waiting to get in. */
static void take_turn(struct runner *runner)
{
	if (first_urgent(runner))
		eventfd_write(runner->wake_fd, 1);
	runner->turning = true;
	pthread_mutex_unlock(&runner->guard);
	loop_turn(&runner->loop);
	pthread_mutex_lock(&runner->guard);
	runner->turning = false;
	if (runner->dozing)
		pthread_cond_signal(&runner->resting);
}

/* Returns once no caller has run the loop for REST_TIME. */
static void rest(struct runner *runner)
{
	uint64_t earliest = clock_now() + REST_TIME_MIN;

	while (!runner->stopping) {
		uint64_t end = MAX(earliest, runner->callers_ran + REST_TIME);
		struct timespec until = timespec_of(end);

		if (clock_now() < end) {
			pthread_cond_timedwait(&runner->resting, &runner->guard, &until);
		} else if (runner->turning) {
			runner->dozing = true;
			pthread_cond_wait(&runner->resting, &runner->guard);
			runner->dozing = false;
			earliest = clock_now() + REST_TIME_MIN;
		} else {
			return;
		}
	}
}

static void *run(void *context)
{
	struct runner *runner = context;

	pthread_setname_np(pthread_self(), runner->callers_run ? "dmafs-client" : "dmafs-server");
	pthread_mutex_lock(&runner->guard);
	while (!runner->stopping) {
		step_in(runner);
		do
			take_turn(runner);
		while (!runner->stopping && !first_urgent(runner));
		step_out(runner);
		if (runner->callers_run)
			rest(runner);
	}
	pthread_mutex_unlock(&runner->guard);
	return NULL;
}

static void on_woken(evutil_socket_t fd, short what UNUSED, void *context UNUSED)
{
	eventfd_read(fd, &(eventfd_t){ 0 });
}

int runner_init(struct runner *runner, bool callers_run, struct error *error)
{
	pthread_condattr_t monotonic;
	int status;

	*runner = (struct runner){ .callers_run = callers_run,
		                   .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		                   .guard = PTHREAD_MUTEX_INITIALIZER };
	status = runner->wake_fd < 0 ? -errno : loop_init(&runner->loop, guest_log);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&runner->resting, &monotonic);
	pthread_condattr_destroy(&monotonic);
	if (status)
		return fail(error, status, "cannot make an event loop: %s", strerror(-status));
	event_assign(&runner->woken, runner->loop.base, runner->wake_fd, EV_READ | EV_PERSIST,
	             on_woken, NULL);
	return event_add(&runner->woken, NULL) ? fail(error, -ENOMEM, "out of memory") : 0;
}

int runner_start(struct runner *runner, struct error *error)
{
	int status = thread_start(&runner->thread, run, runner);

	runner->started = !status;
	return status ? fail(error, status, "cannot start a thread: %s", strerror(-status)) : 0;
}

void runner_stop(struct runner *runner)
{
	if (!runner->started)
		return;
	pthread_mutex_lock(&runner->guard);
	runner->stopping = true;
	pthread_cond_signal(&runner->resting);
	pthread_mutex_unlock(&runner->guard);
	eventfd_write(runner->wake_fd, 1);
	pthread_join(runner->thread, NULL);
	runner->started = false;
}

void runner_destroy(struct runner *runner)
{
	if (runner->loop.base)
		event_del(&runner->woken);
	loop_destroy(&runner->loop);
	if (runner->wake_fd >= 0)
		close(runner->wake_fd);
	pthread_cond_destroy(&runner->resting);
	pthread_mutex_destroy(&runner->guard);
}

/* A thread that was cancelled inside would keep everyone else out for ever. */
void runner_enter(struct runner *runner)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&runner->guard);
	step_in(runner);
	pthread_mutex_unlock(&runner->guard);
	runner->cancel_state = cancel_state;
}

void runner_leave(struct runner *runner)
{
	int cancel_state = runner->cancel_state;

	pthread_mutex_lock(&runner->guard);
	step_out(runner);
	pthread_mutex_unlock(&runner->guard);
	pthread_setcancelstate(cancel_state, NULL);
}

void runner_wait(struct runner *runner, bool (*done)(const void *context), const void *context)
{
	int cancel_state = runner->cancel_state;

	pthread_mutex_lock(&runner->guard);
	while (!done(context)) {
		struct visitor visitor = { done, context, .let_in = PTHREAD_COND_INITIALIZER };

		if (runner->callers_run) {
			take_turn(runner);
			runner->callers_ran = runner->loop.now;
			if (done(context) || !first_urgent(runner))
				continue;
		}
		DL_APPEND(runner->visitors, &visitor);
		step_out(runner);
		await_entry(runner, &visitor);
	}
	pthread_mutex_unlock(&runner->guard);
	runner->cancel_state = cancel_state;
}

struct limited_wait {
	bool (*done)(const void *context);
	const void *context;
	struct timer timer;
	uint64_t deadline;
	bool expired;
};

/* The loop's timers run on a coarse clock, and can be early. */
static void on_limit(void *context)
{
	struct limited_wait *wait = context;
	uint64_t now = clock_now();

	wait->expired = now >= wait->deadline;
	if (!wait->expired)
		timer_start(&wait->timer, wait->deadline - now);
}

static bool is_done_or_expired(const void *context)
{
	const struct limited_wait *wait = context;

	return wait->expired || wait->done(wait->context);
}

bool runner_wait_for(struct runner *runner, bool (*done)(const void *context), const void *context,
                     int timeout_ms)
{
	struct limited_wait wait = { .done = done, .context = context };

	if (timeout_ms >= 0 && !done(context)) {
		wait.deadline = clock_now() + (uint64_t)timeout_ms * MILLISECOND;
		timer_init(&wait.timer, &runner->loop, on_limit, &wait);
		timer_start(&wait.timer, (uint64_t)timeout_ms * MILLISECOND);
	}
	runner_wait(runner, is_done_or_expired, &wait);
	timer_stop(&wait.timer);
	return done(context);
}

bool is_set(const void *context)
{
	return *(const bool *)context;
}
