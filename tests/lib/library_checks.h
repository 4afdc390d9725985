/* For test programs that use the library through its public header. Any failure ends them. */
#pragma once

#include "fabric/include/dmafs.h"
#include "tests/lib/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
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

static inline struct dmafs_peer *start_and_connect(const char *options, const char *address,
                                                   struct dmafs_client **client)
{
	struct dmafs_peer *peer;

	WORKS(dmafs_client_start(options, client));
	WORKS(dmafs_connect(*client, address, &peer));
	return peer;
}

static inline struct dmafs_file *open_file(struct dmafs_peer *peer, const char *path, int flags)
{
	struct dmafs_file *file;

	WORKS(dmafs_open(peer, path, flags, 0644, &file));
	return file;
}

/* These two return how many bytes were moved. */
static inline size_t read_at(struct dmafs_file *file, void *memory, size_t size, uint64_t offset)
{
	WORKS(dmafs_read(file, &(struct iovec){ memory, size }, 1, offset, &size));
	return size;
}

static inline size_t write_at(struct dmafs_file *file, const void *memory, size_t size,
                              uint64_t offset)
{
	WORKS(dmafs_write(file, &(struct iovec){ (void *)memory, size }, 1, offset, &size));
	return size;
}

/* The next completion, which must come. */
static inline struct dmafs_completion reap_one(struct dmafs_queue *queue)
{
	struct dmafs_completion completion;

	WORKS(dmafs_queue_reap(queue, wait_limit_ms(), &completion, 1, &(size_t){ 0 }));
	return completion;
}

static inline bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

/* Runs `count` threads, each with its number from 0, and waits for all. */
static inline void run_threads(size_t count, void *(*run)(void *number))
{
	pthread_t *threads = calloc(count, sizeof(*threads));

	MUST(threads);
	for (size_t i = 0; i < count; i++)
		MUST(!pthread_create(&threads[i], NULL, run, (void *)i));
	for (size_t i = 0; i < count; i++)
		MUST(!pthread_join(threads[i], NULL));
	free(threads);
}
