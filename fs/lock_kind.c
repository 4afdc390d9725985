#include "fs/lock_kind.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The kernel shows the call only once the thread has gone to sleep in it. */
#define ATTEMPTS 200
#define PAUSE_MICROSECONDS 500

/* It runs off the loop: the file's lock can be held by an execve() that waits for our reply. */
static void look(void *data)
{
	struct lock_kind *kind = data;
	char path[64], line[256] = "running", *at = line;
	unsigned long command = 0;

	snprintf(path, sizeof(path), "/proc/%d/syscall", kind->thread);
	for (unsigned i = 0; i < ATTEMPTS && !strncmp(line, "running", strlen("running")); i++) {
		FILE *file;

		if (i)
			usleep(PAUSE_MICROSECONDS);
		file = fopen(path, "re");
		if (!file || !fgets(line, sizeof(line), file))
			*line = '\0';
		if (file)
			fclose(file);
	}
	/* The call's number, the descriptor, and the command. */
	for (unsigned i = 0; i < 3; i++)
		command = strtoul(at, &at, 0);
	kind->is_posix = command && (unsigned)command != F_OFD_SETLKW;
}

struct job *lock_kind_find(struct loop *loop, pid_t thread,
                           void (*done)(void *context, const void *kind), void *context)
{
	return job_start(loop, look, &(struct lock_kind){ thread, false }, sizeof(struct lock_kind),
	                 done, context);
}
