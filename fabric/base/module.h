/* Other people's libraries, some of which take over the program's signals as they start. */
#pragma once

#include <signal.h>

struct signal_handlers {
	struct sigaction actions[NSIG]; /* by number, of the signals that libraries take */
};

void signal_handlers_save(struct signal_handlers *handlers);
void signal_handlers_restore(const struct signal_handlers *handlers);

/* dlopen(), but the program keeps its signal handlers whatever the library does as it loads. */
void *module_open(const char *name, int scope);
