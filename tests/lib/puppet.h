/*
 * A program that links the library and makes the calls that it reads from a FIFO, in the manner of
 * tests/src/holder.c. After each call it checks that the library has been a good guest. The
 * library's log goes to FIFO.said, so that anything which it prints shows among the results.
 */
#pragma once

#include "tests/lib/guest.h"

struct puppet_call {
	const char *name;
	/* `words` follow the name, and missing ones are empty. Returns 0 or a negative errno. */
	int (*run)(const char *const *words);
};

/* Returns on SIGTERM. `calls` ends with an empty row. */
void puppet_run(const char *fifo, const struct puppet_call *calls);

/* Adds to the result of this call, which is otherwise "ok" or its errno's name. Returns 0. */
int puppet_say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Says the runs of equal bytes, as in "4096 a, 100 zero". */
int puppet_say_runs(const char *bytes, size_t size);

/* Reads a number, or a size such as 4K. */
size_t puppet_size(const char *word);
