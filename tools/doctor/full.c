/* dmafs doctor --full */
#include "tools/doctor/full.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* LINK_BLOCKS of these pass the size limit of Soft-RoCE, and take little of a pool. */
#define BLOCK_WANTED (4 * MIB)
/* The most that are open at once, beside the client's. */
#define BARE_ENDPOINTS 2
#define WATCH_TIME_MAX (2 * SECOND)

static const char *const remedies[VERDICT_INFO] = {
	[VERDICT_WARN] = "try again on idle hosts. If it stays, -o provider=tcp avoids the card",
	[VERDICT_FAIL] = "do not trust data to this provider. Try -o provider=tcp",
};

enum verdict exam_find(struct exam *exam, enum verdict verdict, const char *format, ...)
{
	struct error text;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text.text, sizeof(text.text), format, arguments);
	va_end(arguments);
	exam->finding = text;
	return verdict;
}

enum verdict exam_run(struct exam *exam, const struct check *check)
{
	const struct measured_file *measured = &exam->bench.measured;
	const bool *stopped = &exam->doctor->daemon.told_to_stop;
	enum verdict verdict;

	if (*stopped)
		return VERDICT_SKIP;
	if (check->needs == NEEDS_OWN_FILE && !measured->is_own)
		verdict = exam_find(exam, VERDICT_SKIP, "it needs a file of its own, but %s",
		                    measured->why);
	else if (check->needs == NEEDS_ANY_FILE && !measured->file)
		verdict = exam_find(exam, VERDICT_SKIP,
		                    "the peer's top has no file of 4 KiB or more, and %s",
		                    measured->why);
	else
		verdict = check->run(exam);
	if (verdict == VERDICT_FAIL && exam->session.recalled)
		verdict = exam_find(exam, VERDICT_SKIP,
		                    "the peer has recalled the file for another client");
	traffic_stop(&exam->traffic);
	session_close(&exam->session);
	if (!*stopped)
		doctor_report(exam->doctor, check->group, verdict, remedies[verdict], "%s: %s",
		              check->name, exam->finding.text);
	return verdict;
}

uint64_t exam_watch_time(const struct exam *exam)
{
	return MIN(exam->route.timeout / 2, WATCH_TIME_MAX);
}

struct remote_memory exam_guard(struct exam *exam)
{
	return (struct remote_memory){ exam->session.endpoint, &exam->session.guard, 1 };
}

bool is_filled(const char *memory, size_t size, char byte)
{
	return *memory == byte && !memcmp(memory, memory + 1, size - 1);
}

static int move(struct exam *exam, struct remote_memory remote, struct load load, char *memory,
                uint64_t offset, uint64_t time_limit)
{
	int status;

	exam->traffic = (struct traffic){
		.route = &exam->route,
		.remote = remote,
		.area = &exam->area,
		.load = load,
		.offset = offset,
		.span = load.size,
	};
	exam->traffic.memory = memory;
	traffic_start(&exam->traffic);
	status = traffic_wait(&exam->traffic, clock_now() + time_limit);
	traffic_stop(&exam->traffic);
	return status;
}

int exam_try(struct exam *exam, struct remote_memory remote, bool write, char *memory, size_t size,
             uint64_t offset)
{
	return move(exam, remote, (struct load){ write, size, 1 }, memory, offset,
	            exam_watch_time(exam));
}

int exam_bare_move(struct exam *exam, struct remote_memory remote, bool write, char *memory,
                   size_t size, uint64_t offset)
{
	int status = move(exam, remote, (struct load){ write, size, 1 }, memory, offset,
	                  exam->route.timeout);

	if (status)
		error_format(&exam->finding, "a permitted %s of %zu bytes fails: %s",
		             write ? "write" : "read", size, strerror(-status));
	return status;
}

int exam_client_move(struct exam *exam, bool write, char *memory, size_t size, uint64_t offset)
{
	struct iovec bytes = { .iov_len = size };
	size_t moved = 0;
	int status;

	bytes.iov_base = memory;
	status = (write ? dmafs_write : dmafs_read)(exam->bench.measured.file, &bytes, 1, offset,
	                                            &moved);
	if (status)
		return fail(&exam->finding, status, "%s", dmafs_last_error());
	if (moved != size)
		return fail(&exam->finding, -EIO, "dmafs's client moves only %zu of %zu bytes",
		            moved, size);
	return 0;
}

int exam_connect(struct exam *exam)
{
	return session_connect(&exam->session, &exam->route, NULL, &exam->finding)
	               ?: exam_bare_move(exam, exam_guard(exam), false, exam->area.memory,
	                                 exam->session.guard.size, 0);
}

int exam_open(struct exam *exam, bool write)
{
	const struct measured_file *measured = &exam->bench.measured;

	return exam_connect(exam)
	               ?: session_open_file(&exam->session, measured->node, write, measured->size,
	                                    &exam->finding);
}

static int open_file(struct exam *exam, struct dmafs_peer *peer)
{
	struct measured_file *measured = &exam->bench.measured;
	int status =
		measured_file_open(peer, exam->doctor->config->peer.name, measured, &exam->finding);

	if (status)
		measured->file = NULL;
	return status == -ENOENT && measured->why ? 0 : status;
}

static int prepare(struct exam *exam)
{
	const struct config *config = exam->doctor->config;
	struct link *link = &exam->bench.link;
	struct peer_status described;
	struct dmafs_peer *peer;
	int status;

	exam->bench.error = &exam->finding;
	exam->bench.latencies = calloc(SAMPLES_MAX, sizeof(*exam->bench.latencies));
	if (!exam->bench.latencies)
		return fail(&exam->finding, -ENOMEM, "out of memory");
	status = link_connect(link, &config->fabric, &config->peer, &peer, &exam->finding);
	if (status)
		return status;
	library_describe(peer, &described, &exam->info);
	link->pinned += BARE_ENDPOINTS * exam->info.endpoint_pinned;
	status = link_allocate_up_to(link, BLOCK_WANTED, 2, &exam->finding);
	if (status)
		return status;
	exam->area =
		(struct area){ .memory = link->memory, .size = LINK_BLOCKS * link->block_size };
	status = route_open(&exam->route, &exam->doctor->daemon, &config->fabric, &config->peer,
	                    exam->info.name, &exam->finding);
	if (!status)
		status = exam_connect(exam);
	if (!status)
		exam->size_limit = endpoint_size_limit(exam->session.endpoint);
	session_close(&exam->session);
	return status ?: open_file(exam, peer);
}

#define FACT(name, ...) doctor_report(exam->doctor, name, VERDICT_INFO, NULL, __VA_ARGS__)

static void describe(const struct exam *exam)
{
	const struct measured_file *measured = &exam->bench.measured;
	const struct transport_info *info = &exam->info;

	FACT("provider", "%s is %s of %s, on fabric %s and domain %s", info->name, info->provider,
	     info->version, info->fabric, info->domain);
	FACT("wire", "%s; the peer offers %s", info->wire, exam->route.offered.text);
	if (*info->config)
		FACT("settings", "%s", info->config);
	FACT("mr_mode", "%s", info->mr_mode);
	FACT("caps", "%s", info->caps);
	FACT("limits",
	     "%zu bytes in a transfer, %" PRIu64
	     " KiB pinned by an endpoint, %s immediate data, %s",
	     exam->size_limit, info->endpoint_pinned / KIB, info->carries_tags ? "with" : "no",
	     info->needs_notice ? "a target that must poll" : "a target that is woken");
	if (measured->file)
		FACT("file", "%" PRIu64 " bytes of %s, through %zu KiB of memory here",
		     measured->size,
		     measured->is_own ? "a temporary one in the pool" : measured->name,
		     exam->area.size / KIB);
}

void check_in_full(struct doctor *doctor)
{
	struct exam exam = { .doctor = doctor };

	if (!prepare(&exam)) {
		describe(&exam);
		check_rights(&exam);
		check_fencing(&exam);
		check_data(&exam);
		check_speed(&exam);
	} else if (!doctor->daemon.told_to_stop) {
		doctor_report(doctor, "full", VERDICT_FAIL,
		              "it needs three connections at once: see to memlock and data_ports "
		              "on both sides",
		              "the checks cannot start: %s", exam.finding.text);
	}
	area_revoke(&exam.area);
	route_close(&exam.route);
	/* So that the pool has its memory back by the time we exit. */
	if (exam.bench.measured.file)
		dmafs_close(exam.bench.measured.file);
	link_close(&exam.bench.link);
	free(exam.bench.latencies);
}
