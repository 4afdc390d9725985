/*
 * No handler may run inside the engine, which it could enter again or jump out of. So a thread's
 * signals are blocked meanwhile, as they are held back during a system call.
 */
#pragma once

#include <stdbool.h>

/* Around a stay. They do not nest. Cancellation waits too. */
void signals_hold(void);
void signals_release(void);
/* During a long one: lets in those that have no handler, so that Ctrl-C ends the program. */
void signals_admit_defaults(void);

/* During a stay. Whether it may have begun in a handler, where malloc() is not safe. */
bool signals_may_be_handling(void);
