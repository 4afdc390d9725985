/*
 * The event loop, and with it the thread model: a loop and everything made on it belong to one
 * thread at a time. Nothing on a loop blocks on the network.
 *
 * System calls are most of what a small transfer costs. So while the loop polls, it runs only its
 * pollers on most iterations, and looks at its descriptors and timers now and then.
 */
#pragma once

#include "fabric/base/log.h"
#include "fabric/base/polling.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdbool.h>
#include <sys/queue.h>

/* A source of events that a descriptor alone does not announce. */
struct poller {
	/* Called on each iteration of the loop. May be NULL. */
	void (*poll)(struct poller *poller);
	/* Arranges a wake-up, or returns false if there is work already. May be NULL. */
	bool (*prepare_sleep)(struct poller *poller);
	LIST_ENTRY(poller) link;
};

struct loop {
	struct event_base *base;
	struct log log;
	LIST_HEAD(, poller) pollers;
	LIST_HEAD(, lanes) lanes; /* that it is the control loop of */
	bool active;              /* something happened on this iteration */
	bool stopped;
	bool wakeful; /* it must not sleep */
	bool looked;  /* at its descriptors, on this iteration */
	unsigned iterations_until_yield;
	uint64_t now; /* when this iteration began */
	uint64_t expects_until, next_look;
	struct polling polling;
};

int loop_init(struct loop *loop, struct log log);
void loop_destroy(struct loop *loop);

/* Handles what has happened. Sleeps until something does, unless it is polling. */
void loop_iterate(struct loop *loop);
/* Runs until loop_stop(). May be called again afterwards. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* Keeps the loop polling for a moment. Heartbeats and other idle work do not call this. */
static inline void loop_keep_awake(struct loop *loop)
{
	loop->active = true;
}

/* Undoes that, and what is left of earlier calls. */
static inline void loop_stop_polling(struct loop *loop)
{
	loop->active = false;
	loop->polling.until = 0;
}

/* As loop_keep_awake(), for what a descriptor will announce: meanwhile it looks at them on every
 * iteration. */
void loop_expect_event(struct loop *loop);

/* What was expected has come. Anything else that is will be seen a few iterations later. */
static inline void loop_expect_less(struct loop *loop)
{
	loop->expects_until = 0;
}

/* We have woken another thread, which may need this very core. */
static inline void loop_yield_soon(struct loop *loop)
{
	loop->iterations_until_yield = 0;
}

static inline void loop_yield_later(struct loop *loop)
{
	loop->iterations_until_yield = MAX(loop->iterations_until_yield, 1);
}

static inline bool loop_is_polling(const struct loop *loop)
{
	return loop->polling.until;
}

/* Fires once, from the loop, with a precision of a few milliseconds. */
struct timer {
	struct event event;
	struct loop *loop;
	void (*fire)(void *context);
	void *context;
};

void timer_init(struct timer *timer, struct loop *loop, void (*fire)(void *), void *context);
/* Starts or restarts. With a delay of 0 it fires on the next iteration. */
void timer_start(struct timer *timer, uint64_t delay);
/* Starts it unless it is running. */
void timer_ensure(struct timer *timer, uint64_t delay);
/* Safe on a zeroed timer. Needed before the timer's memory is freed. */
void timer_stop(struct timer *timer);
