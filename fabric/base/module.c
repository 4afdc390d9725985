#include "fabric/base/module.h"

#include "fabric/base/thread.h"
#include "fabric/base/util.h"

#include <dlfcn.h>

static const int taken[] = { SIGHUP, SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT };

void signal_handlers_save(struct signal_handlers *handlers)
{
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaction(taken[i], NULL, &handlers->actions[taken[i]]);
}

void signal_handlers_restore(const struct signal_handlers *handlers)
{
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaction(taken[i], &handlers->actions[taken[i]], NULL);
}

void *module_open(const char *name, int scope)
{
	struct signal_handlers before;
	sigset_t mask = signals_block();
	stack_t stack;
	void *library;

	sigaltstack(NULL, &stack);
	signal_handlers_save(&before);
	library = dlopen(name, RTLD_NOW | scope);
	signal_handlers_restore(&before);
	sigaltstack(&stack, NULL);
	signals_restore(&mask);
	return library;
}
