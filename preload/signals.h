/*
 * A handler must not run in the middle of our work, as it would not in the middle of a system call.
 * It might call us again, fork, or jump away.
 */
#pragma once

#include <stdbool.h>

/* Blocks all signals, and cancellation. These two nest. */
void signals_hold(void);
void signals_release(void);

/* The rest are for in between. */

/* Lets those through that would end or stop the process, or holds them again. */
void signals_admit_defaults(void);
void signals_admit_none(void);
/* Whether one is waiting that will end it. */
bool signals_will_kill(void);
/* Whether we may have been called from a handler. */
bool signals_may_be_handling(void);
