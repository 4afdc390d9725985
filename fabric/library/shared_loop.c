#include "fabric/library/shared_loop.h"

#include "fabric/base/hash.h"
#include "fabric/base/thread.h"
#include "fabric/library/report.h"

#include <errno.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Each time that our thread wakes to check, it delays a caller that polls. */
#define REST_TIME (10 * MILLISECOND)
/* For a row of calls that do not wait, such as those that start transfers. */
#define REST_TIME_MIN MILLISECOND
/* A caller that has waited this long can afford to be woken. */
#define SPIN_TIME (300 * MICROSECOND)
/* The loop stands idle while a sleeper wakes. So those that spin give way only this often. */
#define WAKE_INTERVAL (100 * MICROSECOND)

struct waiting_thread {
	bool (*done)(const void *context); /* NULL: it wants to get in now */
	const void *context;
	pthread_cond_t let_in;
	bool inside;
	struct waiting_thread *prev, *next;
};

/* Down to run(), these are called with the mutex. Those that ask `done` are called from inside. */

static struct waiting_thread *first_urgent(const struct shared_loop *shared)
{
	struct waiting_thread *thread;

	DL_FOREACH(shared->waiting, thread)
		if (!thread->done || thread->done(thread->context))
			break;
	return thread;
}

static void step_out(struct shared_loop *shared)
{
	struct waiting_thread *next = NULL;

	if (!shared->spinning)
		next = first_urgent(shared) ?: shared->callers_run ? shared->waiting : NULL;
	else if (shared->loop.now >= shared->woke_at + WAKE_INTERVAL)
		next = first_urgent(shared);
	if (next) {
		shared->woke_at = shared->loop.now;
		DL_DELETE(shared->waiting, next);
		next->inside = true;
		pthread_cond_signal(&next->let_in);
		return;
	}
	shared->occupied = false;
}

static void await_entry(struct shared_loop *shared, struct waiting_thread *thread)
{
	while (!thread->inside)
		pthread_cond_wait(&thread->let_in, &shared->mutex);
	pthread_cond_destroy(&thread->let_in);
}

static bool is_worth_spinning(const struct shared_loop *shared, uint64_t now, uint64_t until)
{
	return shared->occupied && shared->polls && now < until;
}

/* Gives up the mutex and the core at least once. Returns whether it has got in. */
static bool spin_in(struct shared_loop *shared, uint64_t until)
{
	uint64_t before, now = clock_now();

	shared->spinning++;
	do {
		pthread_mutex_unlock(&shared->mutex);
		do {
			before = now;
			sched_yield();
			now = clock_now();
		} while (is_worth_spinning(shared, now, until));
		pthread_mutex_lock(&shared->mutex);
	} while (is_worth_spinning(shared, now, until));
	shared->spinning--;
	if (shared->occupied)
		return false;
	shared->occupied = true;
	polling_gave_way(&shared->loop.polling, before, now);
	return true;
}

/* Those that sleep get in first come, first served, so that none can be kept out. */
static void sleep_in(struct shared_loop *shared, bool (*done)(const void *context),
                     const void *context)
{
	struct waiting_thread thread = { done, context, .let_in = PTHREAD_COND_INITIALIZER };

	DL_APPEND(shared->waiting, &thread);
	if (shared->in_loop && !shared->loop.wakeful)
		eventfd_write(shared->wake_fd, 1);
	await_entry(shared, &thread);
}

static void step_in(struct shared_loop *shared)
{
	if (!shared->occupied)
		shared->occupied = true;
	else if (!shared->polls || !spin_in(shared, clock_now() + SPIN_TIME))
		sleep_in(shared, NULL, NULL);
}

/* Gives up the mutex meanwhile. It does not sleep while somebody is waiting to get in. */
static void iterate(struct shared_loop *shared)
{
	shared->loop.wakeful = shared->spinning || first_urgent(shared);
	/* A yield from inside would go to callers that can only wait for us. */
	if (shared->spinning)
		loop_yield_later(&shared->loop);
	shared->in_loop = true;
	pthread_mutex_unlock(&shared->mutex);
	loop_iterate(&shared->loop);
	pthread_mutex_lock(&shared->mutex);
	shared->in_loop = shared->loop.wakeful = false;
	shared->polls = shared->callers_run && loop_is_polling(&shared->loop);
	if (shared->awaits_iteration)
		pthread_cond_signal(&shared->resting);
}

static bool is_deserted(const struct shared_loop *shared)
{
	return !shared->occupied && !shared->spinning && shared->unattended;
}

/* Returns once no caller has run the loop for REST_TIME, or none is there for urgent work. */
static void rest(struct shared_loop *shared)
{
	uint64_t earliest = clock_now() + REST_TIME_MIN;

	while (!shared->stopping && !is_deserted(shared)) {
		uint64_t end = MAX(earliest, shared->callers_ran + REST_TIME);
		struct timespec until = timespec_of(end);

		if (clock_now() < end) {
			pthread_cond_timedwait(&shared->resting, &shared->mutex, &until);
		} else if (shared->in_loop) {
			shared->awaits_iteration = true;
			pthread_cond_wait(&shared->resting, &shared->mutex);
			shared->awaits_iteration = false;
			earliest = clock_now() + REST_TIME_MIN;
		} else {
			return;
		}
	}
}

static void *run(void *context)
{
	struct shared_loop *shared = context;

	pthread_setname_np(pthread_self(), shared->callers_run ? "dmafs-client" : "dmafs-server");
	pthread_mutex_lock(&shared->mutex);
	while (!shared->stopping) {
		step_in(shared);
		do
			iterate(shared);
		while (!shared->stopping && !shared->spinning && !first_urgent(shared));
		step_out(shared);
		if (shared->callers_run)
			rest(shared);
	}
	pthread_mutex_unlock(&shared->mutex);
	return NULL;
}

static void on_woken(evutil_socket_t fd, short what UNUSED, void *context UNUSED)
{
	eventfd_read(fd, &(eventfd_t){ 0 });
}

int shared_loop_init(struct shared_loop *shared, bool callers_run, struct error *error)
{
	pthread_condattr_t monotonic;
	int status;

	*shared = (struct shared_loop){ .callers_run = callers_run,
		                        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		                        .mutex = PTHREAD_MUTEX_INITIALIZER };
	status = shared->wake_fd < 0 ? -errno : loop_init(&shared->loop, library_log);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&shared->resting, &monotonic);
	pthread_condattr_destroy(&monotonic);
	if (status)
		return fail(error, status, "cannot make an event loop: %s", strerror(-status));
	event_assign(&shared->woken, shared->loop.base, shared->wake_fd, EV_READ | EV_PERSIST,
	             on_woken, NULL);
	return event_add(&shared->woken, NULL) ? fail(error, -ENOMEM, "out of memory") : 0;
}

int shared_loop_start(struct shared_loop *shared, struct error *error)
{
	int status = thread_start(&shared->thread, run, shared);

	shared->started = !status;
	return status ? fail(error, status, "cannot start a thread: %s", strerror(-status)) : 0;
}

void shared_loop_stop(struct shared_loop *shared)
{
	if (!shared->started)
		return;
	pthread_mutex_lock(&shared->mutex);
	shared->stopping = true;
	pthread_cond_signal(&shared->resting);
	pthread_mutex_unlock(&shared->mutex);
	eventfd_write(shared->wake_fd, 1);
	pthread_join(shared->thread, NULL);
	shared->started = false;
}

void shared_loop_destroy(struct shared_loop *shared)
{
	if (shared->loop.base)
		event_del(&shared->woken);
	loop_destroy(&shared->loop);
	if (shared->wake_fd >= 0)
		close(shared->wake_fd);
	pthread_cond_destroy(&shared->resting);
	pthread_mutex_destroy(&shared->mutex);
}

/* A thread that was cancelled inside would keep everyone else out for ever. */
void shared_loop_enter(struct shared_loop *shared)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&shared->mutex);
	step_in(shared);
	pthread_mutex_unlock(&shared->mutex);
	shared->cancel_state = cancel_state;
}

void shared_loop_leave(struct shared_loop *shared)
{
	int cancel_state = shared->cancel_state;

	pthread_mutex_lock(&shared->mutex);
	step_out(shared);
	if (is_deserted(shared))
		pthread_cond_signal(&shared->resting);
	pthread_mutex_unlock(&shared->mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

void shared_loop_wait(struct shared_loop *shared, bool (*done)(const void *context),
                      const void *context)
{
	int cancel_state = shared->cancel_state;
	uint64_t spin_until = 0;

	pthread_mutex_lock(&shared->mutex);
	while (!done(context)) {
		struct waiting_thread thread = { done, context,
			                         .let_in = PTHREAD_COND_INITIALIZER };

		if (shared->callers_run) {
			iterate(shared);
			shared->callers_ran = shared->loop.now;
			spin_until = spin_until ?: shared->loop.now + SPIN_TIME;
			if (done(context) || (!shared->spinning && !first_urgent(shared)))
				continue;
		}
		if (shared->polls && shared->loop.now < spin_until) {
			step_out(shared);
			if (!spin_in(shared, spin_until))
				sleep_in(shared, done, context);
			continue;
		}
		DL_APPEND(shared->waiting, &thread);
		step_out(shared);
		await_entry(shared, &thread);
	}
	pthread_mutex_unlock(&shared->mutex);
	shared->cancel_state = cancel_state;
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

bool shared_loop_wait_for(struct shared_loop *shared, bool (*done)(const void *context),
                          const void *context, int timeout_ms)
{
	struct limited_wait wait = { .done = done, .context = context };

	if (timeout_ms >= 0 && !done(context)) {
		wait.deadline = clock_now() + (uint64_t)timeout_ms * MILLISECOND;
		timer_init(&wait.timer, &shared->loop, on_limit, &wait);
		timer_start(&wait.timer, (uint64_t)timeout_ms * MILLISECOND);
	}
	shared_loop_wait(shared, is_done_or_expired, &wait);
	timer_stop(&wait.timer);
	return done(context);
}

bool is_set(const void *context)
{
	return *(const bool *)context;
}
