#include "fabric/base/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

/* Outlasts the pauses in a stream of 1 MiB requests over tcp. */
#define POLL_TIME (600 * MICROSECOND)
/* After an event that came alone. Many such peers on one host must not all be polling. */
#define POLL_TIME_ALONE (50 * MICROSECOND)
#define LOOK_INTERVAL (40 * MICROSECOND)
#define TURNS_PER_YIELD 8
#define CROWDED_AFTER (1500 * MICROSECOND)
#define CROWDED_FACTOR 10

/* libevent takes an epoll descriptor and a pipe, and ends the process if it cannot have them. */
static int check_descriptors(void)
{
	int fds[4] = { -1, -1, -1, -1 };
	int status = pipe2(fds, O_CLOEXEC) || pipe2(fds + 2, O_CLOEXEC) ? -errno : 0;

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	return status;
}

int loop_init(struct loop *loop, struct log log)
{
	int status = check_descriptors();
	struct event_config *config = status ? NULL : event_config_new();

	*loop = (struct loop){ .log = log };
	if (!config)
		return status ? status : -ENOMEM;
	event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK);
	loop->base = event_base_new_with_config(config);
	event_config_free(config);
	return loop->base ? 0 : -ENOMEM;
}

void loop_destroy(struct loop *loop)
{
	if (loop->base)
		event_base_free(loop->base);
	loop->base = NULL;
}

static bool prepare_sleep(struct loop *loop)
{
	struct poller *poller;

	LIST_FOREACH(poller, &loop->pollers, link)
		if (poller->prepare_sleep && !poller->prepare_sleep(poller))
			return false;
	return true;
}

/*
 * Lets whoever we wait for have this core. If a long job takes it instead, we lose a whole time
 * slice, where a sleeper would have been woken at once. Returns when polling pays again.
 */
static uint64_t give_way(uint64_t now)
{
	uint64_t away;

	sched_yield();
	away = clock_now() - now;
	return away > CROWDED_AFTER ? now + MIN(away * CROWDED_FACTOR, SECOND) : 0;
}

/* Returns whether this turn polls. */
static bool keep_polling(struct loop *loop)
{
	if (loop->active) {
		bool alone = loop->now - loop->last_active > POLL_TIME;

		loop->last_active = loop->now;
		loop->awake_until = loop->now + (alone ? POLL_TIME_ALONE : POLL_TIME);
	}
	if (loop->now < loop->crowded_until)
		loop->awake_until = 0;
	loop->active = false;
	if (loop->now >= loop->awake_until)
		return false;
	if (!loop->turns_until_yield--) {
		loop->turns_until_yield = TURNS_PER_YIELD;
		loop->crowded_until = give_way(loop->now);
	}
	return true;
}

void loop_turn(struct loop *loop)
{
	struct poller *poller;
	bool polls;

	loop->now = clock_now();
	polls = keep_polling(loop);
	loop->looked = !polls || loop->now < loop->expects_until || loop->now >= loop->next_look;
	if (loop->looked) {
		bool sleep = !polls && prepare_sleep(loop);

		loop->next_look = loop->now + LOOK_INTERVAL;
		event_base_loop(loop->base, sleep ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
	}
	LIST_FOREACH(poller, &loop->pollers, link)
		poller->poll(poller);
}

void loop_run(struct loop *loop)
{
	while (!loop->stopped)
		loop_turn(loop);
	loop->stopped = false;
}

void loop_expect_event(struct loop *loop)
{
	loop->active = true;
	loop->expects_until = clock_now() + POLL_TIME;
}

void loop_stop(struct loop *loop)
{
	loop->stopped = true;
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct timer *timer = context;

	timer->fire(timer->context);
}

void timer_init(struct timer *timer, struct loop *loop, void (*fire)(void *), void *context)
{
	evtimer_assign(&timer->event, loop->base, on_timer, timer);
	timer->loop = loop;
	timer->fire = fire;
	timer->context = context;
}

void timer_start(struct timer *timer, uint64_t delay)
{
	struct timeval after = {
		.tv_sec = (time_t)(delay / SECOND),
		.tv_usec = (suseconds_t)(delay % SECOND / MICROSECOND),
	};

	evtimer_add(&timer->event, &after);
	if (!delay)
		timer->loop->next_look = 0;
}

void timer_ensure(struct timer *timer, uint64_t delay)
{
	if (!evtimer_pending(&timer->event, NULL))
		timer_start(timer, delay);
}

void timer_stop(struct timer *timer)
{
	if (timer->fire)
		evtimer_del(&timer->event);
}
