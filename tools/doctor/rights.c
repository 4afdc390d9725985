/*
 * Whether the provider refuses what a key does not allow. What could do harm if it were not
 * refused is aimed at a second endpoint in this process, on the same card.
 */
#include "tools/doctor/full.h"

#include "fabric/base/memory.h"

#include <errno.h>
#include <string.h>

#define SIZE 64 /* of each transfer */
#define KEPT 'k'
#define INTRUDING 'i'

/* A target in this process. Only the first half of its memory is registered. */
struct local_target {
	struct network *network;
	struct endpoint *endpoint, *initiator;
	struct area area;
	struct remote_extent for_reading, for_writing;
};

/* Its extent claims all of the memory, so that a request may pass the end of the registration. */
static int export(struct local_target *target, enum access access, struct remote_extent *extent,
                  struct error *error)
{
	struct blob key;
	int status = endpoint_export(target->endpoint, &target->area, target->area.memory, access,
	                             &extent->start.address, &key, error);

	extent->size = 2 * target->area.size;
	if (!status && endpoint_import_key(target->initiator, &key, &extent->start.key))
		return fail(error, -EPROTO, "the provider refuses its own key");
	return status;
}

static int open_endpoint(struct route *route, struct network *network, size_t choice,
                         struct endpoint **opened, struct error *error)
{
	struct transport *transport;

	return network_rail_from(network, choice, 0, &route->local, &transport, error)
	               ?: endpoint_open(transport, &route->local, (struct port_range){ 0 }, opened,
	                                error);
}

/* Both keys exist at once, because a registration cache would then give one for the other. */
static int target_open(struct exam *exam, struct local_target *target)
{
	struct route *route = &exam->route;
	struct error *error = &exam->finding;
	size_t choice;
	int status;

	target->area = (struct area){ .memory = memory_map(2 * page_size(), 2 * page_size()),
		                      .size = page_size() };
	if (!target->area.memory)
		return fail(error, -ENOMEM, "out of memory");
	memset(target->area.memory, KEPT, 2 * page_size());
	status = route_network(route, &exam->doctor->config->fabric, exam->info.name, true,
	                       &target->network, &choice, error);
	if (!status)
		status = open_endpoint(route, target->network, choice, &target->endpoint, error);
	if (!status)
		status = open_endpoint(route, route->network, route->choice, &target->initiator,
		                       error);
	if (!status)
		status = endpoint_connect(target->endpoint, endpoint_address(target->initiator),
		                          &route->local, error);
	if (!status)
		status = endpoint_connect(target->initiator, endpoint_address(target->endpoint),
		                          &route->local, error);
	if (!status)
		status = export(target, ACCESS_WRITE, &target->for_writing, error);
	return status ?: export(target, ACCESS_READ, &target->for_reading, error);
}

static void target_close(struct local_target *target)
{
	endpoint_close(target->initiator);
	endpoint_close(target->endpoint);
	area_revoke(&target->area);
	network_close(target->network);
	if (target->area.memory)
		memory_unmap(target->area.memory, 2 * page_size());
}

/* `status` is how a forbidden transfer has ended, and `harmed` whether its bytes have moved. */
static enum verdict judge(struct exam *exam, int status, bool harmed)
{
	if (harmed)
		return exam_find(exam, VERDICT_FAIL, "its bytes got through");
	if (!status)
		return exam_find(exam, VERDICT_FAIL, "it completes without an error");
	if (status == -ETIMEDOUT)
		return exam_find(exam, VERDICT_OK, "it never completes");
	return exam_find(exam, VERDICT_OK, "refused (%s)", strerror(-status));
}

/* dmafs knows of providers whose keys for reading can write, and does not rely on those. */
static enum verdict judge_reading_key(struct exam *exam, enum verdict verdict)
{
	if (verdict == VERDICT_FAIL && exam->info.ignores_rights)
		return exam_find(exam, VERDICT_WARN, "%s, as is known of this provider",
		                 exam->finding.text);
	return verdict;
}

enum misuse {
	WRITE_WITH_READING_KEY,
	WRITE_PAST_THE_END,
	READ_PAST_THE_END,
	WRITE_WITH_REVOKED_KEY,
};

static enum verdict misuse_target(struct exam *exam, struct local_target *target,
                                  enum misuse misuse)
{
	struct remote_memory writable = { target->initiator, &target->for_writing, 1 };
	struct remote_memory readable = { target->initiator, &target->for_reading, 1 };
	bool past = misuse == WRITE_PAST_THE_END || misuse == READ_PAST_THE_END;
	/* Half of a transfer that passes the end is inside, and may move. */
	size_t offset = past ? target->area.size - SIZE / 2 : 0, inside = past ? SIZE / 2 : 0;
	char *memory = exam->area.memory;
	int status;

	if (exam_bare_move(exam, readable, false, memory, SIZE, 0) ||
	    exam_bare_move(exam, writable, true, memory, SIZE, 0))
		return exam_find(exam, VERDICT_WARN,
		                 "not checked, as the card does not reach itself: %s",
		                 exam->finding.text);
	if (misuse == WRITE_WITH_REVOKED_KEY)
		area_revoke(&target->area);
	memset(memory, INTRUDING, SIZE);
	status = exam_try(exam, misuse == WRITE_WITH_READING_KEY ? readable : writable,
	                  misuse != READ_PAST_THE_END, memory, SIZE, offset);
	return judge(exam, status,
	             !is_filled(target->area.memory + offset + inside, SIZE - inside, KEPT) ||
	                     memchr(memory + inside, KEPT, SIZE - inside));
}

static enum verdict try_locally(struct exam *exam, enum misuse misuse)
{
	struct local_target target = { 0 };
	enum verdict verdict;

	if (target_open(exam, &target))
		verdict = exam_find(exam, VERDICT_WARN, "not checked: %s", exam->finding.text);
	else
		verdict = misuse_target(exam, &target, misuse);
	target_close(&target);
	return verdict;
}

static enum verdict write_with_reading_key(struct exam *exam)
{
	return judge_reading_key(exam, try_locally(exam, WRITE_WITH_READING_KEY));
}

static enum verdict write_past_the_end(struct exam *exam)
{
	return try_locally(exam, WRITE_PAST_THE_END);
}

static enum verdict read_past_the_end(struct exam *exam)
{
	return try_locally(exam, READ_PAST_THE_END);
}

static enum verdict write_with_revoked_key(struct exam *exam)
{
	return try_locally(exam, WRITE_WITH_REVOKED_KEY);
}

/*
 * It writes the bytes that it has just read there, so nothing changes even if it succeeds. Our own
 * file would not do: on a card, a client that may write gets the writing key for reading too.
 */
static enum verdict write_to_guard(struct exam *exam)
{
	if (exam_connect(exam))
		return VERDICT_FAIL;
	for (size_t i = 0; i < SIZE; i++)
		if (exam->area.memory[i] != session_guard_byte(&exam->session, i))
			return exam_find(exam, VERDICT_SKIP,
			                 "the table does not read as it should");
	return judge_reading_key(
		exam,
		judge(exam, exam_try(exam, exam_guard(exam), true, exam->area.memory, SIZE, 0),
	              false));
}

static enum verdict read_past_guard(struct exam *exam)
{
	uint64_t end;

	if (exam_connect(exam))
		return VERDICT_FAIL;
	end = exam->session.guard.size;
	exam->session.guard.size += SIZE;
	return judge(
		exam,
		exam_try(exam, exam_guard(exam), false, exam->area.memory, SIZE, end - SIZE / 2),
		false);
}

static enum verdict spare_the_peer(struct exam *exam)
{
	return exam_find(exam, VERDICT_SKIP,
	                 "it could crash a peer whose provider checks no bounds");
}

void check_rights(struct exam *exam)
{
	struct check check = { "rights", "here, a read past a registration", NEEDS_NO_FILE,
		               read_past_the_end };
	static const struct check others[] = {
		{ "rights", "here, a write past a registration", NEEDS_NO_FILE,
		  write_past_the_end },
		{ "rights", "here, a write with a key for reading", NEEDS_NO_FILE,
		  write_with_reading_key },
		{ "rights", "here, a write with a revoked key", NEEDS_NO_FILE,
		  write_with_revoked_key },
		{ "rights", "on the peer, a write to the read-only guard table", NEEDS_NO_FILE,
		  write_to_guard },
	};
	bool has_bounds;

	if (exam->info.unprotected) {
		doctor_report(exam->doctor, "rights", VERDICT_SKIP, NULL,
		              "%s enforces none, and trying could crash the peer", exam->info.name);
		return;
	}
	has_bounds = exam_run(exam, &check) == VERDICT_OK;
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		exam_run(exam, &others[i]);
	check.name = "on the peer, a read past the guard table";
	check.run = has_bounds ? read_past_guard : spare_the_peer;
	exam_run(exam, &check);
}
