/*
 * Copying columns: to restore a second copy, to make two equal, and to empty a member. The head
 * reads and writes them itself, a few chunks at a time.
 *
 *   idle -> recalling -> fencing -> pausing -> copying -> idle
 *
 * Those chunks are frozen meanwhile. Their writers are recalled and fenced, and no wipe is under
 * way, so nothing changes them, and whoever writes next is told the new homes.
 */
#include "fabric/volume/parts.h"

#include "fabric/base/hash.h"

#include <inttypes.h>
#include <stdlib.h>

#define BATCH_BYTES (8 * MIB)
#define RECALL_LOOK MILLISECOND

struct copy {
	struct volume *volume;
	struct mend mend;
	struct waiter waiter;
	struct io_vector vector;
	bool writing, copied;
	struct copy *next;
};

static const struct log *log_of(const struct volume *volume)
{
	return &volume->loop->log;
}

static void transfer(struct copy *copy, struct stripe stripe);

static void on_transferred(struct waiter *waiter, const struct result *result)
{
	struct copy *copy = CONTAINER_OF(waiter, struct copy, waiter);
	bool whole = !result->status && result->size == copy->vector.size;

	if (whole && !copy->writing) {
		copy->writing = true;
		transfer(copy, copy->mend.to);
		return;
	}
	copy->copied = whole;
	if (!--copy->volume->repair.copying)
		timer_start(&copy->volume->repair.timer, 0);
}

static void transfer(struct copy *copy, struct stripe stripe)
{
	const struct member *member = copy->volume->members[stripe.member];

	copy->waiter = (struct waiter){ .done = on_transferred };
	if (!stripe.size)
		waiter_finish(&copy->waiter, &(struct result){ 0 });
	else if (!copy->vector.memory || !member_is_ready(member))
		waiter_fail(&copy->waiter, -EIO);
	else
		handle_transfer(member->handle,
		                &(struct direct){ copy->writing, stripe.offset, &copy->vector,
		                                  .size = stripe.size },
		                &copy->waiter);
}

static void start_copies(struct volume *volume, uint64_t address)
{
	for (unsigned i = 0; i < COLUMNS_MAX; i++) {
		struct copy *copy = calloc(1, sizeof(*copy));

		if (!copy || !homes_plan(&volume->space, address, i, &copy->mend)) {
			free(copy);
			continue;
		}
		copy->volume = volume;
		copy->vector = (struct io_vector){ NULL, malloc(copy->mend.from.size + 1),
			                           copy->mend.from.size };
		LL_PREPEND(volume->repair.copies, copy);
		volume->repair.copying++;
		transfer(copy, copy->mend.from);
	}
}

static void free_copies(struct repair *repair)
{
	struct copy *copy, *next;

	LL_FOREACH_SAFE(repair->copies, copy, next) {
		free(copy->vector.memory);
		free(copy);
	}
	repair->copies = NULL;
	extent_map_clear(&repair->selection.addresses);
	repair->selection.moves = false;
}

/* Clients that were held up get as long as that took, before the next batch. */
static void conclude(struct volume *volume)
{
	struct repair *repair = &volume->repair;
	uint64_t now = clock_now(), address;
	const struct copy *copy;
	bool failed = !repair->copies;

	LL_FOREACH(repair->copies, copy) {
		const struct mend *mend = &copy->mend;
		uint32_t left = mend->before.homes[mend->copy].member;

		if (homes_conclude(&volume->space, mend, copy->copied)) {
			repair->repaired += mend->size;
			if (left && !mend->in_place)
				volume->members[left]->seat.mark = journal_mark(volume->journal);
			continue;
		}
		failed = true;
		if (!mend->in_place &&
		    (address = space_adopt(&volume->space, mend->home, mend->size)))
			volume_give(volume, address, mend->size);
	}
	if (repair->selection.moves)
		volume_review_soon(volume);
	free_copies(repair);
	repair->rests_until = now + (failed            ? heartbeat_interval(volume->timeout) / 4
	                             : repair->held_up ? MIN(now - repair->began_at,
	                                                     heartbeat_interval(volume->timeout))
	                                               : 0);
	rounds_pause(volume, false);
	volume_note_progress(volume);
}

static bool awaits_member(const struct volume *volume)
{
	FOR_EACH_MEMBER(volume, member)
		if (roster_awaits(member) || member_is_coming(member))
			return true;
	return false;
}

static void announce(struct volume *volume, bool any)
{
	uint64_t left = howmany(volume->space.to_mend, MIB);
	bool no_room = left && !any && !awaits_member(volume) && !volume->rounds.running;
	struct repair *repair = &volume->repair;

	if (no_room && !repair->no_room)
		log_print(log_of(volume), LOG_WARNING,
		          "there is no room to repair %" PRIu64
		          " MiB: remove files, or add a member on another host",
		          left);
	else if (any && !repair->announced)
		log_print(log_of(volume), LOG_NOTICE, "repairing %" PRIu64 " MiB", left);
	else if (!left && (repair->announced || repair->no_room))
		log_print(log_of(volume), LOG_NOTICE, "nothing is left to repair");
	repair->no_room = no_room || (repair->no_room && left && !any);
	repair->announced = any || (repair->announced && left && !no_room);
}

static bool select_chunks(struct volume *volume)
{
	struct repair *repair = &volume->repair;
	uint64_t now = clock_now();
	bool any;

	if (now < repair->rests_until) {
		timer_start(&repair->timer, repair->rests_until - now);
		return false;
	}
	homes_select(&volume->space, BATCH_BYTES, &repair->selection);
	any = repair->selection.addresses.count;
	announce(volume, any);
	repair->began_at = now;
	repair->held_up = false;
	/* A search that finds nothing is a long one. */
	if (!any && volume->space.to_mend) {
		repair->rests_until = now + heartbeat_interval(volume->timeout) / 2;
		if (!repair->no_room)
			timer_start(&repair->timer, repair->rests_until - now);
	}
	return any;
}

static bool has_recalled(struct volume *volume)
{
	struct repair *repair = &volume->repair;

	if (!volume->events.recall_frozen(volume->events.context)) {
		repair->held_up = true;
		timer_start(&repair->timer, RECALL_LOOK);
		return false;
	}
	repair->mark = volume_mark(volume);
	return true;
}

static void start_all(struct volume *volume)
{
	const struct extent_map *addresses = &volume->repair.selection.addresses;

	for (uint64_t at = 0; (at = extent_map_next(addresses, at).offset) != UINT64_MAX;
	     at += CHUNK_SPAN)
		start_copies(volume, at);
}

static enum repair_step next_step(struct volume *volume)
{
	struct repair *repair = &volume->repair;

	switch (repair->step) {
	case STEP_IDLE:
		return volume->is_open && select_chunks(volume) ? STEP_RECALLING : STEP_IDLE;
	case STEP_RECALLING:
		return has_recalled(volume) ? STEP_FENCING : STEP_RECALLING;
	case STEP_FENCING:
		if (!volume_has_passed(volume, repair->mark))
			return STEP_FENCING;
		rounds_pause(volume, true);
		return STEP_PAUSING;
	case STEP_PAUSING:
		if (volume->rounds.running)
			return STEP_PAUSING;
		start_all(volume);
		return STEP_COPYING;
	default:
		if (repair->copying)
			return STEP_COPYING;
		conclude(volume);
		timer_start(&repair->timer, MILLISECOND);
		return STEP_IDLE;
	}
}

static void advance(void *context)
{
	struct volume *volume = context;
	enum repair_step last;

	do {
		last = volume->repair.step;
		volume->repair.step = next_step(volume);
	} while (volume->repair.step > last);
}

void repair_look(struct volume *volume)
{
	const struct repair *repair = &volume->repair;

	if (repair->step != STEP_IDLE)
		timer_start(&volume->repair.timer, 0);
	else if (volume->space.to_mend || repair->announced || repair->no_room)
		timer_ensure(&volume->repair.timer, MILLISECOND);
}

bool volume_freezes(const struct volume *volume, bool write)
{
	return volume->repair.step != STEP_IDLE && (write || volume->repair.selection.moves);
}

bool volume_is_frozen(const struct volume *volume, uint64_t address, uint64_t size)
{
	return extent_map_next(&volume->repair.selection.addresses, address).offset <
	       address + size;
}

void volume_doubt(struct volume *volume, uint64_t address, uint64_t size)
{
	homes_doubt(&volume->space, address, size);
	repair_look(volume);
}

void repair_init(struct volume *volume)
{
	timer_init(&volume->repair.timer, volume->loop, advance, volume);
}

void repair_destroy(struct repair *repair)
{
	timer_stop(&repair->timer);
	free_copies(repair);
}
