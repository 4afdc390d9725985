/*
 * The baseline: what libfabric alone does over loopback. A child process, the target, exposes a
 * copy of FILE, and this process transfers blocks of it. Both poll and neither sleeps. The result
 * is one JSON object, whose keys are the fields of Sample in workloads.py.
 */
#include "tests/bench/raw_endpoint.h"

#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define USAGE "usage: raw FILE read|write|randread|randwrite BLOCK_BYTES IN_FLIGHT SECONDS"

enum {
	REMOTE_KEY = 1,
	MAX_IN_FLIGHT = 256
};

struct workload {
	int file;
	size_t size;
	size_t block;
	size_t in_flight;
	double seconds;
	bool writes;
	bool random;
};

struct transfer {
	char *memory;
	size_t offset;
	double posted;
};

struct initiator {
	const struct workload *workload;
	struct raw_endpoint raw;
	fi_addr_t target;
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

/* A copy of the file's first bytes, in huge pages where the system grants them. */
static char *load(int file, size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, size, MADV_HUGEPAGE);
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(file, memory + done, size - done, (off_t)done);

		if (count <= 0)
			err(1, "reading the file");
		done += (size_t)count;
	}
	return memory;
}

static _Noreturn void run_target(const struct workload *workload, int address_pipe)
{
	char *memory = load(workload->file, workload->size);
	struct sockaddr_in address;
	size_t length = sizeof(address);
	struct raw_endpoint raw;
	struct fi_cq_entry entry;
	struct fid_mr *region;

	raw_endpoint_open(&raw);
	raw_check(fi_mr_reg(raw.domain, memory, workload->size, FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
	                    REMOTE_KEY, 0, &region, NULL),
	          "fi_mr_reg");
	raw_check(fi_getname(&raw.endpoint->fid, &address, &length), "fi_getname");
	if (write(address_pipe, &address, sizeof(address)) != sizeof(address))
		err(1, "sending the address");
	for (;;)
		raw_endpoint_poll(&raw, &entry, 1);
}

/* Returns once the target serves. It ends with this process at the latest. */
static pid_t start_target(const struct workload *workload, struct sockaddr_in *address)
{
	int address_pipe[2];
	pid_t target;

	if (pipe(address_pipe) != 0)
		err(1, "pipe");
	target = fork();
	if (target < 0)
		err(1, "fork");
	if (target == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(address_pipe[0]);
		run_target(workload, address_pipe[1]);
	}
	close(address_pipe[1]);
	if (read(address_pipe[0], address, sizeof(*address)) != sizeof(*address))
		errx(1, "the target did not start");
	close(address_pipe[0]);
	return target;
}

static void post(struct initiator *initiator, struct transfer *transfer, bool writes)
{
	size_t block = initiator->workload->block;
	struct iovec local = { .iov_base = transfer->memory, .iov_len = block };
	struct fi_rma_iov remote = { .addr = transfer->offset, .len = block, .key = REMOTE_KEY };
	struct fi_msg_rma message = { .msg_iov = &local,
		                      .iov_count = 1,
		                      .addr = initiator->target,
		                      .rma_iov = &remote,
		                      .rma_iov_count = 1,
		                      .context = transfer };
	struct fid_ep *endpoint = initiator->raw.endpoint;

	for (;;) {
		ssize_t result =
			writes ? fi_writemsg(endpoint, &message,
		                             FI_DELIVERY_COMPLETE | FI_COMPLETION)
			       : fi_read(endpoint, transfer->memory, block, NULL, initiator->target,
		                         transfer->offset, REMOTE_KEY, transfer);

		if (result != -FI_EAGAIN) {
			raw_check(result, "posting a transfer");
			return;
		}
		raw_endpoint_poll(&initiator->raw, NULL, 0);
	}
}

static void transfer_and_wait(struct initiator *initiator, struct transfer *transfer, bool writes)
{
	struct fi_cq_entry entry;

	post(initiator, transfer, writes);
	while (raw_endpoint_poll(&initiator->raw, &entry, 1) == 0)
		continue;
}

/* Connects before the clock starts, and proves that bytes travel both ways. */
static void check_round_trip(struct initiator *initiator)
{
	const struct workload *workload = initiator->workload;
	struct transfer sent = { .memory = initiator->transfers[0].memory,
		                 .offset = workload->size - workload->block };
	struct transfer received = { .memory = calloc(1, workload->block), .offset = sent.offset };

	if (!received.memory)
		err(1, "calloc");
	transfer_and_wait(initiator, &sent, true);
	transfer_and_wait(initiator, &received, false);
	if (memcmp(sent.memory, received.memory, workload->block) != 0)
		errx(1, "a block read back differs from the one written");
	free(received.memory);
}

static void post_next(struct initiator *initiator, struct transfer *transfer)
{
	const struct workload *workload = initiator->workload;
	size_t index = workload->random ? (size_t)random() : initiator->posted;

	transfer->offset = index % (workload->size / workload->block) * workload->block;
	transfer->posted = seconds_on(CLOCK_MONOTONIC);
	post(initiator, transfer, workload->writes);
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
	struct fi_cq_entry entries[MAX_IN_FLIGHT];

	for (size_t i = 0; i < initiator->workload->in_flight; i++)
		post_next(initiator, &initiator->transfers[i]);
	while (initiator->completed < initiator->posted) {
		size_t count = raw_endpoint_poll(&initiator->raw, entries, MAX_IN_FLIGHT);

		for (size_t i = 0; i < count; i++) {
			struct transfer *transfer = entries[i].op_context;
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

static double cpu_seconds_with(pid_t target)
{
	clockid_t clock;

	if (clock_getcpuclockid(target, &clock) != 0)
		errx(1, "the target has no CPU clock");
	return seconds_on(clock) + seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

static void measure(struct initiator *initiator, pid_t target)
{
	double cpu_before = cpu_seconds_with(target);
	double start = seconds_on(CLOCK_MONOTONIC);

	run_until(initiator, start + initiator->workload->seconds);

	double seconds = seconds_on(CLOCK_MONOTONIC) - start;
	double cpu_seconds = cpu_seconds_with(target) - cpu_before;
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
	struct stat status;
	const char *direction;

	if (argc != 6)
		errx(2, USAGE);
	workload.random = strncmp(argv[2], "rand", 4) == 0;
	direction = argv[2] + (workload.random ? 4 : 0);
	workload.writes = strcmp(direction, "write") == 0;
	if (!workload.writes && strcmp(direction, "read") != 0)
		errx(2, USAGE);
	workload.file = open(argv[1], O_RDONLY);
	if (workload.file < 0 || fstat(workload.file, &status) != 0)
		err(1, "%s", argv[1]);
	workload.size = (size_t)status.st_size;
	workload.in_flight = (size_t)parse_number(argv[4], 1, MAX_IN_FLIGHT);
	workload.block = (size_t)parse_number(argv[3], 1,
	                                      (double)workload.size / (double)workload.in_flight);
	workload.seconds = parse_number(argv[5], 0, 86400);
	return workload;
}

static void run_initiator(struct workload workload)
{
	struct initiator initiator = { .workload = &workload };
	struct sockaddr_in address;
	pid_t target = start_target(&workload, &address);
	char *memory = load(workload.file, workload.block * workload.in_flight);

	for (size_t i = 0; i < workload.in_flight; i++)
		initiator.transfers[i].memory = memory + i * workload.block;
	raw_endpoint_open(&initiator.raw);
	if (fi_av_insert(initiator.raw.addresses, &address, 1, &initiator.target, 0, NULL) != 1)
		errx(1, "libfabric refused the target's address");
	check_round_trip(&initiator);
	measure(&initiator, target);

	raw_endpoint_close(&initiator.raw);
	free(initiator.latencies);
	kill(target, SIGKILL);
	waitpid(target, NULL, 0);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--version") == 0)
		printf("raw, on libfabric %u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	else
		run_initiator(parse_workload(argc, argv));
	return 0;
}
