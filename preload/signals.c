#include "preload/signals.h"

#include "fabric/base/thread.h"

#include <unistd.h>

static __thread struct {
	sigset_t mask;
	int cancel_state;
} before;

void signals_hold(void)
{
	sigset_t mask = signals_block();

	before.mask = mask;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before.cancel_state);
}

void signals_release(void)
{
	pthread_setcancelstate(before.cancel_state, NULL);
	signals_restore(&before.mask);
}

static bool has_handler(int number)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL &&
	       action.sa_handler != SIG_IGN;
}

void signals_admit_defaults(void)
{
	static const int urgent[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGALRM,
		                      SIGUSR1, SIGUSR2, SIGTSTP, SIGXCPU };
	sigset_t admitted;

	sigemptyset(&admitted);
	for (size_t i = 0; i < sizeof(urgent) / sizeof(*urgent); i++)
		if (!sigismember(&before.mask, urgent[i]) && !has_handler(urgent[i]))
			sigaddset(&admitted, urgent[i]);
	pthread_sigmask(SIG_UNBLOCK, &admitted, NULL);
}

/* A signal is blocked while its handler runs. A worker thread often has them all blocked. */
bool signals_may_be_handling(void)
{
	bool handled = false;

	if (sigismember(&before.mask, SIGWINCH) && sigismember(&before.mask, SIGHUP) &&
	    gettid() != getpid())
		return false;
	for (int number = 1; number < NSIG && !handled; number++)
		handled = sigismember(&before.mask, number) == 1 && has_handler(number);
	return handled;
}
