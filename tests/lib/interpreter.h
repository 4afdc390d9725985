/* For programs that make the calls that they read from a FIFO, one a line. */
#pragma once

#include "tests/lib/library_checks.h"

#define INTERPRETER_RESULT_SIZE 512

/* Missing words are empty. Returns 0 or a negative errno. */
typedef int interpreter_handler(const char *const *words);

struct interpreter_call {
	const char *name;
	interpreter_handler *run; /* gets the words after the name */
};

/*
 * Makes calls of the library until SIGTERM, and checks after each that it has left the process as
 * it was. Its log goes to FIFO.said, so that anything which it prints shows among the results.
 * `calls` ends with an empty row.
 */
void interpreter_run(const char *fifo, const struct interpreter_call *calls);

/* Prints the line, runs its words, and prints ": RESULT". */
void interpreter_obey(interpreter_handler *run, char *line);
/* Runs the words, and returns the result, which lasts until the next call. */
const char *interpreter_try(interpreter_handler *run, const char *const *words);

/* Adds to the result of this call, which is otherwise "ok" or its errno's name. Returns 0. */
int interpreter_say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Says the runs of equal bytes, as in "4096 a, 100 zero". */
int interpreter_say_runs(const char *bytes, size_t size);

/* Reads a number, or a size such as 4K. */
size_t interpreter_size(const char *word);
