/* For programs that make the calls that they read from a FIFO, one a line. */
#pragma once

#include "tests/lib/guest.h"

#define PUPPET_RESULT_SIZE 512

/* Missing words are empty. Returns 0 or a negative errno. */
typedef int puppet_handler(const char *const *words);

struct puppet_call {
	const char *name;
	puppet_handler *run; /* gets the words after the name */
};

/*
 * Makes calls of the library until SIGTERM, and checks after each that it has been a good guest.
 * Its log goes to FIFO.said, so that anything which it prints shows among the results. `calls` ends
 * with an empty row.
 */
void puppet_run(const char *fifo, const struct puppet_call *calls);

/* Prints the line, runs its words, and prints ": RESULT". */
void puppet_obey(puppet_handler *run, char *line);
/* Runs the words, and returns the result, which lasts until the next call. */
const char *puppet_try(puppet_handler *run, const char *const *words);

/* Adds to the result of this call, which is otherwise "ok" or its errno's name. Returns 0. */
int puppet_say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Says the runs of equal bytes, as in "4096 a, 100 zero". */
int puppet_say_runs(const char *bytes, size_t size);

/* Reads a number, or a size such as 4K. */
size_t puppet_size(const char *word);
