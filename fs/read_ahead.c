#include "fs/internal.h"

#define CHUNK_MIN (128 * KIB)
/* A chunk that nobody has read from for one or two of these gives its slot back. */
#define SWEEP_INTERVAL (100 * MILLISECOND)

struct chunk {
	struct fs *fs;
	struct reader *reader; /* NULL once it is not wanted */
	struct waiter transfer;
	struct slot *slot;
	struct io_vector memory;
	uint64_t offset, stamp;
	bool last; /* of the file */
	bool fetching, used;
	/* A read that waits for it. */
	struct waiter *waiter;
	uint64_t wanted_offset;
	size_t wanted_size;
	struct chunk *prev, *next;
};

static uint64_t end_of(const struct chunk *chunk)
{
	return chunk->offset + chunk->memory.size;
}

static void chunk_free(struct chunk *chunk)
{
	struct fs *fs = chunk->fs;
	struct slot *slot = chunk->slot;

	DL_DELETE(fs->read_ahead.chunks, chunk);
	fs->read_ahead.count--;
	free(chunk);
	client_return_slot(fs->client, slot);
}

static void discard_first(struct reader *reader)
{
	struct chunk *chunk = reader->chunks[0];

	reader->chunks[0] = reader->chunks[1];
	reader->chunks[1] = NULL;
	chunk->reader = NULL;
	if (!chunk->fetching)
		chunk_free(chunk);
}

void read_ahead_close(struct reader *reader)
{
	while (reader->chunks[0])
		discard_first(reader);
}

static void serve(struct chunk *chunk, uint64_t offset, size_t size, struct waiter *waiter)
{
	uint64_t from = MIN(offset, end_of(chunk));

	chunk->used = true;
	waiter_finish(waiter,
	              &(struct result){ .data = chunk->memory.memory + (from - chunk->offset),
	                                .size = MIN(size, end_of(chunk) - from) });
}

static void on_fetched(struct waiter *transfer, const struct result *result)
{
	struct chunk *chunk = CONTAINER_OF(transfer, struct chunk, transfer);
	bool whole = !result->status && result->size == chunk->memory.size;

	chunk->memory.size = result->size;
	if (chunk->waiter && result->status)
		waiter_fail(chunk->waiter, result->status);
	else if (chunk->waiter)
		serve(chunk, chunk->wanted_offset, chunk->wanted_size, chunk->waiter);
	chunk->waiter = NULL;
	if (chunk->reader && !whole)
		read_ahead_close(chunk->reader);
	chunk->fetching = false;
	if (!chunk->reader)
		chunk_free(chunk);
}

/* Other reads and writes come first, so it takes at most a quarter of the slots. */
static struct slot *take_spare_slot(struct fs *fs)
{
	const struct staging *staging = client_staging(fs->client);

	return fs->read_ahead.count < staging->count / 4 && staging->free_count > staging->count / 2
	               ? client_take_slot(fs->client)
	               : NULL;
}

/* A chunk holds a whole number of reads like the last, and grows with the run. */
static void fetch(struct fs *fs, struct reader *reader, struct handle *handle, size_t read_size)
{
	const struct lease *lease = handle_lease(handle);
	struct chunk **place = &reader->chunks[reader->chunks[0] ? 1 : 0];
	uint64_t offset = reader->chunks[0] ? end_of(reader->chunks[0]) : reader->next;
	size_t size =
		MAX(MIN(MAX(reader->run, CHUNK_MIN), SLOT_PAYLOAD) / read_size, 1) * read_size;
	struct chunk *chunk;

	if (*place || !lease || offset >= lease->attributes.length ||
	    !(chunk = malloc(sizeof(*chunk))))
		return;
	*chunk = (struct chunk){ fs,
		                 reader,
		                 .transfer.done = on_fetched,
		                 .slot = take_spare_slot(fs),
		                 .offset = offset,
		                 .stamp = lease->stamp,
		                 .last = size >= lease->attributes.length - offset,
		                 .fetching = true,
		                 .used = true };
	if (!chunk->slot) {
		free(chunk);
		return;
	}
	chunk->memory = (struct io_vector){ (struct area *)&client_staging(fs->client)->area,
		                            chunk->slot->payload - READ_SHIFT,
		                            MIN(size, lease->attributes.length - offset) };
	*place = chunk;
	DL_APPEND(fs->read_ahead.chunks, chunk);
	fs->read_ahead.count++;
	timer_ensure(&fs->read_ahead.sweep, SWEEP_INTERVAL);
	handle_transfer(handle,
	                &(struct direct){ .offset = offset,
	                                  .vectors = &chunk->memory,
	                                  .size = chunk->memory.size },
	                &chunk->transfer);
}

static void abandon(void *chunk)
{
	((struct chunk *)chunk)->waiter = NULL;
}

/* Discards what the reader has passed, and returns the chunk that has all of the read, if any. */
static struct chunk *find(struct reader *reader, uint64_t stamp, uint64_t offset, size_t size)
{
	struct chunk *chunk;

	while ((chunk = reader->chunks[0]) &&
	       (chunk->stamp != stamp || offset < chunk->offset || offset >= end_of(chunk)))
		discard_first(reader);
	return chunk && !chunk->waiter && (chunk->last || offset + size <= end_of(chunk)) ? chunk
	                                                                                  : NULL;
}

void read_ahead_read(struct fs *fs, struct reader *reader, struct handle *handle, uint64_t offset,
                     size_t size, struct waiter *waiter)
{
	bool in_order = offset == reader->next && reader->run;
	const struct lease *lease = in_order && !handle_check(handle) ? handle_lease(handle) : NULL;
	uint64_t stamp = lease ? lease->stamp : 0;
	struct chunk *chunk = find(reader, stamp, offset, size);

	reader->run = size + (in_order ? reader->run : 0);
	reader->next = offset + size;
	handle_catch_up(handle);
	if (!chunk) {
		handle_read(handle, offset, size, waiter);
		waiter = NULL;
	}
	/* The next transfer starts first, so that the peer works while the kernel copies. */
	if (stamp && size)
		fetch(fs, reader, handle, size);
	if (!waiter)
		return;
	chunk = find(reader, stamp, offset, size);
	if (!chunk) {
		handle_read(handle, offset, size, waiter);
	} else if (chunk->fetching) {
		chunk->waiter = waiter;
		chunk->wanted_offset = offset;
		chunk->wanted_size = size;
		waiter->abandon = abandon;
		waiter->work = chunk;
	} else {
		serve(chunk, offset, size, waiter);
	}
}

static void sweep(void *context)
{
	struct fs *fs = context;
	struct chunk *chunk = fs->read_ahead.chunks;

	while (chunk) {
		if (chunk->reader && chunk == chunk->reader->chunks[0] && !chunk->used) {
			chunk->reader->run = 0;
			read_ahead_close(chunk->reader);
			chunk = fs->read_ahead.chunks;
		} else {
			chunk = chunk->next;
		}
	}
	DL_FOREACH(fs->read_ahead.chunks, chunk)
		chunk->used = false;
	if (fs->read_ahead.chunks)
		timer_start(&fs->read_ahead.sweep, SWEEP_INTERVAL);
}

void read_ahead_init(struct fs *fs)
{
	timer_init(&fs->read_ahead.sweep, fs->loop, sweep, fs);
}

void read_ahead_free(struct fs *fs)
{
	struct chunk *chunk, *next;

	timer_stop(&fs->read_ahead.sweep);
	DL_FOREACH_SAFE(fs->read_ahead.chunks, chunk, next)
		free(chunk);
}
