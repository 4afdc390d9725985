/* The engine's entry points. */
#include "preload/engine/internal.h"

#include "fabric/control/stream.h"

#include <malloc.h>

#define TIDY_INTERVAL (100 * MILLISECOND)

const struct engine_host *host;
struct shared_loop shared;

static struct timer tidying;
static _Atomic uint64_t used_at;

static void tidy(void *context UNUSED)
{
	borrowing_tidy(clock_now());
	guests_tidy(clock_now());
	timer_start(&tidying, TIDY_INTERVAL);
}

static void stop(void)
{
	shared_loop_stop(&shared);
	timer_stop(&tidying);
	borrowing_tidy(UINT64_MAX);
	guests_end();
	borrowing_end();
	shared_loop_destroy(&shared);
}

/* The program's standard error is its own. */
static void discard_log(int severity UNUSED, const char *message UNUSED)
{
}

static bool start(const struct engine_host *given)
{
	struct error error = { "cannot make memory to share with the mount" };
	bool first = !host;

	host = given;
	isolate_thread();
	if (first) {
		/* This libc never hears of a thread's end, so an arena for each would be lost. */
		mallopt(M_ARENA_MAX, 1);
		event_set_log_callback(discard_log);
	}
	if (first && !isolate_environment())
		return false;
	used_at = clock_now();
	/* What takes long is done here, where nobody waits for it. */
	tls_free(tls_for_client());
	if (!shared_loop_init(&shared, true, &error) && !transport_load(&error) &&
	    borrowing_start()) {
		timer_init(&tidying, &shared.loop, tidy, NULL);
		timer_start(&tidying, TIDY_INTERVAL);
		if (!shared_loop_start(&shared, &error))
			return true;
	}
	host->explain(ROUTE_NO_FABRIC, error.text);
	stop();
	return false;
}

static bool is_idle(void)
{
	return clock_now() > used_at + IDLE_TIME;
}

static enum route move(const struct piece *piece, struct piece_result *result)
{
	enum route route;

	if (!host->eager && guests_are_starting())
		return ROUTE_STARTING;
	isolate_thread();
	shared_loop_enter(&shared);
	route = borrowing_move(piece, result);
	if (route == ROUTE_DIRECT || route == ROUTE_STARTING)
		atomic_store_explicit(&used_at, MAX(used_at, shared.loop.now),
		                      memory_order_relaxed);
	shared_loop_leave(&shared);
	return route;
}

static void forget(int fd)
{
	isolate_thread();
	shared_loop_enter(&shared);
	borrowing_forget(fd);
	shared_loop_leave(&shared);
}

const struct engine engine __asm__(ENGINE_SYMBOL) = { start, is_idle, stop,
	                                              move,  forget,  isolate_thread };
