/* What a long-running command needs around its loop: a log, signals, and the background. */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/loop.h"

struct daemon {
	struct loop loop;
	struct event signals[2];
	bool told_to_stop; /* by SIGTERM or SIGINT, which also stop the loop */
};

/* Goes to stderr, or to syslog once the process is in the background. */
extern const struct log program_log;

int daemon_init(struct daemon *daemon, struct error *error);
void daemon_destroy(struct daemon *daemon);

/*
 * Returns only in a child. The parent waits, and exits with 0 when the child calls
 * daemon_detach(), or as the child does. Until then the child has the terminal for its warnings.
 * Call it before the fabric is opened.
 */
int daemon_fork(struct error *error);
void daemon_detach(void);
