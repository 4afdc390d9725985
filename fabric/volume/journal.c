#include "fabric/volume/parts.h"

#include <errno.h>
#include <stdlib.h>

/* For a change that nobody waits for, so that it may share the next one's batch. */
#define LAZY_TIME (10 * MILLISECOND)
#define SWEEP_STEP (32 * KIB)
/* A sweep starts when the journal has grown by this, beyond twice what the last one took. */
#define GROWTH_MIN MIB

static uint64_t timeout_of(const struct journal *journal)
{
	return journal->volume->timeout;
}

/* Records */

static void check_memory(const struct journal *journal)
{
	if (journal->open.failed || journal->closed.failed)
		volume_abort(journal->volume);
}

void journal_touch(struct journal *journal)
{
	if (!journal || journal->dirty)
		return;
	journal->dirty = true;
	timer_ensure(&journal->step, LAZY_TIME);
}

struct packer *journal_begin(struct journal *journal, enum record_kind kind)
{
	if (!journal->closing)
		journal_touch(journal);
	journal->record = pack_block_start(&journal->open);
	pack_number(&journal->open, kind);
	return &journal->open;
}

void journal_end(struct journal *journal)
{
	pack_block_end(&journal->open, journal->record);
}

bool journal_read(struct unpacker batches, enum record_kind kind,
                  void (*take)(void *context, struct unpacker *record), void *context)
{
	while (batches.size) {
		struct unpacker batch = unpack_block(&batches);

		while (batch.size) {
			struct unpacker record = unpack_block(&batch);

			if (unpack_number(&record, RECORD_NAME) == kind)
				take(context, &record);
			if (record.failed)
				return false;
		}
	}
	return true;
}

/* Batches */

/* One that is under way starts again, for a keeper that has missed its start. */
static void start_sweep(struct journal *journal)
{
	journal->sweep = (struct sweep){ SWEEP_VOLUME, .from = journal->end, .first = true };
}

static void sweep_some(struct journal *journal)
{
	struct sweep *sweep = &journal->sweep;
	size_t before = journal->open.size;

	while (sweep->stage && journal->open.size < before + SWEEP_STEP) {
		bool more = sweep->stage == SWEEP_VOLUME
		                    ? records_sweep(journal->volume, sweep->first)
		                    : journal->user.sweep(journal->user.context, sweep->first);

		sweep->first = !more;
		sweep->stage -= !more;
	}
	sweep->size += journal->open.size - before;
}

static void close_batch(struct journal *journal)
{
	bool sweeps = journal->sweep.stage;
	size_t block = pack_block_start(&journal->closed);

	journal->closing = true;
	journal->user.flush(journal->user.context);
	sweep_some(journal);
	pack_bytes(&journal->closed, journal->open.data, journal->open.size);
	pack_block_end(&journal->closed, block);
	check_memory(journal);
	packer_drop(&journal->open, journal->open.size);
	journal->end = journal->committed + journal->closed.size;
	if (sweeps && !journal->sweep.stage)
		journal->sweep.to = journal->end;
	if (journal->dirty)
		journal->changed_to = journal->end;
	journal->closed_at = clock_now();
	journal->closing = journal->dirty = journal->wanted = false;
}

static void end_sweep(struct journal *journal)
{
	journal->start = journal->sweep.from;
	journal->swept = journal->sweep.size;
	journal->sweep.to = 0;
}

/* A new head cuts both keepers to the shorter journal, so the others must have the sweep too. */
static void note_whole(struct journal *journal)
{
	FOR_EACH_KEEPER(journal, keeper)
		if (keeper_is_up(keeper) && keeper->kept < journal->sweep.to)
			return;
	FOR_EACH_KEEPER(journal, keeper) {
		if (!keeper->whole && keeper->kept >= journal->sweep.to) {
			keeper->whole = true;
			volume_review_soon(journal->volume);
		}
	}
}

static void commit(struct journal *journal)
{
	struct unpacker batches = { journal->closed.data, journal->closed.size, false };
	uint64_t kept = UINT64_MAX, size = 0;

	if (journal->sweep.to)
		note_whole(journal);

	FOR_EACH_KEEPER(journal, keeper)
		kept = MIN(kept, keeper->kept);
	while (kept != UINT64_MAX && batches.size &&
	       (unpack_block(&batches), journal->end - batches.size <= kept))
		size = journal->closed.size - batches.size;
	if (!size)
		return;
	packer_drop(&journal->closed, size);
	journal->committed += size;
	if (journal->committed == journal->end) {
		journal->proven_at = journal->closed_at;
		journal->lapsed = false;
	}
	if (journal->sweep.to && journal->committed >= journal->sweep.to)
		end_sweep(journal);
	if (!journal->sweep.stage && !journal->sweep.to &&
	    journal->end - journal->start > 2 * journal->swept + GROWTH_MIN)
		start_sweep(journal);
	journal->user.committed(journal->user.context);
	rounds_look(journal->volume);
	if (journal->volume->unsettled)
		volume_review_soon(journal->volume);
}

/* Keepers */

bool keeper_is_up(const struct keeper *keeper)
{
	return keeper->member->state == MEMBER_UP && !keeper->failed;
}

bool journal_has_sound_keeper(const struct journal *journal)
{
	FOR_EACH_KEEPER(journal, keeper)
		if (keeper->in_force && keeper_is_up(keeper))
			return true;
	return false;
}

static void on_answer(struct waiter *waiter, const struct result *result)
{
	struct keeper *keeper = CONTAINER_OF(waiter, struct keeper, waiter);
	struct journal *journal = keeper->journal;

	waiter->done = NULL;
	if (result->status) {
		keeper->failed |= result->status == -ENOMEM || result->status == -EINVAL;
		if (keeper->failed)
			volume_review_soon(journal->volume);
		timer_ensure(&journal->step, LAZY_TIME);
		return;
	}
	keeper->kept = keeper->sent;
	commit(journal);
	journal_hurry(journal);
}

static void send_more(struct journal *journal, struct keeper *keeper)
{
	struct byte_string bytes = { journal->closed.data + (keeper->kept - journal->committed),
		                     MIN(journal->end - keeper->kept, JOURNAL_PIECE_MAX) };

	keeper->sent = keeper->kept + bytes.size;
	keeper->waiter = (struct waiter){ .done = on_answer };
	call_start(keeper->member->peer,
	           &(struct request){ OP_RECORD, .record = { MAX(keeper->start, journal->start),
	                                                     keeper->kept, bytes } },
	           &(struct call_options){ .waiter = &keeper->waiter });
}

/* One batch is under way at a time, so what changes meanwhile shares the next. */
void journal_hurry(struct journal *journal)
{
	bool any = false, idle = true;

	if (!journal)
		return;
	FOR_EACH_KEEPER(journal, keeper) {
		any |= keeper_is_up(keeper);
		idle &= !keeper_is_up(keeper) || keeper->kept == journal->end;
	}
	if (any && idle && (journal->wanted || journal->sweep.stage))
		close_batch(journal);
	FOR_EACH_KEEPER(journal, keeper)
		if (keeper->kept < journal->end && !keeper->waiter.done && !keeper->failed &&
		    member_is_ready(keeper->member))
			send_more(journal, keeper);
}

static void on_step(void *context)
{
	struct journal *journal = context;

	journal->wanted |= journal->dirty;
	commit(journal);
	journal_hurry(journal);
}

void journal_look(struct journal *journal)
{
	if (journal)
		timer_start(&journal->step, 0);
}

struct keeper *journal_add_keeper(struct journal *journal, struct member *member, bool whole)
{
	for (struct keeper *keeper = journal->keepers; keeper < journal->keepers + KEEPER_SLOTS;
	     keeper++) {
		if (keeper->member)
			continue;
		*keeper = (struct keeper){ journal, member,
			                   .start = whole ? journal->start : journal->end,
			                   .kept = journal->end, .whole = whole };
		if (!whole)
			start_sweep(journal);
		journal_look(journal);
		return keeper;
	}
	return NULL;
}

void keeper_hang_up(struct keeper *keeper)
{
	if (keeper->waiter.done)
		waiter_abandon(&keeper->waiter);
	keeper->waiter.done = NULL;
}

void journal_drop_keeper(struct keeper *keeper)
{
	keeper_hang_up(keeper);
	keeper->member = NULL;
	journal_look(keeper->journal);
}

/* Marks */

uint64_t journal_mark(struct journal *journal)
{
	if (!journal)
		return 0;
	if (!journal->dirty && clock_now() < journal->proven_at + JOURNAL_PROOF_TIME)
		return journal->changed_to > journal->committed ? journal->changed_to : 0;
	if (!journal->wanted)
		journal_look(journal);
	journal->wanted = true;
	return journal->end + 1;
}

bool journal_has_passed(const struct journal *journal, uint64_t mark)
{
	return !journal || journal->committed >= mark;
}

bool journal_is_in_charge(const struct journal *journal)
{
	return !journal || (journal->volume->roster.size && journal->volume->is_open &&
	                    clock_now() < journal->proven_at + timeout_of(journal));
}

/* One that was out of memory is replaced. If all were, that cannot be done without them. */
static void retry_keepers(struct journal *journal)
{
	if (journal_has_sound_keeper(journal))
		return;
	FOR_EACH_KEEPER(journal, keeper)
		keeper->failed &= !keeper->in_force;
}

/* A newer head counts on our clients being gone by `timeout` and one beat after its claim. */
static void on_beat(void *context)
{
	struct journal *journal = context;

	timer_start(&journal->beat, heartbeat_interval(timeout_of(journal)));
	if (!journal->lapsed && journal->proven_at && !journal_is_in_charge(journal) &&
	    journal->volume->is_open && journal->volume->roster.size) {
		journal->lapsed = true;
		log_print(&journal->volume->loop->log, LOG_ERR,
		          "too few members answer, so the head serves nobody until they do");
		journal->user.lapsed(journal->user.context);
	}
	retry_keepers(journal);
	journal_mark(journal);
	journal_look(journal);
	if (journal->volume->unsettled)
		volume_review_soon(journal->volume);
}

void journal_set_user(struct journal *journal, struct journal_user user)
{
	if (!journal)
		return;
	journal->user = user;
	timer_start(&journal->beat, 0);
}

struct journal *journal_create(struct volume *volume)
{
	struct journal *journal = calloc(1, sizeof(*journal));

	if (!journal)
		return NULL;
	journal->volume = volume;
	timer_init(&journal->step, volume->loop, on_step, journal);
	timer_init(&journal->beat, volume->loop, on_beat, journal);
	return journal;
}

void journal_destroy(struct journal *journal)
{
	if (!journal)
		return;
	FOR_EACH_KEEPER(journal, keeper)
		keeper_hang_up(keeper);
	timer_stop(&journal->step);
	timer_stop(&journal->beat);
	packer_free(&journal->open);
	packer_free(&journal->closed);
	free(journal);
}
