/* dmafs's client beside bare transfers of the same size, between the same two pieces of memory. */
#include "tools/doctor/full.h"

#include <inttypes.h>
#include <string.h>

/* The two take turns, so that a passing disturbance does not hit only one. The best run counts. */
#define ROUNDS 3
#define RATIO_EXPECTED 0.5

static int run_bare(struct exam *exam, double *rate)
{
	struct traffic *traffic = &exam->traffic;
	int status = exam_open(exam, exam->load.writes);
	uint64_t began = clock_now();

	if (status)
		return status;
	*traffic = (struct traffic){
		.route = &exam->route,
		.remote = exam->session.file,
		.area = &exam->area,
		.memory = exam->area.memory,
		.load = exam->load,
		.span = exam->bench.measured.size,
		.repeats = true,
	};
	traffic_start(traffic);
	traffic_wait(traffic, began + RUN_TIME);
	traffic->repeats = false;
	status = traffic_wait(traffic, clock_now() + exam->route.timeout);
	*rate = (double)traffic->completed * SECOND / (double)(clock_now() - began);
	traffic_stop(traffic);
	if (status)
		return fail(&exam->finding, status, "a bare transfer fails: %s", strerror(-status));
	/* While the client runs, this session could not answer a recall. */
	session_close(&exam->session);
	return 0;
}

static enum verdict compare_speeds(struct exam *exam)
{
	double bare = 0, client = 0, megabytes = (double)exam->load.size / 1e6;
	double in_flight = (double)exam->load.in_flight;

	for (unsigned i = 0; i < ROUNDS; i++) {
		size_t completed;
		double rate;

		if (run_bare(exam, &rate))
			return VERDICT_FAIL;
		bare = MAX(bare, rate);
		if (bench_run(&exam->bench, exam->load, &completed, &rate))
			return VERDICT_FAIL;
		client = MAX(client, rate);
	}
	return exam_find(exam, client < RATIO_EXPECTED * bare ? VERDICT_WARN : VERDICT_OK,
	                 "dmafs %.1f MB/s and %.1f us, bare %.1f MB/s and %.1f us, ratio %.2f",
	                 client * megabytes, in_flight * 1e6 / client, bare * megabytes,
	                 in_flight * 1e6 / bare, client / bare);
}

static void compare_each_load(struct exam *exam)
{
	struct load loads[LOADS_MAX];
	/* Up to the size limit, a request is one bare transfer. */
	size_t count = bench_loads(&exam->bench, MIN(MIB, exam->size_limit), loads);
	char name[64];

	for (size_t i = 0; i < count; i++) {
		exam->load = loads[i];
		snprintf(name, sizeof(name), "%s of %zu KiB, %zu in flight",
		         loads[i].writes ? "writes" : "reads", loads[i].size / KIB,
		         loads[i].in_flight);
		exam_run(exam, &(struct check){ "speed", name, NEEDS_ANY_FILE, compare_speeds });
	}
}

static enum verdict warm_up(struct exam *exam)
{
	if (bench_warm_up(&exam->bench))
		return VERDICT_FAIL;
	return exam_find(exam, VERDICT_OK, "the runs go round %" PRIu64 " KiB of the file",
	                 exam->bench.measured.size / KIB);
}

void check_speed(struct exam *exam)
{
	if (exam_run(exam, &(struct check){ "speed", "warming up", NEEDS_ANY_FILE, warm_up }) !=
	    VERDICT_OK)
		return;
	compare_each_load(exam);
	if (!exam->bench.measured.is_own)
		exam_run(exam,
		         &(struct check){ "speed", "writes", NEEDS_OWN_FILE, compare_speeds });
}
