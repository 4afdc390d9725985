/* Deciding which way a read or write goes, and taking it there. */
#pragma once

#include "preload/hints.h"
#include "preload/settings.h"

#include <sys/stat.h>
#include <sys/uio.h>

struct call {
	int fd;
	bool write;
	bool positioned; /* otherwise it uses, and moves, the descriptor's offset */
	bool foreign;    /* the vectors are the program's, and may not be there */
	off_t offset;
	const struct iovec *vectors;
	int count;
	int flags; /* of preadv2() */
};

/*
 * Returns ROUTE_DIRECT if it has made the call, and then sets `result` and errno as libc would.
 * Otherwise it has done nothing.
 */
enum route route_call(const struct call *call, ssize_t *result);

/* Takes what the kernel has returned for a call that route_call() left, or never saw. */
static inline ssize_t route_note(int fd, bool write, enum route route, ssize_t result)
{
	hint_add(fd, result);
	if (route)
		stats_count(route, write, result);
	return result;
}

/* Describes a regular file, as far as the kernel knows without asking anyone. May set errno. */
bool describe_file(int fd, struct statx *file);
bool is_on_mount(int fd, const struct statx *file);
