/*
 * Moves the bytes through a ring of blocks. Blocks are filled in order and drained in order. A
 * local end blocks this thread, while the library's own carries on with the transfers.
 */
#include "tools/cp/cp.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

struct block {
	enum {
		BLOCK_FREE,
		BLOCK_FILLING,
		BLOCK_FULL,
		BLOCK_DRAINING
	} state;
	struct iovec bytes;
	uint64_t offset;
};

struct pipeline {
	struct link *link;
	struct end *source, *target;
	struct block blocks[LINK_BLOCKS];
	size_t fills, drains; /* that have begun */
	uint64_t asked;       /* of the source */
	uint64_t end;         /* where to stop asking */
	uint64_t copied;
	struct error *error;
};

static int fail_shrunk(const struct pipeline *pipeline)
{
	return fail(pipeline->error, -EIO,
	            "%.400s shrank from %" PRIu64 " bytes during the copy: copy it again",
	            pipeline->source->name, pipeline->source->size);
}

/* Files in /sys always hold less than their length. */
static bool ended_early(const struct end *source, uint64_t length)
{
	const struct stat *then = &source->opened;
	struct stat now;

	return source->size != SIZE_UNKNOWN && length < source->size &&
	       (!S_ISREG(then->st_mode) || fstat(source->descriptor, &now) ||
	        now.st_size != then->st_size || !same_time(now.st_ctim, then->st_ctim));
}

static int fill(struct pipeline *pipeline, struct block *block)
{
	struct end *source = pipeline->source;
	struct iovec *bytes = &block->bytes;
	int status;

	block->offset = pipeline->asked;
	bytes->iov_len = MIN(pipeline->link->block_size, pipeline->end - pipeline->asked);
	if (source->peer) {
		status = dmafs_start_read(source->file, bytes, 1, block->offset, block);
		if (status)
			return end_fail(source, status, "read", pipeline->error);
	} else {
		status = local_read(source, bytes->iov_base, bytes->iov_len, &bytes->iov_len,
		                    pipeline->error);
		if (status)
			return status;
		if (!bytes->iov_len) {
			pipeline->end = pipeline->asked;
			return ended_early(source, pipeline->asked) ? fail_shrunk(pipeline) : 0;
		}
	}
	block->state = source->peer ? BLOCK_FILLING : BLOCK_FULL;
	pipeline->asked += bytes->iov_len;
	pipeline->fills++;
	return 0;
}

static void release(struct pipeline *pipeline, struct block *block)
{
	pipeline->copied += block->bytes.iov_len;
	block->state = BLOCK_FREE;
}

static int drain(struct pipeline *pipeline, struct block *block)
{
	struct end *target = pipeline->target;
	int status;

	pipeline->drains++;
	if (!target->peer) {
		status = local_write(target, block->bytes.iov_base, block->bytes.iov_len,
		                     pipeline->error);
		if (!status)
			release(pipeline, block);
		return status;
	}
	block->state = BLOCK_DRAINING;
	status = dmafs_start_write(target->file, &block->bytes, 1, block->offset, block);
	return status ? end_fail(target, status, "write", pipeline->error) : 0;
}

static int reap(struct pipeline *pipeline)
{
	struct dmafs_completion completion;
	int status = dmafs_next_completion(pipeline->link->client, PROGRESS_PERIOD_MS, &completion);
	struct block *block;
	bool reads;

	if (status)
		return status == -EAGAIN ? 0
		                         : fail(pipeline->error, status, "%s", dmafs_last_error());
	block = completion.tag;
	reads = block->state == BLOCK_FILLING;
	if (completion.status)
		return end_fail(reads ? pipeline->source : pipeline->target, completion.status,
		                reads ? "read" : "write", pipeline->error);
	if (completion.size < block->bytes.iov_len && reads)
		return fail_shrunk(pipeline);
	if (completion.size < block->bytes.iov_len)
		return fail(
			pipeline->error, -ENOSPC,
			"cannot write %.400s: No space left on device; its buffer or pool is too "
			"small",
			pipeline->target->name);
	if (reads)
		block->state = BLOCK_FULL;
	else
		release(pipeline, block);
	return 0;
}

static int step(struct pipeline *pipeline)
{
	struct block *to_fill = &pipeline->blocks[pipeline->fills % LINK_BLOCKS];
	struct block *to_drain = &pipeline->blocks[pipeline->drains % LINK_BLOCKS];
	bool can_fill = to_fill->state == BLOCK_FREE && pipeline->asked < pipeline->end;

	/* Whichever only starts a transfer comes first, so that the fabric is never kept waiting.
	 */
	if (can_fill && pipeline->source->peer)
		return fill(pipeline, to_fill);
	if (to_drain->state == BLOCK_FULL)
		return drain(pipeline, to_drain);
	return can_fill ? fill(pipeline, to_fill) : reap(pipeline);
}

int pipeline_run(struct link *link, struct end *source, struct end *target, uint64_t limit,
                 uint64_t *copied, struct error *error)
{
	struct pipeline pipeline = { .link = link,
		                     .source = source,
		                     .target = target,
		                     .end = source->peer ? source->size : limit,
		                     .error = error };
	struct progress progress;
	int status = 0;

	for (size_t i = 0; i < LINK_BLOCKS; i++)
		pipeline.blocks[i].bytes.iov_base = link->memory + i * link->block_size;
	/* It would run through the bytes that are typed or shown. */
	progress_start(&progress, source->size,
	               !isatty(source->descriptor) && !isatty(target->descriptor));
	while (!status && pipeline.copied < pipeline.end) {
		status = step(&pipeline);
		progress_update(&progress, pipeline.copied);
	}
	progress_finish(&progress, pipeline.copied);
	*copied = pipeline.copied;
	return status;
}
