#include "preload/real.h"

#include "preload/owned.h"

#include "fabric/base/util.h"
#include "preload/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#define FLOOR_MAX 768
/* The engine may be waiting for a peer, or for the loader's lock, which our caller holds. */
#define OPENING_WAIT (500 * MILLISECOND)
#define OPENING_LOOK (200 * MICROSECOND)

_Atomic int owned_floor = INT_MAX;
_Atomic uint64_t owned_opening_until;

static _Atomic uint64_t bits[OWNED_DESCRIPTORS_MAX / 64];

/* Growing the table of descriptors takes milliseconds once a second thread shares it. */
void owned_choose_floor(void)
{
	struct rlimit limit = { FLOOR_MAX, 0 };
	int fd = eventfd(0, EFD_CLOEXEC);

	getrlimit(RLIMIT_NOFILE, &limit);
	owned_floor = (int)MIN(limit.rlim_cur / 4 * 3, FLOOR_MAX);
	if (fd >= 0) {
		real.close(fcntl(fd, F_DUPFD_CLOEXEC, (int)owned_floor));
		real.close(fd);
	}
}

void owned_set(int fd, bool owned)
{
	if (owned)
		bits[fd / 64] |= 1ULL << fd % 64;
	else
		bits[fd / 64] &= ~(1ULL << fd % 64);
}

bool owned_any(unsigned first, unsigned last)
{
	last = MIN(last, OWNED_DESCRIPTORS_MAX - 1);
	for (unsigned fd = first; fd <= last; fd = bits[fd / 64] ? fd + 1 : (fd | 63) + 1)
		if (bits[fd / 64] >> fd % 64 & 1)
			return true;
	return false;
}

bool owned_close_all(void)
{
	int fd = 0;

	for (; owned_any((unsigned)fd, UINT_MAX); fd++) {
		if (owned_any((unsigned)fd, (unsigned)fd))
			real.close(fd);
		owned_set(fd, false);
	}
	return fd;
}

void owned_note_opening(bool opening)
{
	owned_opening_until = opening ? clock_now() + OPENING_WAIT : 0;
}

void owned_await_opening(void)
{
	int saved = errno;

	while (clock_now() < owned_opening_until)
		nanosleep(&(struct timespec){ .tv_nsec = OPENING_LOOK }, NULL);
	errno = saved;
}
