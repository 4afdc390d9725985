/*
 * Whether a caller waits for a POSIX lock or for an OFD lock. Only the first can deadlock, and FUSE
 * passes both on alike. So this looks at the system call that the caller is in.
 */
#pragma once

#include "fabric/base/job.h"

#include <sys/types.h>

struct lock_kind {
	pid_t thread;
	bool is_posix; /* false too if we may not look, or cannot see the thread */
};

/* `done` gets a struct lock_kind. Otherwise as job_start(). */
struct job *lock_kind_find(struct loop *loop, pid_t thread,
                           void (*done)(void *context, const void *kind), void *context);
