/*
 * Fetching ahead of a sequential reader, into staging slots. It needs a lease, and what it has
 * fetched is used only while that shows the file to be unchanged.
 */
#pragma once

#include "fabric/client/client.h"

struct fs;

/* One descriptor's part. Starts out zeroed. */
struct reader {
	uint64_t next;           /* where the last read ended */
	uint64_t run;            /* the bytes that were read in order up to there */
	struct chunk *chunks[2]; /* the one that is being read, and the one after it; or NULL */
};

/* The mount's part. */
struct read_ahead {
	struct chunk *chunks;
	size_t count;
	struct timer sweep;
};

void read_ahead_init(struct fs *fs);
/* Due after the client is destroyed. */
void read_ahead_free(struct fs *fs);

/* As handle_read(). */
void read_ahead_read(struct fs *fs, struct reader *reader, struct handle *handle, uint64_t offset,
                     size_t size, struct waiter *waiter);
void read_ahead_close(struct reader *reader);
