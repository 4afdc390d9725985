#include "fabric/base/module.h"

#include "fabric/base/thread.h"
#include "fabric/base/util.h"

#include <dlfcn.h>

void *module_open(const char *name)
{
	static const int taken[] = { SIGHUP, SIGINT, SIGTERM, SIGSEGV,
		                     SIGBUS, SIGILL, SIGFPE,  SIGABRT };
	struct sigaction before[ARRAY_SIZE(taken)];
	sigset_t mask = signals_block();
	stack_t stack;
	void *library;

	sigaltstack(NULL, &stack);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaction(taken[i], NULL, &before[i]);
	library = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaction(taken[i], &before[i], NULL);
	sigaltstack(&stack, NULL);
	signals_restore(&mask);
	return library;
}
