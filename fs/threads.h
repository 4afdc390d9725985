/* What /proc says of a thread that has made a request. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether it has a fatal signal pending or, with `or_exiting`, is closing its files at exit. */
bool thread_is_dying(pid_t thread, bool or_exiting);
/* Also true if it has ended or cannot be seen, but not while it waits for a page's lock. */
bool thread_is_asleep(pid_t thread);
