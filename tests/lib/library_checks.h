/* For test programs that use the library through its public header. Any failure ends them. */
#pragma once

#include "fabric/include/dmafs.h"
#include "tests/lib/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIVES(call, expected) check_status(call, expected, __FILE__, __LINE__, #call)
#define WORKS(call) GIVES(call, 0)

static inline void check_status(int status, int expected, const char *file, int line,
                                const char *call)
{
	if (status != expected)
		errx(1, "%s:%d: %s gave %d, not %d: %s", file, line, call, status, expected,
		     status ? dmafs_last_error() : "");
}

/* How many of the first bytes are `byte`. */
static inline size_t count_run(const char *bytes, size_t size, char byte)
{
	size_t run = 0;

	if (size && *bytes == byte && !memcmp(bytes, bytes + 1, size - 1))
		return size;
	while (run < size && bytes[run] == byte)
		run++;
	return run;
}

static inline bool is_all(const char *bytes, size_t size, char byte)
{
	return count_run(bytes, size, byte) == size;
}

static inline char *allocate_filled(size_t size, char byte)
{
	char *memory = malloc(size);

	MUST(memory);
	return memset(memory, byte, size);
}

/* Milliseconds to wait for something that must happen. */
static inline int wait_limit_ms(void)
{
	return (int)((fixture_deadline() - clock_now()) / MILLISECOND);
}
