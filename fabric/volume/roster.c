/*
 * The charter of a volume with two copies, which lists the members that count and names the
 * keepers.
 *
 * The head goes on without a member or a keeper only once half of the members hold a charter that
 * says so, by both the old list and the new. A new head needs to have claimed more than half. So it
 * learns the charter in force, and the old head can enact no other.
 */
#include "fabric/volume/parts.h"

#include <errno.h>

#define CHARTER_FORMAT 1

void charter_pack(struct packer *text, const struct charter *charter)
{
	uint64_t numbers[] = { CHARTER_FORMAT,   charter->epoch,      charter->version,
		               charter->timeout, charter->keepers[0], charter->keepers[1],
		               charter->count };

	packer_free(text);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		pack_number(text, numbers[i]);
	pack_string(text, charter->slabs.data, charter->slabs.size);
}

int charter_unpack(struct unpacker text, struct charter *charter)
{
	if (unpack_number(&text, UINT64_MAX) > CHARTER_FORMAT)
		return -EPROTONOSUPPORT;
	charter->epoch = unpack_number(&text, OFFSET_MAX);
	charter->version = unpack_number(&text, OFFSET_MAX);
	charter->timeout = unpack_number(&text, TIMEOUT_MAX);
	for (size_t i = 0; i < KEEPERS; i++)
		charter->keepers[i] = unpack_number(&text, OFFSET_MAX);
	charter->count = unpack_number(&text, VOLUME_MEMBERS_MAX);
	charter->slabs = unpack_string(&text);
	return text.failed ? -EBADMSG : 0;
}

/* Keepers */

struct keeper *roster_keeper(const struct volume *volume, const struct member *member)
{
	if (volume->journal)
		FOR_EACH_KEEPER(volume->journal, keeper)
			if (keeper->member == member)
				return keeper;
	return NULL;
}

static bool will_do(const struct keeper *keeper)
{
	return keeper_is_up(keeper) && !keeper->member->unlisted;
}

/* The keepers that we want: each will do, and they are in different domains. */
struct picks {
	const struct keeper *first,
		*second; /* or NULL. Those in force come first, and then whole ones */
	uint32_t domain; /* of the first */
};

static struct picks pick(const struct volume *volume)
{
	struct picks picks = { 0 };

	for (int rank = 2; rank >= 0; rank--) {
		FOR_EACH_KEEPER(volume->journal, keeper) {
			uint32_t domain = slab_of(volume, keeper->member)->state.domain;

			if (!will_do(keeper) || keeper->whole + keeper->in_force != rank)
				continue;
			if (!picks.first)
				picks = (struct picks){ keeper, NULL, domain };
			else if (!picks.second && domain != picks.domain)
				picks.second = keeper;
		}
	}
	return picks;
}

static bool is_picked(struct picks picks, const struct keeper *keeper)
{
	return keeper == picks.first || keeper == picks.second;
}

/* The next in turn that could be a further keeper. NULL if there are enough. */
static struct member *find_candidate(const struct volume *volume)
{
	uint32_t count = volume->space.slabs.count;
	struct picks picks = pick(volume);

	for (uint32_t i = 0; i < count && !picks.second; i++) {
		struct member *member = volume->members[(volume->roster.turn + i) % count + 1];
		const struct slab_state *state = &slab_of(volume, member)->state;

		if (state->usable && state->domain != picks.domain &&
		    !roster_keeper(volume, member))
			return member;
	}
	return NULL;
}

static void choose_keepers(struct volume *volume)
{
	struct picks picks = pick(volume);
	struct member *member;

	FOR_EACH_KEEPER(volume->journal, keeper)
		if (!is_picked(picks, keeper) && !keeper->in_force && !keeper->proposed)
			journal_drop_keeper(keeper);
	while ((member = find_candidate(volume)) &&
	       journal_add_keeper(volume->journal, member, false))
		volume->roster.turn = member->number;
}

bool roster_lacks_keeper(const struct volume *volume)
{
	if (!volume->journal)
		return false;
	FOR_EACH_KEEPER(volume->journal, keeper)
		if (!keeper->in_force || !is_picked(pick(volume), keeper) ||
		    !member_is_ready(keeper->member))
			return true;
	return find_candidate(volume);
}

/* Charters */

bool roster_awaits(const struct member *member)
{
	return member->state != MEMBER_UP && (member->seat.in_force || member->seat.proposed);
}

static bool is_wanted(const struct volume *volume, const struct member *member)
{
	return member->state == MEMBER_UP && (!member->unlisted || slab_of(volume, member)->used) &&
	       (member->seat.in_force || journal_has_passed(volume->journal, member->seat.mark));
}

static bool has_charter(const struct volume *volume, const struct member *member)
{
	return member->seat.has == volume->roster.version;
}

static bool answers(const struct volume *volume UNUSED, const struct member *member)
{
	return member_is_ready(member);
}

/* One that has lost its memory can count for no other head. */
static bool half_agree(const struct volume *volume,
                       bool (*agrees)(const struct volume *, const struct member *))
{
	uint32_t old = 0, new = 0;

	FOR_EACH_MEMBER(volume, member) {
		bool counts = member->state == MEMBER_LOST || agrees(volume, member);

		old += counts && member->seat.in_force;
		new += counts && member->seat.proposed;
	}
	return 2 * old >= volume->roster.size && 2 * new >= volume->roster.proposed_size;
}

static void on_answer(struct waiter *waiter, const struct result *result)
{
	struct member *member = CONTAINER_OF(waiter, struct member, seat.waiter);

	waiter->done = NULL;
	if (result->status)
		return;
	member->seat.has = member->seat.gets;
	volume_review_soon(member->all->context);
}

/* Returns whether some member that is up has yet to take it. */
static bool send_charter(struct volume *volume)
{
	const struct roster *roster = &volume->roster;
	bool lacking = false;

	FOR_EACH_MEMBER(volume, member) {
		const struct keeper *keeper = roster_keeper(volume, member);

		lacking |= member->state == MEMBER_UP && !has_charter(volume, member);
		if (has_charter(volume, member) || member->seat.waiter.done ||
		    !member_is_ready(member))
			continue;
		member->seat.gets = roster->version;
		member->seat.waiter = (struct waiter){ .done = on_answer };
		call_start(member->peer,
		           &(struct request){ OP_CHARTER,
		                              .charter = { { roster->text.data, roster->text.size },
		                                           keeper && (keeper->proposed ||
		                                                      !keeper->in_force) } },
		           &(struct call_options){ .waiter = &member->seat.waiter });
	}
	return lacking;
}

static void enact(struct volume *volume)
{
	FOR_EACH_KEEPER(volume->journal, keeper) {
		if (keeper->in_force && !keeper->proposed)
			journal_drop_keeper(keeper);
		keeper->in_force = keeper->proposed;
	}
	FOR_EACH_MEMBER(volume, member)
		member->seat.in_force = member->seat.proposed;
	volume->roster.size = volume->roster.proposed_size;
	volume->roster.pending = false;
	membership_apply(volume);
}

/* Those in force stay for as long as their successors are being filled, unless all have failed. */
static bool is_named(const struct volume *volume, const struct keeper *keeper)
{
	struct picks picks = pick(volume);

	if (!picks.first || !picks.first->whole)
		return keeper->in_force;
	if (picks.second && !picks.second->whole && journal_has_sound_keeper(volume->journal))
		return keeper->in_force && keeper_is_up(keeper);
	return keeper->whole && is_picked(picks, keeper);
}

static void propose(struct volume *volume)
{
	struct roster *roster = &volume->roster;
	struct charter charter = { volume->membership.claim.epoch, ++roster->version,
		                   .timeout = volume->timeout };
	struct packer slabs = { 0 };
	size_t named = 0;

	FOR_EACH_KEEPER(volume->journal, keeper) {
		keeper->proposed = is_named(volume, keeper);
		if (keeper->proposed)
			charter.keepers[named++] = keeper->member->slab;
	}
	FOR_EACH_MEMBER(volume, member) {
		member->seat.proposed = is_wanted(volume, member);
		charter.count += member->seat.proposed;
		if (member->seat.proposed)
			pack_number(&slabs, member->slab);
	}
	charter.slabs = (struct unpacker){ slabs.data, slabs.size, false };
	charter_pack(&roster->text, &charter);
	if (slabs.failed || roster->text.failed)
		volume_abort(volume);
	packer_free(&slabs);
	roster->proposed_size = (uint32_t)charter.count;
	roster->pending = true;
}

/*
 * A head that is itself cut off must not take that for its members' deaths. So it proposes nothing
 * while few answer, and afterwards gives the rest time to come back.
 */
static bool is_time_to_propose(struct volume *volume)
{
	bool differs = false, drops = false, named = false, wanted = false;

	FOR_EACH_KEEPER(volume->journal, keeper) {
		named |= is_named(volume, keeper);
		differs |= is_named(volume, keeper) != keeper->in_force;
	}
	FOR_EACH_MEMBER(volume, member) {
		wanted |= is_wanted(volume, member);
		differs |= is_wanted(volume, member) != member->seat.in_force;
		drops |= member->seat.in_force && member->state == MEMBER_AWAY;
	}
	if (!half_agree(volume, answers)) {
		volume->roster.stranded_at = clock_now();
		return false;
	}
	return differs && named && wanted &&
	       (!drops || clock_now() > volume->roster.stranded_at + volume->timeout / 2);
}

bool roster_review(struct volume *volume)
{
	struct roster *roster = &volume->roster;
	bool unsettled;

	if (!volume->journal || !volume->is_open)
		return false;
	if (roster->pending && half_agree(volume, has_charter))
		enact(volume);
	choose_keepers(volume);
	if (!roster->pending && is_time_to_propose(volume))
		propose(volume);
	unsettled = send_charter(volume) || roster->pending || roster_lacks_keeper(volume);
	FOR_EACH_MEMBER(volume, member)
		unsettled |= member->seat.in_force != (member->state == MEMBER_UP);
	return unsettled;
}
