#include "tests/bench/driver.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define USAGE "takes ADDRESS PID FILE read|write|randread|randwrite BLOCK_BYTES IN_FLIGHT SECONDS"

struct workload {
	const char *address;
	pid_t server;
	const char *path;
	size_t size;
	size_t block;
	size_t in_flight;
	double seconds;
	bool writes;
	bool random;
};

struct initiator {
	const struct workload *workload;
	struct contender *contender;
	struct transfer transfers[MAX_IN_FLIGHT];
	size_t posted;
	size_t completed;
	double *latencies; /* one for each completed transfer */
	size_t latency_capacity;
};

static double seconds_on(clockid_t clock)
{
	struct timespec time;

	if (clock_gettime(clock, &time) != 0)
		err(1, "clock_gettime");
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

size_t driver_file_size(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		err(1, "%s", path);
	return (size_t)status.st_size;
}

char *driver_load(const char *path, size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int file = open(path, O_RDONLY);

	if (memory == MAP_FAILED || file < 0)
		err(1, "loading %s", path);
	madvise(memory, size, MADV_HUGEPAGE);
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(file, memory + done, size - done, (off_t)done);

		if (count <= 0)
			err(1, "reading %s", path);
		done += (size_t)count;
	}
	close(file);
	return memory;
}

static void transfer_and_wait(struct contender *contender, struct transfer *transfer)
{
	struct transfer *done[MAX_IN_FLIGHT];

	contender_post(contender, transfer);
	while (contender_reap(contender, done) == 0)
		continue;
}

/* Connects before the clock starts, and proves that bytes travel both ways. */
static void check_round_trip(struct initiator *initiator, char *spare)
{
	struct transfer sent = initiator->transfers[0];
	struct transfer received;

	sent.offset = initiator->workload->size - sent.size;
	sent.writes = true;
	received = (struct transfer){ .memory = spare, .size = sent.size, .offset = sent.offset };
	transfer_and_wait(initiator->contender, &sent);
	transfer_and_wait(initiator->contender, &received);
	if (memcmp(sent.memory, spare, sent.size) != 0)
		errx(1, "a block read back differs from the one written");
}

static void post_next(struct initiator *initiator, struct transfer *transfer)
{
	const struct workload *workload = initiator->workload;
	size_t index = workload->random ? (size_t)random() : initiator->posted;

	transfer->offset = index % (workload->size / workload->block) * workload->block;
	transfer->posted = seconds_on(CLOCK_MONOTONIC);
	contender_post(initiator->contender, transfer);
	initiator->posted++;
}

static void record(struct initiator *initiator, double latency)
{
	if (initiator->completed == initiator->latency_capacity) {
		initiator->latency_capacity = 2 * initiator->latency_capacity + 65536;
		initiator->latencies = reallocarray(initiator->latencies,
		                                    initiator->latency_capacity, sizeof(double));
		if (!initiator->latencies)
			err(1, "reallocarray");
	}
	initiator->latencies[initiator->completed++] = latency;
}

/* Keeps the workload's number of transfers in flight until `deadline`, then drains them. */
static void run_until(struct initiator *initiator, double deadline)
{
	struct transfer *done[MAX_IN_FLIGHT];

	for (size_t i = 0; i < initiator->workload->in_flight; i++)
		post_next(initiator, &initiator->transfers[i]);
	while (initiator->completed < initiator->posted) {
		size_t count = contender_reap(initiator->contender, done);

		for (size_t i = 0; i < count; i++) {
			struct transfer *transfer = done[i];
			double now = seconds_on(CLOCK_MONOTONIC);

			record(initiator, now - transfer->posted);
			if (now < deadline)
				post_next(initiator, transfer);
		}
	}
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

static double cpu_seconds_with(pid_t server)
{
	clockid_t clock;

	if (clock_getcpuclockid(server, &clock) != 0)
		errx(1, "the server has no CPU clock");
	return seconds_on(clock) + seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

static void measure(struct initiator *initiator)
{
	double cpu_before = cpu_seconds_with(initiator->workload->server);
	double start = seconds_on(CLOCK_MONOTONIC);

	run_until(initiator, start + initiator->workload->seconds);

	double seconds = seconds_on(CLOCK_MONOTONIC) - start;
	double cpu_seconds = cpu_seconds_with(initiator->workload->server) - cpu_before;
	size_t count = initiator->completed;

	if (count == 0)
		errx(1, "no transfer completed");
	qsort(initiator->latencies, count, sizeof(double), compare_doubles);
	printf("{\"moved\": %zu, \"seconds\": %f, \"cpu_seconds\": %f, \"p50\": %g, \"p99\": %g}\n",
	       count * initiator->workload->block, seconds, cpu_seconds,
	       initiator->latencies[count / 2], initiator->latencies[count * 99 / 100]);
}

static double parse_number(const char *text, double least, double most)
{
	char *end;
	double number = strtod(text, &end);

	if (end == text || *end || !(number >= least && number <= most))
		errx(2, "\"%s\" is not a number from %g to %g\n" USAGE, text, least, most);
	return number;
}

static struct workload parse_workload(int argc, char **argv)
{
	struct workload workload = { 0 };
	const char *direction;

	if (argc != 8)
		errx(2, USAGE);
	workload.address = argv[1];
	workload.server = (pid_t)parse_number(argv[2], 1, INT_MAX);
	workload.path = argv[3];
	workload.size = driver_file_size(workload.path);
	workload.random = strncmp(argv[4], "rand", 4) == 0;
	direction = argv[4] + (workload.random ? 4 : 0);
	workload.writes = strcmp(direction, "write") == 0;
	if (!workload.writes && strcmp(direction, "read") != 0)
		errx(2, USAGE);
	workload.in_flight = (size_t)parse_number(argv[6], 1, MAX_IN_FLIGHT);
	workload.block = (size_t)parse_number(
		argv[5], 1, (double)workload.size / (double)(workload.in_flight + 1));
	workload.seconds = parse_number(argv[7], 0, 86400);
	return workload;
}

void driver_run(int argc, char **argv)
{
	struct workload workload = parse_workload(argc, argv);
	struct initiator initiator = { .workload = &workload };
	size_t size = workload.block * (workload.in_flight + 1);
	char *memory = driver_load(workload.path, size);

	for (size_t i = 0; i < workload.in_flight; i++)
		initiator.transfers[i] = (struct transfer){ .memory = memory + i * workload.block,
			                                    .size = workload.block,
			                                    .writes = workload.writes };
	initiator.contender = contender_connect(workload.address, memory, size, workload.in_flight);
	check_round_trip(&initiator, memory + size - workload.block);
	measure(&initiator);
	contender_close(initiator.contender);
	free(initiator.latencies);
}
