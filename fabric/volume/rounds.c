#include "fabric/volume/parts.h"

#include "fabric/base/memory.h"

#include <stdlib.h>

/* What one round takes on, so that a small truncate does not wait for a large removal. */
#define MEMBER_BYTES (32 * MIB)
#define ROUND_RANGES 4096
/* Nobody waits for memory that is being freed, as a rule, so more may join it. */
#define FREEING_DELAY (5 * MILLISECOND)

struct allowance {
	uint64_t bytes, ranges; /* that the round still has room for */
};

static uint64_t round_bytes(const struct volume *volume)
{
	return MAX(volume->members_up, 1) * MEMBER_BYTES;
}

static void take_on(struct allowance *left, struct extent_map *from, struct extent_map *to)
{
	struct extent range;

	for (; left->bytes && left->ranges && (range = extent_map_next(from, 0)).size;
	     left->ranges--) {
		uint64_t end = range.offset + MIN(range.size, roundup(left->bytes, CHUNK_ROW));

		if (extent_map_add(to, extent_of_range(range.offset, end)))
			return;
		extent_map_remove(from, range.offset, end);
		left->bytes -= MIN(left->bytes, end - range.offset);
	}
}

static void start_round(struct volume *volume)
{
	struct allowance left = { round_bytes(volume), ROUND_RANGES };
	struct rounds *rounds = &volume->rounds;

	rounds->asked += rounds->to_zero.count != 0;
	take_on(&left, &rounds->to_zero, &rounds->zeroing);
	if (!rounds->to_zero.count)
		rounds->in_round = rounds->asked;
	take_on(&left, &rounds->to_free, &rounds->freeing);
	rounds->recorded = journal_mark(volume->journal);
	rounds->running = true;
	rounds->handed_over = false;
}

static void zero_all(struct volume *volume, const struct extent_map *map)
{
	for (struct extent range = { 0 };
	     (range = extent_map_next(map, range.offset + range.size)).size;)
		space_visit(&volume->space, range.offset, range.size, volume_zero_stripe, volume);
}

static void hand_over(struct volume *volume)
{
	zero_all(volume, &volume->rounds.zeroing);
	zero_all(volume, &volume->rounds.freeing);
	extent_map_clear(&volume->rounds.zeroing);
	FOR_EACH_MEMBER(volume, member)
		member_flush(member);
	volume->rounds.handed_over = true;
}

static void end_round(struct volume *volume)
{
	struct rounds *rounds = &volume->rounds;

	for (struct extent range = { 0 };
	     (range = extent_map_next(&rounds->freeing, range.offset + range.size)).size;)
		space_give(&volume->space, range.offset, range.size);
	rounds->freed += rounds->freeing.bytes;
	extent_map_clear(&rounds->freeing);
	rounds->passed = rounds->in_round;
	rounds->running = false;
	if (rounds->tidying)
		volume_tidy(volume);
	if (rounds->passed < rounds->asked || rounds->to_free.bytes >= round_bytes(volume))
		timer_start(&rounds->timer, 0);
	else if (rounds->to_free.count)
		timer_start(&rounds->timer, FREEING_DELAY);
	repair_look(volume);
	if (volume->unsettled || volume->members_leaving)
		volume_review_soon(volume);
	volume_note_progress(volume);
}

static bool any_is_busy(const struct volume *volume)
{
	FOR_EACH_MEMBER(volume, member)
		if (member_is_busy(member) || roster_awaits(member))
			return true;
	return false;
}

static void advance(void *context)
{
	struct volume *volume = context;
	struct rounds *rounds = &volume->rounds;

	if (!rounds->running && !rounds->paused)
		start_round(volume);
	if (rounds->running && !rounds->handed_over &&
	    journal_has_passed(volume->journal, rounds->recorded))
		hand_over(volume);
	if (rounds->running && rounds->handed_over && !any_is_busy(volume))
		end_round(volume);
}

void rounds_pause(struct volume *volume, bool paused)
{
	volume->rounds.paused = paused;
	timer_start(&volume->rounds.timer, 0);
}

void rounds_look(struct volume *volume)
{
	if (volume->rounds.running)
		timer_start(&volume->rounds.timer, 0);
}

void rounds_ask(struct volume *volume)
{
	volume->rounds.asked++;
	timer_ensure(&volume->rounds.timer, FREEING_DELAY);
}

void volume_zero(struct volume *volume, uint64_t address, uint64_t size)
{
	if (extent_map_cover(&volume->rounds.to_zero, address, address + size))
		volume_abort(volume);
	timer_ensure(&volume->rounds.timer, FREEING_DELAY);
}

static void wipe_and_free(struct rounds *rounds, uint64_t address, uint64_t size)
{
	if (extent_map_remove(&rounds->to_zero, address, address + size) ||
	    extent_map_add(&rounds->to_free, extent_of_range(address, address + size)))
		return;
	rounds->given += size;
	timer_ensure(&rounds->timer, FREEING_DELAY);
}

void volume_give(struct volume *volume, uint64_t address, uint64_t size)
{
	struct rounds *rounds = &volume->rounds;

	/* A large range may have been warmed, and a wipe gives those pages back to the system. */
	if (size >= HUGE_PAGE || rounds->running || rounds->paused ||
	    extent_map_covered(&rounds->to_zero, address, address + size))
		wipe_and_free(rounds, address, size);
	else
		space_give(&volume->space, address, size);
}

/* A round's worth at a time, since nobody can have it meanwhile. */
void volume_tidy(struct volume *volume)
{
	struct rounds *rounds = &volume->rounds;
	uint64_t address = 1, size;

	while (rounds->to_free.bytes < round_bytes(volume) &&
	       (address = space_take_touched(&volume->space, &size)))
		wipe_and_free(rounds, address, size);
	rounds->tidying = address;
}

uint64_t volume_mark(struct volume *volume)
{
	struct rounds *rounds = &volume->rounds;

	rounds->asked += rounds->to_zero.count != 0;
	if (rounds->passed == rounds->asked)
		return 0;
	timer_start(&rounds->timer, 0);
	return rounds->asked;
}

bool volume_has_passed(const struct volume *volume, uint64_t mark)
{
	return volume->rounds.passed >= mark;
}

uint64_t volume_freeing_mark(const struct volume *volume)
{
	return volume->rounds.given;
}

bool volume_has_freed(const struct volume *volume, uint64_t mark)
{
	return volume->rounds.freed >= mark;
}

void rounds_init(struct volume *volume)
{
	timer_init(&volume->rounds.timer, volume->loop, advance, volume);
}

void rounds_destroy(struct rounds *rounds)
{
	timer_stop(&rounds->timer);
	extent_map_clear(&rounds->to_zero);
	extent_map_clear(&rounds->to_free);
	extent_map_clear(&rounds->zeroing);
	extent_map_clear(&rounds->freeing);
}
