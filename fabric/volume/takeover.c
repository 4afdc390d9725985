/*
 * How a head with two copies starts: it asks the members what they hold, claims them, and fetches
 * the journal. It has no clients yet, so each step runs the loop until its calls have ended.
 */
#include "fabric/volume/parts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_TIME (50 * MILLISECOND)
/* The low bits of an epoch are random, so that two heads that start at once differ. */
#define EPOCH_STEP (1U << 16)

/* One of the listed peers. */
struct witness {
	struct takeover *takeover;
	const struct address *address;
	struct peer *peer;
	struct waiter waiter;
	int status;               /* of its last call */
	struct claim_reply holds; /* but for the charter. Zeros unless it has answered */
	struct packer text;
	struct charter charter; /* with version 0 if it has none */
};

struct takeover {
	struct volume *volume;
	struct witness *witnesses;
	size_t count;
	unsigned calls;
	struct packer *batches;
	uint64_t claimed_at;

	/* What judge() finds. */
	const struct witness *newest; /* NULL for a new volume */
	struct witness *keepers[KEEPERS];
	size_t answered, silent, knowing;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define FOR_EACH_WITNESS(takeover, witness)                                                        \
	for (struct witness *witness = (takeover)->witnesses;                                      \
	     witness < (takeover)->witnesses + (takeover)->count; witness++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Calls */

static int finish_call(void *context, const struct call_end *end, struct result *result)
{
	struct witness *witness = context;

	if (result->status || !end->has_waiter)
		return 0;
	if (end->request->operation == OP_REPLAY)
		pack_bytes(witness->takeover->batches, end->reply->replay.bytes.data,
		           end->reply->replay.bytes.size);
	if (end->request->operation == OP_CLAIM) {
		witness->holds = end->reply->claim;
		pack_bytes(&witness->text, witness->holds.charter.data,
		           witness->holds.charter.size);
	}
	return witness->text.failed || witness->takeover->batches->failed ? -ENOMEM : 0;
}

static void on_answer(struct waiter *waiter, const struct result *result)
{
	struct witness *witness = CONTAINER_OF(waiter, struct witness, waiter);

	waiter->done = NULL;
	witness->status = result->status;
	witness->takeover->calls--;
}

static void call(struct witness *witness, const struct request *request)
{
	witness->waiter = (struct waiter){ .done = on_answer };
	witness->takeover->calls++;
	call_start(witness->peer, request,
	           &(struct call_options){
			   .waiter = &witness->waiter, .finish = finish_call, .context = witness });
}

static bool has_no_calls(void *takeover)
{
	return !((struct takeover *)takeover)->calls;
}

static int await_calls(struct takeover *takeover, struct error *error)
{
	return volume_await(takeover->volume, has_no_calls, takeover, UINT64_MAX, error);
}

/* A second round leaves out those that failed the first. */
static int claim_all(struct takeover *takeover, struct claim_request claim, struct error *error)
{
	FOR_EACH_WITNESS(takeover, witness) {
		witness->holds = (struct claim_reply){ 0 };
		witness->charter = (struct charter){ 0 };
		packer_free(&witness->text);
		if (!claim.epoch || !witness->status)
			call(witness, &(struct request){ OP_CLAIM, .claim = claim });
	}
	return await_calls(takeover, error);
}

/* Judging */

static const char *name_of(const struct witness *witness)
{
	return witness->peer->status.name;
}

/* A peer that refuses the connection has no memory left. */
static bool is_silent(const struct witness *witness)
{
	return witness->status && witness->status != -EAGAIN && witness->status != -EOPNOTSUPP &&
	       (witness->peer->status.last_cause != -ECONNREFUSED || witness->status != -EHOSTDOWN);
}

static struct witness *holder_of(const struct takeover *takeover, uint64_t slab)
{
	FOR_EACH_WITNESS(takeover, witness)
		if (slab && witness->holds.slab == slab &&
		    witness->holds.volume == takeover->newest->holds.volume)
			return witness;
	return NULL;
}

static int read_charters(struct takeover *takeover, struct error *error)
{
	const struct witness *newest = NULL;

	takeover->answered = takeover->silent = 0;
	FOR_EACH_WITNESS(takeover, witness) {
		struct charter *charter = &witness->charter;
		int status =
			witness->text.size
				? charter_unpack((struct unpacker){ witness->text.data,
		                                                    witness->text.size, false },
		                                 charter)
				: 0;

		takeover->answered += !witness->status;
		takeover->silent += is_silent(witness);
		if (status)
			return fail(error, status, "member %s holds a volume %s", name_of(witness),
			            status == -EBADMSG
			                    ? "whose charter is damaged"
			                    : "of a later release: use that for the head");
		if (!charter->version)
			continue;
		if (newest && newest->holds.volume != witness->holds.volume)
			return fail(error, -EEXIST,
			            "members %s and %s hold different volumes: leave one out, or "
			            "restart it to empty it",
			            name_of(newest), name_of(witness));
		if (!newest || charter->epoch > newest->charter.epoch ||
		    (charter->epoch == newest->charter.epoch &&
		     charter->version > newest->charter.version))
			newest = witness;
	}
	takeover->newest = newest;
	return 0;
}

static int refuse(const struct takeover *takeover, struct error *error)
{
	FOR_EACH_WITNESS(takeover, witness)
		if (witness->status)
			return fail(error, -EAGAIN, "%s; %s: %s", error->text, name_of(witness),
			            witness->status == -EHOSTDOWN || witness->status == -ETIMEDOUT
			                    ? witness->peer->status.last_error.text
			            : witness->status == -EACCES ? "we have only its read key"
			                                         : strerror(-witness->status));
	return -EAGAIN;
}

/*
 * Gives -EAGAIN if we cannot know that we have the newest charter and journal. Of two members, one
 * must do if the other is known to be dead, or such a volume could never outlast a node.
 */
static int judge(struct takeover *takeover, struct error *error)
{
	int status = read_charters(takeover, error);
	struct charter charter;

	if (status || (!takeover->newest && 2 * takeover->answered > takeover->count))
		return status;
	if (!takeover->newest) {
		error_format(error,
		             "only %zu of %zu members answer, and the others may hold a volume",
		             takeover->answered, takeover->count);
		return refuse(takeover, error);
	}
	charter = takeover->newest->charter;
	takeover->knowing = 0;
	for (size_t i = 0; i < charter.count; i++)
		takeover->knowing +=
			holder_of(takeover, unpack_number(&charter.slabs, OFFSET_MAX)) != NULL;
	for (size_t i = 0; i < KEEPERS; i++)
		takeover->keepers[i] = holder_of(takeover, charter.keepers[i]);
	if (2 * takeover->knowing <= charter.count && (charter.count != 2 || takeover->silent))
		error_format(error,
		             "only %zu of the volume's %zu members answer with their memory, so "
		             "the others may have gone on without them",
		             takeover->knowing, charter.count);
	else if (!takeover->keepers[0] && !takeover->keepers[1])
		error_format(error,
		             "no member that keeps the volume's names answers with its memory");
	else
		return 0;
	return refuse(takeover, error);
}

static bool never(void *context UNUSED)
{
	return false;
}

/* A volume that is there does not wait for members that it can do without. */
static int ask(struct takeover *takeover, struct error *error)
{
	uint64_t deadline = clock_now() + takeover->volume->timeout;

	for (;;) {
		int status = claim_all(takeover, (struct claim_request){ 0 }, error)
		                     ?: judge(takeover, error);

		if ((status ? status != -EAGAIN
		            : takeover->newest || takeover->answered == takeover->count) ||
		    clock_now() > deadline)
			return status;
		status = volume_await(takeover->volume, never, NULL, clock_now() + RETRY_TIME,
		                      error);
		if (status)
			return status;
	}
}

static int claim(struct takeover *takeover, struct error *error)
{
	struct volume *volume = takeover->volume;
	struct claim_request *own = &volume->membership.claim;
	uint64_t epoch = 0;
	int status;

	FOR_EACH_WITNESS(takeover, witness)
		if (witness->holds.volume == takeover->newest->holds.volume)
			epoch = MAX(epoch, witness->holds.epoch);
	own->epoch = (epoch / EPOCH_STEP + 1) * EPOCH_STEP + own->volume / 2 % EPOCH_STEP;
	own->volume = takeover->newest->holds.volume;
	status = claim_all(takeover, *own, error) ?: judge(takeover, error);
	if (status || !takeover->newest)
		return status ?: fail(error, -EAGAIN, "the members have lost the volume");
	takeover->claimed_at = clock_now();
	if (2 * takeover->knowing <= takeover->newest->charter.count)
		log_print(&volume->loop->log, LOG_WARNING,
		          "one of the volume's two members has gone: if the other had been cut off "
		          "before that, changes since then are lost");
	return 0;
}

/* The journal */

static int keeper_failed(const struct witness *keeper, struct error *error)
{
	return fail(error, -EIO, "member %s has failed during the start: %s", name_of(keeper),
	            strerror(-keeper->status));
}

/* Both keepers have all that was committed, and what one has beyond the other was never answered.
 */
static int fetch(struct takeover *takeover, struct error *error)
{
	struct witness *keeper = takeover->keepers[0], *other = takeover->keepers[1];
	struct journal *journal = takeover->volume->journal;
	struct packer *batches = takeover->batches;
	struct unpacker rest;
	size_t whole = 0;

	if (!keeper || (other && other->holds.end < keeper->holds.end))
		keeper = other;
	for (uint64_t at = keeper->holds.start; at < keeper->holds.end;
	     at = keeper->holds.start + batches->size) {
		int status;

		call(keeper, &(struct request){ OP_REPLAY, .replay = { at } });
		status = await_calls(takeover, error);
		if (!keeper->status && at == keeper->holds.start + batches->size)
			keeper->status = -EPROTO;
		if (status || keeper->status)
			return status ?: keeper_failed(keeper, error);
	}
	for (rest = (struct unpacker){ batches->data, batches->size, false };
	     !unpack_block(&rest).failed;)
		whole = batches->size - rest.size;
	batches->size = whole;
	journal->start = keeper->holds.start;
	journal->committed = journal->end = journal->start + whole;
	journal->swept = whole / 2;
	return whole ? 0
	             : fail(error, -EBADMSG, "the journal on member %s is empty", name_of(keeper));
}

/* Before anything is wiped, we see to it that the next head would find what we have found. */
static int settle(struct takeover *takeover, struct error *error)
{
	struct volume *volume = takeover->volume;
	struct charter charter = takeover->newest->charter;
	struct packer *text = &volume->roster.text;
	size_t agreed = 0;
	int status = 0;

	charter.epoch = volume->membership.claim.epoch;
	charter.version = volume->roster.version = charter.version + 1;
	charter.timeout = MAX(charter.timeout, volume->timeout);
	for (size_t i = 0; i < KEEPERS && !status; i++) {
		struct witness *keeper = takeover->keepers[i];

		charter.keepers[i] = keeper ? charter.keepers[i] : 0;
		if (!keeper)
			continue;
		call(keeper, &(struct request){ OP_RECORD, .record = { keeper->holds.start,
		                                                       volume->journal->end,
		                                                       { "", 0 } } });
		status = await_calls(takeover, error)
		                 ?: keeper->status ? keeper_failed(keeper, error)
		                                   : 0;
	}
	charter_pack(text, &charter);
	if (status || text->failed)
		return status ?: fail(error, -ENOMEM, "out of memory");
	FOR_EACH_WITNESS(takeover, witness)
		if (!witness->status)
			call(witness,
			     &(struct request){
				     OP_CHARTER,
				     .charter = { { text->data, text->size },
			                          witness == takeover->keepers[0] ||
			                                  witness == takeover->keepers[1] } });
	status = await_calls(takeover, error);
	for (size_t i = 0; i < charter.count; i++) {
		const struct witness *witness =
			holder_of(takeover, unpack_number(&charter.slabs, OFFSET_MAX));

		agreed += witness && !witness->status;
	}
	return status || 2 * agreed >= charter.count
	               ? status
	               : fail(error, -EIO, "too many members have failed during the start");
}

/* Members */

static bool is_in_charter(struct charter charter, uint64_t slab)
{
	for (size_t i = 0; i < charter.count; i++)
		if (unpack_number(&charter.slabs, OFFSET_MAX) == slab)
			return true;
	return false;
}

/* A member is known by its slab, since the list may have another name for its host. */
static int seat_members(struct takeover *takeover, struct error *error)
{
	const struct charter *charter = &takeover->newest->charter;
	struct volume *volume = takeover->volume;

	volume->roster.size = volume->roster.proposed_size = (uint32_t)charter->count;
	FOR_EACH_MEMBER(volume, member) {
		const struct witness *witness = holder_of(takeover, member->slab);
		struct keeper *keeper = NULL;
		struct peer *peer;

		if (member->state == MEMBER_AWAY && witness)
			member_assign(member, witness->address, member->slab, member->size);
		member->seat.in_force = member->seat.proposed =
			member->slab && is_in_charter(*charter, member->slab);
		if (member->state != MEMBER_AWAY)
			continue;
		if (membership_peer(volume, &member->address, &peer, error))
			return -ENOMEM;
		member_connect(member, peer);
		if (witness && (witness == takeover->keepers[0] || witness == takeover->keepers[1]))
			keeper = journal_add_keeper(volume->journal, member, true);
		if (keeper)
			keeper->in_force = keeper->proposed = true;
	}
	return 0;
}

static bool has_heard_from(const struct takeover *takeover, const char *host)
{
	FOR_EACH_WITNESS(takeover, witness)
		if (!is_silent(witness) && !strcasecmp(witness->address->host, host))
			return true;
	return false;
}

/* If some member is out of reach, the old head and its clients may be there with it. */
static uint64_t time_to_fence(const struct takeover *takeover)
{
	const struct charter *charter = &takeover->newest->charter;
	bool unseen = takeover->silent || takeover->count < charter->count;

	FOR_EACH_MEMBER(takeover->volume, member)
		unseen |= member->seat.in_force && !has_heard_from(takeover, member->address.host);
	return MAX(LEASE_TIME + JOURNAL_PROOF_TIME, unseen ? charter->timeout * 3 / 2 : 0);
}

static int take_over(struct takeover *takeover, struct error *error)
{
	int status = ask(takeover, error);

	if (status || !takeover->newest)
		return status;
	status = claim(takeover, error) ?: fetch(takeover, error);
	if (!status &&
	    !records_restore(takeover->volume, (struct unpacker){ takeover->batches->data,
	                                                          takeover->batches->size, false }))
		return fail(error, -EBADMSG, "the volume's journal is damaged");
	status = status ?: settle(takeover, error) ?: seat_members(takeover, error);
	if (!status)
		takeover->volume->opens_at = takeover->claimed_at + time_to_fence(takeover);
	return status;
}

int volume_take_over(struct volume *volume, const struct address *list, size_t count,
                     struct packer *batches, struct error *error)
{
	struct takeover takeover = { volume, calloc(count, sizeof(struct witness)),
		                     .batches = batches };
	int status = takeover.witnesses ? 0 : fail(error, -ENOMEM, "out of memory");

	for (; !status && takeover.count < count; takeover.count++) {
		struct witness *witness = &takeover.witnesses[takeover.count];

		*witness = (struct witness){ &takeover, .address = &list[takeover.count] };
		status = membership_peer(volume, witness->address, &witness->peer, error);
	}
	status = status ?: take_over(&takeover, error);
	FOR_EACH_WITNESS(&takeover, witness) {
		if (witness->waiter.done)
			waiter_abandon(&witness->waiter);
		packer_free(&witness->text);
	}
	free(takeover.witnesses);
	return status;
}
