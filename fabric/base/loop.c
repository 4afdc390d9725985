#include "fabric/base/loop.h"

#include "fabric/base/descriptors.h"

#include <errno.h>
#include <sched.h>

#define LOOK_INTERVAL (40 * MICROSECOND)
#define ITERATIONS_PER_YIELD 8
/* A yield that takes this long has let another thread run, which may soon want to again. */
#define YIELD_TAKEN (8 * MICROSECOND)
/* libevent takes an epoll descriptor and a pipe, and ends the process if it cannot have them. */
#define LIBEVENT_DESCRIPTORS 4

int loop_init(struct loop *loop, struct log log)
{
	struct error unused;
	int status = descriptors_check(LIBEVENT_DESCRIPTORS, &unused);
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

/* Returns whether this iteration polls. Now and then it lets whoever we wait for have this core. */
static bool keep_polling(struct loop *loop)
{
	bool polls = polling_goes_on(&loop->polling, loop->now, loop->active);

	loop->active = false;
	if (polls && !loop->iterations_until_yield--) {
		uint64_t back;

		sched_yield();
		back = clock_now();
		loop->iterations_until_yield =
			back - loop->now > YIELD_TAKEN ? 0 : ITERATIONS_PER_YIELD;
		polling_gave_way(&loop->polling, loop->now, back);
	}
	return polls;
}

void loop_iterate(struct loop *loop)
{
	struct poller *poller;
	bool polls;

	loop->now = clock_now();
	polls = keep_polling(loop);
	loop->looked = !polls || loop->now < loop->expects_until || loop->now >= loop->next_look;
	if (loop->looked) {
		bool sleep = !polls && !loop->wakeful && prepare_sleep(loop);

		loop->next_look = loop->now + LOOK_INTERVAL;
		event_base_loop(loop->base, sleep ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
	}
	LIST_FOREACH(poller, &loop->pollers, link)
		if (poller->poll)
			poller->poll(poller);
}

void loop_run(struct loop *loop)
{
	while (!loop->stopped)
		loop_iterate(loop);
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
