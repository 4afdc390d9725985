/*
 * Debian's libfabric takes 0.3 s to start, for two things that dmafs never uses. These functions
 * stand in front of libc's, in the dmafs program and in the preload's engine, and cut both short.
 *
 * - The library of QLogic's old cards times the processor's clock against two sleeps of 0.1 s.
 * - verbs reads the kernel's whole table of symbols, twice, to learn if it can reach a GPU's
 * memory.
 */
#undef _FILE_OFFSET_BITS

#include "fabric/base/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

/* It sleeps until the clock has moved on, so the next reading has the time that it did not sleep.
 */
static __thread uint64_t skipped;

int usleep(useconds_t microseconds)
{
	struct timespec time = timespec_of(microseconds * MICROSECOND);
	Dl_info caller;

	if (!dladdr(__builtin_return_address(0), &caller) ||
	    !strstr(caller.dli_fname, "libinfinipath"))
		return nanosleep(&time, NULL);
	skipped = microseconds * MICROSECOND;
	return 0;
}

int gettimeofday(struct timeval *time, void *zone UNUSED)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	now = timespec_of((uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec + skipped);
	skipped = 0;
	TIMESPEC_TO_TIMEVAL(time, &now);
	return 0;
}

FILE *fopen(const char *path, const char *mode)
{
	return fopen64(strcmp(path, "/proc/kallsyms") ? path : "/dev/null", mode);
}
