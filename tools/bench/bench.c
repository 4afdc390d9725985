/* dmafs bench */
#include "tools/bench/bench.h"

#include "fabric/base/text.h"
#include "tools/commands.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static int compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static int measure(struct bench *bench, struct load load)
{
	static const size_t percentiles[] = { 50, 90, 99, 100 };
	size_t size = load.size, completed;
	double rate;
	int status = bench_run(bench, load, &completed, &rate);

	if (status)
		return status;
	qsort(bench->latencies, completed, sizeof(*bench->latencies), compare);
	printf("%-5s %4zu %s %9zu %9.1f %10.0f", load.writes ? "write" : "read",
	       size / (size < MIB ? KIB : MIB), size < MIB ? "KiB" : "MiB", load.in_flight,
	       rate * (double)size / 1e6, rate);
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		size_t rank = howmany(completed * percentiles[i], 100);

		printf(" %8.1f", (double)bench->latencies[rank - 1] / MICROSECOND);
	}
	putchar('\n');
	fflush(stdout);
	return 0;
}

static int measure_all(struct bench *bench)
{
	struct load loads[LOADS_MAX];
	size_t count = bench_loads(bench, MIB, loads);
	int status = 0;

	for (size_t i = 0; !status && i < count; i++)
		status = measure(bench, loads[i]);
	return status;
}

static void print_line(const char *key, const char *value)
{
	char escaped[ESCAPED_SIZE(512)];

	printf("%s: %s\n", key, text_escape(escaped, sizeof(escaped), value));
}

static void print_heading(const struct bench *bench, struct dmafs_peer *peer)
{
	const struct measured_file *measured = &bench->measured;
	struct transport_info transport;
	struct peer_status described;

	library_describe(peer, &described, &transport);
	print_line("peer", described.address.text);
	print_line("provider", transport.provider);
	print_line("domain", transport.domain);
	print_line("file", measured->is_own ? "a temporary one in the pool" : measured->name);
	printf("bytes used: %" PRIu64 "\n", measured->size);
	if (!measured->is_own)
		print_line("no writes", measured->why);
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
		status = measured_file_open(peer, config->peer.name, &bench.measured, error);
	if (!status)
		status = bench_warm_up(&bench);
	if (!status) {
		print_heading(&bench, peer);
		status = measure_all(&bench);
	}
	if (!status && ferror(stdout))
		status = fail(error, -EIO, "cannot write the results to standard output");
	/* So that the pool has its memory back by the time we exit. */
	if (!status)
		dmafs_close(bench.measured.file);
	link_close(&bench.link);
	free(bench.latencies);
	return status;
}
