/* dmafs bench */
#include "tools/bench/bench.h"

#include "fabric/base/text.h"
#include "tools/commands.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RUN_TIME (400 * MILLISECOND)
#define SMALL_IN_FLIGHT 16
#define SAMPLES_MAX ((size_t)1 << 20)

struct bench {
	struct link link;
	struct subject subject;
	uint64_t *latencies; /* SAMPLES_MAX of them */
	struct error *error;
};

struct request {
	struct iovec bytes;
	uint64_t started;
};

struct run {
	bool writes;
	size_t size, in_flight;
	size_t started, completed;
	struct request requests[SMALL_IN_FLIGHT];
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

/* So that no run pays for connecting, or for first touching the file's pages. */
static int warm_up(struct bench *bench)
{
	const struct subject *subject = &bench->subject;
	uint64_t deadline = clock_now() + 2 * RUN_TIME;
	uint64_t offset = 0;
	int status = 0;

	memset(bench->link.memory, 'x', LINK_BLOCKS * bench->link.block_size);
	do {
		struct iovec bytes = { bench->link.memory,
			               MIN(bench->link.block_size, subject->size - offset) };
		size_t moved = 0;

		status = (subject->is_own ? dmafs_write : dmafs_read)(subject->file, &bytes, 1,
		                                                      offset, &moved);
		status = check(bench, status, moved, bytes.iov_len);
		offset += moved;
	} while (!status && offset < subject->size && clock_now() < deadline);
	/* A slow link gets through less. */
	bench->subject.size = offset;
	return status;
}

static uint64_t next_offset(const struct bench *bench, struct run *run)
{
	return run->started++ % (bench->subject.size / run->size) * run->size;
}

static int run_blocking(struct bench *bench, struct run *run, uint64_t deadline)
{
	uint64_t now = clock_now();
	int status;

	do {
		uint64_t before = now;
		size_t moved = 0;

		status = (run->writes ? dmafs_write : dmafs_read)(bench->subject.file,
		                                                  &run->requests[0].bytes, 1,
		                                                  next_offset(bench, run), &moved);
		now = clock_now();
		bench->latencies[run->completed++] = now - before;
		status = check(bench, status, moved, run->size);
	} while (!status && now < deadline && run->started < SAMPLES_MAX);
	return status;
}

static int start(struct bench *bench, struct run *run, struct request *request)
{
	request->started = clock_now();
	return check(bench,
	             (run->writes ? dmafs_start_write
	                          : dmafs_start_read)(bench->subject.file, &request->bytes, 1,
	                                              next_offset(bench, run), request),
	             0, 0);
}

static int run_pipelined(struct bench *bench, struct run *run, uint64_t deadline)
{
	int status = 0;

	for (size_t i = 0; !status && i < run->in_flight; i++)
		status = start(bench, run, &run->requests[i]);
	while (!status && run->completed < run->started) {
		struct dmafs_completion completion = { 0 };
		struct request *request;
		uint64_t now;

		status = dmafs_next_completion(bench->link.client, -1, &completion);
		now = clock_now();
		status = check(bench, status ?: completion.status, completion.size, run->size);
		if (status)
			break;
		request = completion.tag;
		bench->latencies[run->completed++] = now - request->started;
		if (now < deadline && run->started < SAMPLES_MAX)
			status = start(bench, run, request);
	}
	return status;
}

static int compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static int measure(struct bench *bench, bool writes, size_t size, size_t in_flight)
{
	static const size_t percentiles[] = { 50, 90, 99, 100 };
	struct run run = { .writes = writes, .size = size, .in_flight = in_flight };
	uint64_t began = clock_now();
	double rate;
	int status;

	for (size_t i = 0; i < in_flight; i++)
		run.requests[i].bytes = (struct iovec){ bench->link.memory + i * size, size };
	status = (in_flight == 1 ? run_blocking : run_pipelined)(bench, &run, began + RUN_TIME);
	if (status)
		return status;
	rate = (double)run.completed * SECOND / (double)(clock_now() - began);
	qsort(bench->latencies, run.completed, sizeof(*bench->latencies), compare);
	printf("%-5s %4zu %s %9zu %9.1f %10.0f", writes ? "write" : "read",
	       size / (size < MIB ? KIB : MIB), size < MIB ? "KiB" : "MiB", in_flight,
	       rate * (double)size / 1e6, rate);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		size_t rank = howmany(run.completed * percentiles[i], 100);

		printf(" %8.1f", (double)bench->latencies[rank - 1] / MICROSECOND);
	}
	putchar('\n');
	fflush(stdout);
	return 0;
}

static int measure_direction(struct bench *bench, bool writes)
{
	size_t large = MIN(bench->link.block_size, bench->subject.size) / KIB * KIB;
	int status = measure(bench, writes, SMALL_REQUEST, 1);

	if (!status)
		status = measure(bench, writes, SMALL_REQUEST, SMALL_IN_FLIGHT);
	if (!status && large > SMALL_REQUEST)
		status = measure(bench, writes, large, 1);
	if (!status && large > SMALL_REQUEST)
		status = measure(bench, writes, large, LINK_BLOCKS);
	return status;
}

static void print_line(const char *key, const char *value)
{
	char escaped[ESCAPED_SIZE(512)];

	printf("%s: %s\n", key, text_escape(escaped, sizeof(escaped), value));
}

static void print_heading(const struct bench *bench, struct dmafs_peer *peer)
{
	const struct subject *subject = &bench->subject;
	struct transport_info transport;
	struct peer_status described;

	library_describe(peer, &described, &transport);
	print_line("peer", described.address.text);
	print_line("provider", transport.provider);
	print_line("domain", transport.domain);
	print_line("file", subject->is_own ? "a temporary one in the pool" : subject->name);
	printf("bytes used: %" PRIu64 "\n", subject->size);
	if (!subject->is_own)
		print_line("no writes", subject->why);
	printf("\n%-14s %9s %9s %10s %8s %8s %8s %8s\n", "request", "in flight", "MB/s",
	       "requests/s", "p50 us", "p90 us", "p99 us", "max us");
	fflush(stdout);
}

int command_bench(const struct config *config, struct error *error)
{
	struct bench bench = { .latencies = calloc(SAMPLES_MAX, sizeof(uint64_t)), .error = error };
	struct dmafs_peer *peer;
	int status;

	if (!bench.latencies)
		return fail(error, -ENOMEM, "out of memory");
	status = link_connect(&bench.link, &config->fabric, &config->peer, &peer, error);
	if (!status)
		status = link_allocate(&bench.link, error);
	if (!status)
		status = subject_open(peer, config->peer.name, &bench.subject, error);
	if (!status)
		status = warm_up(&bench);
	if (!status) {
		print_heading(&bench, peer);
		status = measure_direction(&bench, false);
	}
	if (!status && bench.subject.is_own)
		status = measure_direction(&bench, true);
	if (!status && ferror(stdout))
		status = fail(error, -EIO, "cannot write the results to standard output");
	/* So that the pool has its memory back by the time we exit. */
	if (!status)
		dmafs_close(bench.subject.file);
	link_close(&bench.link);
	free(bench.latencies);
	return status;
}
