/* Messages for people. The library never prints: it hands lines to a sink. */
#pragma once

#include "fabric/base/util.h"

#include <syslog.h>

struct log {
	/* Takes a syslog level and one escaped line with no newline. NULL discards. */
	void (*sink)(void *context, int level, const char *line);
	void *context;
};

/* The whole line is escaped, so arguments may come from users and from the network. */
void log_print(const struct log *log, int level, const char *format, ...) PRINTF_LIKE(3, 4);
