/* What a long-running command needs around its loop: a log, signals, and the background. */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/loop.h"

struct daemon {
	struct loop loop;
	struct event signals[2], hangup;
	bool told_to_stop;             /* by SIGTERM or SIGINT, which also stop the loop */
	bool told_to_reload;           /* by a SIGHUP that came before it was ready */
	void (*reload)(void *context); /* NULL until it is ready */
	void *context;
};

/* Goes to stderr, or to syslog once the process is in the background. */
extern const struct log program_log;

/* Raises a soft limit of setrlimit() to its hard one. */
void raise_limit(int resource);

int daemon_init(struct daemon *daemon, struct error *error);
void daemon_destroy(struct daemon *daemon);

/*
 * Says so to whoever waits: the parent, or else the service manager. From then on each SIGHUP
 * calls `reload`, as does one that came earlier.
 */
void daemon_ready(struct daemon *daemon, void (*reload)(void *context), void *context);
/* Tells the service manager. Call it when the loop has ended, before the slow work of closing. */
void daemon_stopping(const struct daemon *daemon);
/* Asks the service manager not to kill it for being slow to start or to stop. */
void daemon_needs_time(void);

/*
 * Returns only in a child. The parent waits, and exits with 0 when the child calls
 * daemon_ready(), or as the child does. Until then the child has the terminal for its warnings.
 * Call it before the fabric is opened.
 */
int daemon_fork(struct error *error);
/* The working directory that it left for the background, or NULL if it has not. */
const char *daemon_start_directory(void);
