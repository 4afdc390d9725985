/* Putting a volume together, and its space. */
#include "fabric/volume/parts.h"

#include "fabric/base/bytes.h"

#include <errno.h>
#include <stdlib.h>

/* Members have half the time, so that a client whose request waits for one does not give up. */
static int create_parts(struct volume *volume, const struct fabric_settings *fabric,
                        struct error *error)
{
	struct claim_request *claim = &volume->membership.claim;
	struct fabric_settings hasty = *fabric;
	int status;

	rounds_init(volume);
	repair_init(volume);
	if (random_fill(&claim->volume, sizeof(claim->volume)))
		return fail(error, -EIO, "cannot get random bytes: %m");
	claim->volume = claim->volume >> 1 | 1;
	claim->epoch = 1;
	hasty.timeout = MAX(fabric->timeout / 2, TIMEOUT_MIN);
	status = client_create(volume->loop, &hasty, NO_STAGING, NULL, 0, &volume->client, error);
	if (status)
		return status;
	membership_init(volume);
	if (volume->space.slabs.copies == 1)
		return 0;
	claim->head = volume->own_address.text;
	volume->space.changed = record_chunk;
	volume->space.context = volume;
	volume->journal = journal_create(volume);
	return volume->journal ? 0 : fail(error, -ENOMEM, "out of memory");
}

int volume_create(struct loop *loop, const struct fabric_settings *fabric, unsigned copies,
                  struct address_text address, struct volume **created, struct error *error)
{
	struct volume *volume = *created = malloc(sizeof(*volume));

	if (!volume)
		return fail(error, -ENOMEM, "out of memory");
	*volume = (struct volume){ loop, fabric->timeout, .own_address = address,
		                   .space.slabs.copies = copies };
	return create_parts(volume, fabric, error);
}

void volume_set_events(struct volume *volume, struct volume_events events)
{
	volume->events = events;
}

void volume_destroy(struct volume *volume)
{
	if (!volume)
		return;
	journal_destroy(volume->journal);
	FOR_EACH_MEMBER(volume, member)
		member_disconnect(member, !volume->roster.version);
	client_destroy(volume->client);
	FOR_EACH_MEMBER(volume, member)
		free(member);
	timer_stop(&volume->review);
	repair_destroy(&volume->repair);
	rounds_destroy(&volume->rounds);
	packer_free(&volume->roster.text);
	space_destroy(&volume->space);
	free(volume->members);
	free(volume);
}

void volume_abort(const struct volume *volume)
{
	log_print(&volume->loop->log, LOG_ERR, "the head is out of memory");
	abort();
}

struct journal *volume_journal(const struct volume *volume)
{
	return volume ? volume->journal : NULL;
}

const struct claim_request *volume_claim(const struct volume *volume)
{
	return &volume->membership.claim;
}

const char *volume_contacts(const struct volume *volume)
{
	return *volume->contacts ? volume->contacts : NULL;
}

int volume_check(const struct volume *volume, struct error *error)
{
	return *volume->deposed.text ? fail(error, -ESTALE, "%s", volume->deposed.text) : 0;
}

/* A member that has just failed may not be away yet. */
static bool is_changing(const struct volume *volume)
{
	if (!volume->journal)
		return false;
	if (volume->unsettled || roster_lacks_keeper(volume))
		return true;
	FOR_EACH_MEMBER(volume, member)
		if (member->seat.in_force != member_is_ready(member))
			return true;
	return false;
}

void volume_summarize(const struct volume *volume, struct space *space)
{
	space->members = volume->members_counted;
	space->members_up = volume->members_up;
	space->copies = volume->space.slabs.copies;
	space->to_repair = volume->space.to_mend;
	space->repaired = volume->repair.repaired;
	if (is_changing(volume))
		space->repair = REPAIR_RUNNING;
	else if (space->to_repair)
		space->repair = volume->repair.no_room ? REPAIR_NO_ROOM : REPAIR_RUNNING;
}

bool volume_has_absentee(const struct volume *volume)
{
	FOR_EACH_MEMBER(volume, member)
		if ((member->state == MEMBER_AWAY &&
		     (!volume->journal || slab_of(volume, member)->used)) ||
		    (member_is_expected(member) && !volume->journal))
			return true;
	return false;
}

bool volume_may_gain_room(const struct volume *volume)
{
	FOR_EACH_MEMBER(volume, member)
		if (roster_awaits(member))
			return true;
	return false;
}

/* With one copy, a member that takes no new data counts for as long as files have memory on it. */
uint64_t volume_size(const struct volume *volume)
{
	uint64_t size = 0;

	if (volume->journal)
		return volume->space.taken + volume_free(volume);
	FOR_EACH_MEMBER(volume, member)
		size += member->state == MEMBER_LOST || member->unlisted
		                ? slab_of(volume, member)->used
		                : slab_of(volume, member)->size;
	return size;
}

uint64_t volume_free(const struct volume *volume)
{
	return space_free(&volume->space);
}

void volume_zero_stripe(void *context, struct stripe stripe)
{
	const struct volume *volume = context;

	if (member_zero(volume->members[stripe.member], stripe.offset, stripe.size))
		volume_abort(volume);
}

uint64_t volume_take(struct volume *volume, uint64_t *size, uint64_t hint)
{
	return space_take(&volume->space, size, hint);
}

static void warm_stripe(void *context, struct stripe stripe)
{
	member_warm(((struct volume *)context)->members[stripe.member], stripe.offset, stripe.size);
}

void volume_warm(struct volume *volume, uint64_t address, uint64_t size)
{
	space_visit(&volume->space, address, size, warm_stripe, volume);
}
