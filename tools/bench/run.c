/* Timed runs of requests through the library's client. */
#include "tools/bench/bench.h"

#include <errno.h>
#include <string.h>

struct timed_request {
	struct iovec bytes;
	uint64_t started;
};

struct run {
	struct load load;
	size_t started, completed;
	struct timed_request requests[IN_FLIGHT_MAX];
};

static int check(struct bench *bench, int status, size_t moved, size_t asked)
{
	if (status)
		return fail(bench->error, status, "%s", dmafs_last_error());
	if (moved < asked)
		return fail(bench->error, -EIO,
		            "the file shrank during the measurement: try again");
	return 0;
}

int bench_warm_up(struct bench *bench)
{
	const struct measured_file *measured = &bench->measured;
	uint64_t deadline = clock_now() + 2 * RUN_TIME;
	uint64_t offset = 0;
	int status = 0;

	memset(bench->link.memory, 'x', LINK_BLOCKS * bench->link.block_size);
	do {
		struct iovec bytes = { bench->link.memory,
			               MIN(bench->link.block_size, measured->size - offset) };
		size_t moved = 0;

		status = (measured->is_own ? dmafs_write : dmafs_read)(measured->file, &bytes, 1,
		                                                       offset, &moved);
		status = check(bench, status, moved, bytes.iov_len);
		offset += moved;
	} while (!status && offset < measured->size && clock_now() < deadline);
	/* A slow link gets through less. */
	bench->measured.size = offset;
	return status;
}

static uint64_t next_offset(const struct bench *bench, struct run *run)
{
	return run->started++ % (bench->measured.size / run->load.size) * run->load.size;
}

static int run_blocking(struct bench *bench, struct run *run, uint64_t deadline)
{
	uint64_t now = clock_now();
	int status;

	do {
		uint64_t before = now;
		size_t moved = 0;

		status = (run->load.writes ? dmafs_write : dmafs_read)(
			bench->measured.file, &run->requests[0].bytes, 1, next_offset(bench, run),
			&moved);
		now = clock_now();
		bench->latencies[run->completed++] = now - before;
		status = check(bench, status, moved, run->load.size);
	} while (!status && now < deadline && run->started < SAMPLES_MAX);
	return status;
}

static int start(struct bench *bench, struct run *run, struct timed_request *request)
{
	request->started = clock_now();
	return check(bench,
	             (run->load.writes ? dmafs_start_write
	                               : dmafs_start_read)(bench->measured.file, &request->bytes, 1,
	                                                   next_offset(bench, run), request),
	             0, 0);
}

static int run_pipelined(struct bench *bench, struct run *run, uint64_t deadline)
{
	int status = 0;

	for (size_t i = 0; !status && i < run->load.in_flight; i++)
		status = start(bench, run, &run->requests[i]);
	while (!status && run->completed < run->started) {
		struct dmafs_completion completion = { 0 };
		struct timed_request *request;
		uint64_t now;

		status = dmafs_next_completion(bench->link.client, -1, &completion);
		now = clock_now();
		status = check(bench, status ?: completion.status, completion.size, run->load.size);
		if (status)
			break;
		request = completion.tag;
		bench->latencies[run->completed++] = now - request->started;
		if (now < deadline && run->started < SAMPLES_MAX)
			status = start(bench, run, request);
	}
	/* A later run must not get the completions of one that has failed. */
	while (status &&
	       !dmafs_next_completion(bench->link.client, -1, &(struct dmafs_completion){ 0 }))
		;
	return status;
}

int bench_run(struct bench *bench, struct load load, size_t *completed, double *rate)
{
	struct run run = { .load = load };
	uint64_t began = clock_now();
	int status;

	for (size_t i = 0; i < load.in_flight; i++)
		run.requests[i].bytes =
			(struct iovec){ bench->link.memory + i * load.size, load.size };
	status =
		(load.in_flight == 1 ? run_blocking : run_pipelined)(bench, &run, began + RUN_TIME);
	*completed = run.completed;
	*rate = (double)run.completed * SECOND / (double)(clock_now() - began);
	return status;
}

size_t bench_loads(const struct bench *bench, size_t largest, struct load loads[LOADS_MAX])
{
	size_t large = MIN(MIN(largest, bench->link.block_size), bench->measured.size) / KIB * KIB;
	size_t count = 0;

	for (int writes = 0; writes <= bench->measured.is_own; writes++) {
		loads[count++] = (struct load){ writes, SMALL_REQUEST, 1 };
		loads[count++] = (struct load){ writes, SMALL_REQUEST, IN_FLIGHT_MAX };
		if (large <= SMALL_REQUEST)
			continue;
		loads[count++] = (struct load){ writes, large, 1 };
		loads[count++] = (struct load){ writes, large, LINK_BLOCKS };
	}
	return count;
}
