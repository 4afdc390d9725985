#include "preload/signals.h"

#include "fabric/base/thread.h"
#include "fabric/base/util.h"

#include <sys/syscall.h>
#include <unistd.h>

/* Those by which a program is usually ended. */
static const int ending[] = {
	SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU
};

static __thread struct {
	sigset_t mask;
	int cancel_state;
} before;
static __thread unsigned depth;
static __thread bool admitting;

void signals_hold(void)
{
	if (!depth) {
		sigset_t mask = signals_block();

		before.mask = mask;
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before.cancel_state);
		admitting = false;
	}
	depth++;
}

void signals_release(void)
{
	if (--depth)
		return;
	pthread_setcancelstate(before.cancel_state, NULL);
	signals_restore(&before.mask);
}

static bool has_handler(int number)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL &&
	       action.sa_handler != SIG_IGN;
}

static bool acts_by_default(int number)
{
	struct sigaction action;

	return !sigismember(&before.mask, number) && !sigaction(number, NULL, &action) &&
	       action.sa_handler == SIG_DFL;
}

void signals_admit_defaults(void)
{
	sigset_t admitted;

	sigemptyset(&admitted);
	for (size_t i = 0; i < ARRAY_SIZE(ending); i++)
		if (acts_by_default(ending[i]))
			sigaddset(&admitted, ending[i]);
	if (acts_by_default(SIGTSTP))
		sigaddset(&admitted, SIGTSTP);
	admitting = true;
	pthread_sigmask(SIG_UNBLOCK, &admitted, NULL);
}

void signals_admit_none(void)
{
	if (admitting)
		signals_block();
	admitting = false;
}

bool signals_will_kill(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(ending); i++)
		if (sigismember(&pending, ending[i]) && acts_by_default(ending[i]))
			return true;
	return false;
}

/* A signal is blocked while its handler runs. A worker thread often has them all blocked. */
bool signals_may_be_handling(void)
{
	bool handled = false;

	if (sigismember(&before.mask, SIGWINCH) && sigismember(&before.mask, SIGHUP) &&
	    syscall(SYS_gettid) != getpid())
		return false;
	for (int number = 1; number < NSIG && !handled; number++)
		handled = sigismember(&before.mask, number) == 1 && has_handler(number);
	return handled;
}
