#pragma once

#include <pthread.h>
#include <signal.h>

/* Until signals_release(), signals wait, and a thread that is started will never take any. */
static inline sigset_t signals_hold(void)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	return before;
}

static inline void signals_release(const sigset_t *before)
{
	pthread_sigmask(SIG_SETMASK, before, NULL);
}

/* Starts a thread that takes none of the program's signals. Returns 0 or a negative errno. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t before = signals_hold();
	int status = pthread_create(thread, NULL, run, argument);

	signals_release(&before);
	return -status;
}
