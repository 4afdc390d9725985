/*
 * Whatever closes or replaces a descriptor. Nothing relies on seeing the program's files
 * closed. This only frees them sooner, and gets the engine's own descriptors out of the way.
 */
#include "preload/real.h"

#include "preload/hints.h"
#include "preload/keeper.h"
#include "preload/owned.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define ONLY_MARK_CLOSE_ON_EXEC 4
#define SYSCALL_ARGUMENTS 6

static void before_closing(int fd)
{
	struct hint *hint = hint_of(fd);

	hint_set(fd, 0);
	if (owned_opening_until)
		owned_await_opening();
	if (hint->lent) {
		hint->lent = false;
		keeper_forget(fd);
	}
	if (fd >= owned_floor)
		keeper_vacate((unsigned)fd, (unsigned)fd);
}

EXPORTED int close(int fd)
{
	before_closing(fd);
	return REAL(close)(fd);
}

/* C++ streams write past stdio, but close through it. */
EXPORTED int fclose(FILE *stream)
{
	int saved = errno, fd = fileno(stream);

	errno = saved;
	if (fd >= 0)
		before_closing(fd);
	return REAL(fclose)(stream);
}

EXPORTED int dup2(int from, int to)
{
	before_closing(to);
	return REAL(dup2)(from, to);
}

EXPORTED int dup3(int from, int to, int flags)
{
	before_closing(to);
	return REAL(dup3)(from, to, flags);
}

EXPORTED int close_range(unsigned first, unsigned last, int flags)
{
	if (flags != ONLY_MARK_CLOSE_ON_EXEC)
		keeper_vacate(first, last);
	return REAL(close_range) ? real.close_range(first, last, flags)
	                         : (int)real.syscall(SYS_close_range, first, last, flags);
}

EXPORTED void closefrom(int first)
{
	keeper_vacate((unsigned)MAX(first, 0), UINT_MAX);
	if (REAL(closefrom))
		real.closefrom(first);
	else
		for (long fd = MAX(first, 0), end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
			real.close((int)fd);
}

/* Programs that were built for an older libc reach some calls this way. */
EXPORTED long syscall(long number, ...)
{
	long words[SYSCALL_ARGUMENTS];
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_close)
		before_closing((int)words[0]);
	else if (number == SYS_dup3)
		before_closing((int)words[1]);
	else if (number == SYS_close_range && (int)words[2] != ONLY_MARK_CLOSE_ON_EXEC)
		keeper_vacate((unsigned)words[0], (unsigned)words[1]);
	else if (number == SYS_unshare || number == SYS_setns)
		keeper_stop();
	return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
