#pragma once

#include <pthread.h>
#include <signal.h>

/* Until signals_restore(), signals wait, and a thread that is started will never take any. */
static inline sigset_t signals_block(void)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	return before;
}

static inline void signals_restore(const sigset_t *before)
{
	pthread_sigmask(SIG_SETMASK, before, NULL);
}

static inline void restore_cancel_state(const int *state)
{
	pthread_setcancelstate(*state, NULL);
}

/* A statement: to the end of its block, a pthread_cancel() of this thread stays pending. */
#define DEFER_CANCELLATION                                                                         \
	int cancel_state __attribute__((cleanup(restore_cancel_state)));                           \
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state)

/* Starts a thread that takes none of the program's signals. Returns 0 or a negative errno. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t before = signals_block();
	int status = pthread_create(thread, NULL, run, argument);

	signals_restore(&before);
	return -status;
}
