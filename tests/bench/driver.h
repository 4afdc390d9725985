/*
 * Times transfers in one way for the raw baseline and for the library's client. Each of those two
 * programs is the driver with its own contender_*() functions. Every failure ends the process.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_IN_FLIGHT 256

struct transfer {
	char *memory;
	size_t size;
	size_t offset;
	bool writes;
	double posted;
};

/*
 * Takes ADDRESS PID FILE PATTERN BLOCK_BYTES IN_FLIGHT SECONDS, where the process PID serves a copy
 * of FILE at ADDRESS. Prints one JSON object, whose keys are the fields of Sample in workloads.py.
 */
void driver_run(int argc, char **argv);

/* A copy of the file's first bytes, in huge pages where the system grants them. */
char *driver_load(const char *path, size_t size);
size_t driver_file_size(const char *path);

struct contender;

/* Every transfer will lie in these `size` bytes of `memory`. */
struct contender *contender_connect(const char *address, void *memory, size_t size,
                                    size_t in_flight);
void contender_post(struct contender *contender, struct transfer *transfer);
/* Returns how many transfers have completed, which may be none. */
size_t contender_reap(struct contender *contender, struct transfer *done[MAX_IN_FLIGHT]);
void contender_close(struct contender *contender);
