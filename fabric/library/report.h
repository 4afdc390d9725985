/* How the library speaks to the program that it is in: a log, and each thread's last error. */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/log.h"
#include "fabric/base/options.h"

extern const struct log library_log;
/* Around a fork. */
void library_log_hold(void);
void library_log_release(void);

/* Returns `status`. Unless that is 0, `error` becomes this thread's last. */
int report_status(int status, const struct error *error);
/* Returns `status`, and makes these words this thread's last error. */
int report_failure(int status, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fills zeroed `settings` from a caller's list, or NULL. options_free() is due either way. */
int read_options(const struct option_group *groups, void *settings, const char *list);
