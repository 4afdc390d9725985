/* Whether an endpoint that has ended moves nothing more, and a write that has completed has landed.
 */
#include "tools/doctor/full.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define REQUEST_MAX (256 * KIB)
#define VISIBLE_ROUNDS 1000
#define STALE 's'
#define FRESH 'f'

/* The flood uses this much of the file, and of each half of our memory. */
static size_t flood_span(const struct exam *exam)
{
	return MIN(MIN(exam->bench.measured.size, exam->area.size / 2) / LINK_BLOCKS, REQUEST_MAX) *
	       LINK_BLOCKS;
}

/* Keeps requests in flight on the session's endpoint from now on, and sees the first ones succeed.
 */
static int start_flood(struct exam *exam, bool writes)
{
	struct traffic *flood = &exam->traffic;
	uint64_t deadline = clock_now() + exam->route.timeout;
	size_t span = flood_span(exam);
	int status = exam_open(exam, writes);

	if (status)
		return status;
	memset(exam->area.memory, STALE, span);
	*flood = (struct traffic){
		.route = &exam->route,
		.remote = exam->session.file,
		.area = &exam->area,
		.memory = exam->area.memory,
		.load = { writes, span / LINK_BLOCKS, LINK_BLOCKS },
		.span = span,
		.repeats = true,
		.persists = true,
	};
	traffic_start(flood);
	while (flood->completed < LINK_BLOCKS && !flood->status &&
	       route_iterate(&exam->route, deadline))
		;
	if (flood->status || flood->completed < LINK_BLOCKS)
		return fail(&exam->finding, -EIO, "permitted transfers fail: %s",
		            flood->status ? strerror(-flood->status) : "they never complete");
	return 0;
}

static void watch(struct exam *exam)
{
	uint64_t deadline = clock_now() + exam_watch_time(exam);

	while (route_iterate(&exam->route, deadline))
		;
}

/* The peer has said that the flood's connection is over. What is written now must stay. */
static enum verdict outlast_flood(struct exam *exam)
{
	size_t span = flood_span(exam);
	char *memory = exam->area.memory + span;

	memset(memory, FRESH, span);
	if (exam_client_move(exam, true, memory, span, 0))
		return VERDICT_FAIL;
	watch(exam);
	if (exam_client_move(exam, false, memory, span, 0))
		return VERDICT_FAIL;
	if (memchr(memory, STALE, span))
		return exam_find(exam, VERDICT_FAIL, "one has landed on top of a later write");
	return exam_find(exam, VERDICT_OK, "none lands in %" PRIu64 " ms, with %d kept in flight",
	                 exam_watch_time(exam) / MILLISECOND, LINK_BLOCKS);
}

static enum verdict write_after_leaving(struct exam *exam)
{
	if (start_flood(exam, true) || session_leave(&exam->session, &exam->finding))
		return VERDICT_FAIL;
	return outlast_flood(exam);
}

static enum verdict write_after_replacing(struct exam *exam)
{
	struct session successor = { 0 };
	enum verdict verdict = VERDICT_FAIL;

	if (!start_flood(exam, true) &&
	    !session_connect(&successor, &exam->route, &exam->session, &exam->finding))
		verdict = outlast_flood(exam);
	traffic_stop(&exam->traffic);
	session_close(&exam->session);
	session_close(&successor);
	return verdict;
}

/* A client reuses the memory of unfinished reads as soon as it has closed their endpoint. */
static enum verdict read_after_closing(struct exam *exam)
{
	size_t span = flood_span(exam), posted;

	if (start_flood(exam, false))
		return VERDICT_FAIL;
	posted = exam->traffic.posted;
	traffic_stop(&exam->traffic);
	endpoint_close(exam->session.endpoint);
	exam->session.endpoint = NULL;
	/* Each byte becomes one that the reads do not bring, whatever the file holds. */
	for (size_t i = 0; i < span; i++)
		exam->area.memory[i] = (char)~exam->area.memory[i];
	memcpy(exam->area.memory + span, exam->area.memory, span);
	watch(exam);
	if (memcmp(exam->area.memory, exam->area.memory + span, span) != 0)
		return exam_find(exam, VERDICT_FAIL, "one has changed our memory afterwards");
	return exam_find(exam, VERDICT_OK, "none of %zu changes our memory afterwards", posted);
}

/* Small and large writes take different paths through a provider. The last byte lands last. */
static enum verdict read_after_writing(struct exam *exam)
{
	size_t span = flood_span(exam);
	const size_t sizes[] = { 1, MIN(span, SMALL_REQUEST), span };
	char *written = exam->area.memory, *seen = written + span;
	unsigned rounds = 0;
	uint64_t deadline;

	if (exam_open(exam, true))
		return VERDICT_FAIL;
	deadline = clock_now() + exam_watch_time(exam);
	do {
		size_t size = sizes[rounds++ % ARRAY_SIZE(sizes)];

		memset(written, (char)rounds, size);
		*seen = (char)~rounds;
		if (exam_bare_move(exam, exam->session.file, true, written, size, 0) ||
		    exam_client_move(exam, false, seen, 1, size - 1))
			return VERDICT_FAIL;
		if (*seen != *written)
			return exam_find(exam, VERDICT_FAIL,
			                 "a second connection does not see write %u, of %zu bytes",
			                 rounds, size);
	} while (rounds < ARRAY_SIZE(sizes) || (rounds < VISIBLE_ROUNDS && clock_now() < deadline));
	return exam_find(exam, VERDICT_OK, "a second connection sees each of %u at once", rounds);
}

void check_fencing(struct exam *exam)
{
	static const struct check checks[] = {
		{ "fencing", "writes through a connection that has ended", NEEDS_OWN_FILE,
		  write_after_leaving },
		{ "fencing", "writes through a connection that was replaced", NEEDS_OWN_FILE,
		  write_after_replacing },
		{ "fencing", "reads in flight when their endpoint closes", NEEDS_ANY_FILE,
		  read_after_closing },
		{ "fencing", "completed writes", NEEDS_OWN_FILE, read_after_writing },
	};

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		exam_run(exam, &checks[i]);
}
