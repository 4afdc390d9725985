/* What a volume's clients are told, and their passes. */
#include "fabric/volume/parts.h"

#include "fabric/base/hash.h"

#include <errno.h>
#include <stdlib.h>

/*
 * To a client, a member has a new number after each absence. So a connection from before that is
 * never used for a newer layout, which may rely on wipes that the member has yet to make.
 */
#define ABSENCE_SHIFT 16
#define PASSES_MAX 65536 /* of one visitor */

struct pass {
	uint64_t number, secret;
	uint64_t mark; /* of the member, or 0 once the visitor has the pass */
	UT_hash_handle hh;
};

static struct member *member_of(const struct volume *volume, uint64_t number)
{
	number &= VOLUME_MEMBERS_MAX;
	return number && number <= volume->space.slabs.count ? volume->members[number] : NULL;
}

void volume_place(const struct volume *volume, struct wire_extent *extent)
{
	struct placement *placement = &extent->placement;

	*placement = *space_placement(&volume->space, extent->address);
	for (struct column *at = placement->columns; at < placement->columns + placement->count;
	     at++)
		for (struct home *home = at->homes; home < at->homes + COPIES_MAX; home++)
			if (home->member)
				home->member |= (uint32_t)volume->members[home->member]->absences
				                << ABSENCE_SHIFT;
	extent->size = MIN(extent->size, CHUNK_SPAN - extent->address % CHUNK_SPAN);
	extent->key.size = 0;
}

static void dismiss(struct volume *volume, const struct pass *pass)
{
	member_dismiss(member_of(volume, pass->number), pass->secret);
	rounds_ask(volume);
}

static struct pass *get_pass(struct volume *volume, struct visitor *visitor, uint64_t number)
{
	struct pass *pass;

	HASH_FIND(hh, visitor->passes, &number, sizeof(number), pass);
	if (pass && !pass->mark)
		dismiss(volume, pass);
	if (pass)
		return pass;
	pass = HASH_COUNT(visitor->passes) < PASSES_MAX ? calloc(1, sizeof(*pass)) : NULL;
	if (!pass)
		return NULL;
	pass->number = number;
	if (hash_add(hh, visitor->passes, &pass->number, sizeof(number), pass))
		return pass;
	free(pass);
	return NULL;
}

int volume_admit(struct volume *volume, struct visitor *visitor, uint64_t number,
                 struct visit_reply *reply, struct error *error)
{
	struct member *member = member_of(volume, number);
	struct pass *pass;

	if (!member)
		return -EINVAL;
	if (roster_awaits(member))
		return -EAGAIN;
	if (member->state != MEMBER_UP)
		return fail(error, -EIO, "member %s is %s%s%s", member->name.text,
		            member_state_name(member->state), *member->problem.text ? ": " : "",
		            member->problem.text);
	if (number >> ABSENCE_SHIFT != member->absences)
		return -EIO;
	if (!member_is_ready(member))
		return -EAGAIN;
	pass = get_pass(volume, visitor, number);
	if (!pass)
		return -ENOMEM;
	if (!pass->mark)
		pass->secret = member_invite(member, &pass->mark);
	if (member->wipes_answered < pass->mark)
		return -EAGAIN;
	pass->mark = 0;
	member->detours = link_detours(member->peer->link);
	*reply = (struct visit_reply){ member->name.text, pass->secret, member->slab,
		                       *member->detours.text ? member->detours.text : NULL };
	return pass->secret ? 0 : -ENOMEM;
}

void volume_dismiss(struct volume *volume, struct visitor *visitor)
{
	struct pass *pass = visitor->passes, *next;

	HASH_CLEAR(hh, visitor->passes);
	for (; pass; pass = next) {
		next = pass->hh.next;
		dismiss(volume, pass);
		free(pass);
	}
}

bool volume_describe(const struct volume *volume, uint64_t number, struct member_entry *entry)
{
	const struct member *member;

	while (number <= volume->space.slabs.count && volume->members[number]->state == MEMBER_LEFT)
		number++;
	if (number > volume->space.slabs.count)
		return false;
	member = volume->members[number];
	*entry = (struct member_entry){ number,
		                        .state = member->state == MEMBER_UP && member->unlisted
		                                         ? MEMBER_LEAVING
		                                         : member->state,
		                        slab_of(volume, member)->size,
		                        slab_of(volume, member)->used };
	snprintf(entry->address, sizeof(entry->address), "%s", member->name.text);
	snprintf(entry->problem, sizeof(entry->problem), "%.255s", member->problem.text);
	return true;
}

static void add_stripe(void *bytes, struct stripe stripe)
{
	((uint64_t *)bytes)[stripe.member] += stripe.size;
}

void volume_tally(const struct volume *volume, uint64_t address, uint64_t size, uint64_t *bytes)
{
	space_visit(&volume->space, address, size, add_stripe, bytes);
}
