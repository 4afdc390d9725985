/* Which peers are a volume's members, and what follows when that or their states change. */
#include "fabric/volume/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_present(const struct member *member)
{
	return member->state != MEMBER_LOST && member->state != MEMBER_LEFT;
}

static bool is_listed(const struct member *member)
{
	return is_present(member) && !member->unlisted;
}

int membership_grow(struct volume *volume, uint32_t number)
{
	while (volume->space.slabs.count < number) {
		uint32_t next = volume->space.slabs.count + 1;
		struct member **members =
			reallocarray(volume->members, next + 1, sizeof(struct member *));

		if (!members)
			return -ENOMEM;
		volume->members = members;
		members[next] = member_create(volume->loop, next, &volume->membership);
		if (!members[next] || slabs_add(&volume->space.slabs)) {
			free(members[next]);
			return -ENOMEM;
		}
	}
	return 0;
}

int membership_peer(struct volume *volume, const struct address *address, struct peer **peer,
                    struct error *error)
{
	struct address_text name = address_format(address);

	for (size_t i = 0; i < client_peer_count(volume->client); i++) {
		*peer = client_peer(volume->client, i);
		if (!strcmp((*peer)->status.name, name.text))
			return 0;
	}
	return client_add_peer(volume->client,
	                       &(struct peer_settings){ name.text, .address = *address }, peer,
	                       error);
}

static int add(struct volume *volume, struct address address, struct error *error)
{
	uint32_t number = 1;
	struct peer *peer;
	int status;

	while (number <= volume->space.slabs.count && volume->members[number]->state != MEMBER_LEFT)
		number++;
	if (number > VOLUME_MEMBERS_MAX)
		return fail(error, -ENOSPC,
		            "a volume may have %d members, with those that are lost",
		            VOLUME_MEMBERS_MAX);
	if (membership_grow(volume, number))
		return fail(error, -ENOMEM, "out of memory");
	status = membership_peer(volume, &address, &peer, error);
	if (status)
		return status;
	member_assign(volume->members[number], &address, 0, 0);
	member_connect(volume->members[number], peer);
	return 0;
}

/* States */

/* Copies go to different hosts, or to different members if those that are listed share one. */
static void assign_domains(struct volume *volume)
{
	const struct member *first = NULL;
	bool several = false;

	FOR_EACH_MEMBER(volume, member) {
		first = first ?: is_listed(member) ? member : NULL;
		several |= is_listed(member) &&
		           strcasecmp(member->address.host, first->address.host) != 0;
	}
	FOR_EACH_MEMBER(volume, member) {
		uint32_t domain = several && volume->journal ? 1 : member->number;

		while (strcasecmp(volume->members[domain]->address.host, member->address.host) != 0)
			domain++;
		slab_of(volume, member)->state.domain = domain;
	}
}

static void choose_contacts(struct volume *volume)
{
	uint32_t domains[CONTACTS_MAX] = { 0 }, count = 0;
	char *end = volume->contacts;

	*end = '\0';
	FOR_EACH_MEMBER(volume, member) {
		const struct slab_state *state = &slab_of(volume, member)->state;

		if (!volume->journal || count == CONTACTS_MAX)
			return;
		if (!state->usable || state->domain == domains[0] || state->domain == domains[1])
			continue;
		end = stpcpy(stpcpy(end, count ? "," : ""), member->name.text);
		domains[count++] = state->domain;
	}
}

static void recall_all(const struct volume *volume)
{
	if (volume->events.recall_all)
		volume->events.recall_all(volume->events.context);
}

void membership_apply(struct volume *volume)
{
	volume->members_counted = volume->members_up = volume->members_leaving = 0;
	FOR_EACH_MEMBER(volume, member) {
		struct slab_state *state = &slab_of(volume, member)->state;

		state->up = member->state == MEMBER_UP;
		state->usable = state->up && !member->unlisted;
		state->out = volume->is_open && !state->up && !roster_awaits(member);
		state->lost = member->state == MEMBER_LOST;
		volume->members_counted += is_present(member);
		volume->members_up += state->up;
		volume->members_leaving += member->state != MEMBER_LEFT && !is_listed(member);
	}
	if (homes_drop(&volume->space, volume_zero_stripe, volume)) {
		FOR_EACH_MEMBER(volume, member)
			if (slab_of(volume, member)->state.out)
				member->seat.mark = journal_mark(volume->journal);
		recall_all(volume);
	}
	space_review(&volume->space);
	choose_contacts(volume);
	volume_review_soon(volume);
	repair_look(volume);
	rounds_look(volume);
	volume_note_progress(volume);
}

static void log_change(const struct volume *volume, const struct member *member)
{
	if (member->state == MEMBER_UP)
		log_print(&volume->loop->log, LOG_INFO, "member %s is up, with %" PRIu64 " MiB",
		          member->name.text, member->size / MIB);
	else
		log_print(&volume->loop->log, LOG_ERR, "member %s is %s%s: %s", member->name.text,
		          member_state_name(member->state),
		          volume->journal ? "" : ", and what lies on it gives EIO",
		          member->problem.text);
}

static void hang_up(struct volume *volume, struct member *member, bool keeps_peer)
{
	struct keeper *keeper = roster_keeper(volume, member);
	struct peer *peer;

	if (keeper)
		keeper_hang_up(keeper);
	peer = member_disconnect(member, true);
	if (peer && !keeps_peer)
		client_drop_peer(peer);
}

static void add_again(struct volume *volume, struct address address)
{
	struct error error;

	if (add(volume, address, &error))
		log_print(&volume->loop->log, LOG_ERR, "%s", error.text);
	assign_domains(volume);
}

static void take_change(struct volume *volume, struct member *member, enum member_state before)
{
	log_change(volume, member);
	if (before == MEMBER_JOINING &&
	    slabs_resize(&volume->space.slabs, member->number, member->size))
		log_print(&volume->loop->log, LOG_ERR, "the head is out of memory");
	if (before == MEMBER_JOINING || member->state == MEMBER_LOST)
		record_member(volume, member);
	if (member->state == MEMBER_LOST) {
		hang_up(volume, member, !member->unlisted || member->relisted);
		if (!member->unlisted || member->relisted)
			add_again(volume, member->address);
	}
	membership_apply(volume);
	if (before == MEMBER_UP)
		recall_all(volume);
}

static void on_member_changed(void *context, struct member *member, enum member_state before)
{
	struct volume *volume = context;

	if (member->state != before)
		take_change(volume, member, before);
	if (volume->unsettled)
		volume_review_soon(volume);
	journal_look(volume->journal);
	rounds_look(volume);
	volume_note_progress(volume);
}

static bool is_known(void *context, uint64_t slab)
{
	const struct volume *volume = context;

	FOR_EACH_MEMBER(volume, member)
		if (is_present(member) && member->slab == slab)
			return true;
	return false;
}

static bool is_recorded(void *context, const struct member *member)
{
	return journal_has_passed(((const struct volume *)context)->journal, member->seat.mark);
}

static void on_deposed(void *context, const struct member *member)
{
	struct volume *volume = context;

	error_format(&volume->deposed, "a newer head has taken the volume over, as member %s says",
	             member->name.text);
	loop_stop(volume->loop);
}

static void on_state_changed(void *context, struct peer *peer)
{
	const struct volume *volume = context;

	FOR_EACH_MEMBER(volume, member)
		if (member->peer == peer)
			member_note_state(member);
}

/* Leaving */

/* With one copy, a lost member stays on the list as a sign that files were damaged. */
static bool is_done_with(const struct volume *volume, const struct member *member)
{
	return member->state != MEMBER_LEFT && !slab_of(volume, member)->used &&
	       (member->unlisted || (member->state == MEMBER_LOST && volume->journal));
}

static void retire(struct volume *volume, struct member *member)
{
	bool returns = member->relisted && is_present(member);

	if (is_present(member))
		log_print(&volume->loop->log, LOG_NOTICE, "member %s is taken out",
		          member->name.text);
	hang_up(volume, member, returns);
	member->state = MEMBER_LEFT;
	slabs_resize(&volume->space.slabs, member->number, 0);
	record_member(volume, member);
	if (returns)
		add_again(volume, member->address);
}

static void review(void *context)
{
	struct volume *volume = context;
	bool retired = false;

	volume->unsettled = roster_review(volume);
	for (uint32_t i = 1; i <= volume->space.slabs.count && volume->is_open; i++) {
		struct member *member = volume->members[i];

		if (!is_done_with(volume, member))
			continue;
		volume->unsettled = true;
		if (member->seat.in_force || member->seat.proposed ||
		    roster_keeper(volume, member) ||
		    !journal_has_passed(volume->journal, member->seat.mark))
			continue;
		retire(volume, member);
		retired = true;
	}
	if (retired)
		membership_apply(volume);
	volume_note_progress(volume);
}

void volume_review_soon(struct volume *volume)
{
	timer_ensure(&volume->review, 0);
}

/* The list */

static bool is_in(const struct member *member, const struct address *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (member->address.port == list[i].port &&
		    !strcmp(member->address.host, list[i].host))
			return true;
	return false;
}

/* Room that runs short later only holds the member up. */
static int check_room(const struct volume *volume, const struct address *list, size_t count,
                      struct error *error)
{
	uint64_t needed = 0, room = 0;
	size_t staying = 0;

	FOR_EACH_MEMBER(volume, member) {
		if (member->state != MEMBER_UP)
			continue;
		if (!member->unlisted && is_in(member, list, count)) {
			room += slab_of(volume, member)->free.bytes;
			staying++;
		} else {
			needed += slab_of(volume, member)->used;
		}
	}
	if (staying < volume->space.slabs.copies)
		return fail(error, -EINVAL,
		            "no member can be taken out, since too few would be up: add others in "
		            "an earlier reload");
	if (needed > room)
		return fail(error, -ENOSPC,
		            "the members to be taken out hold %" PRIu64
		            " MiB, and the others have room for %" PRIu64 " MiB",
		            howmany(needed, MIB), room / MIB);
	return 0;
}

int volume_set_members(struct volume *volume, const struct address *list, size_t count,
                       struct error *error)
{
	int status = 0;

	FOR_EACH_MEMBER(volume, member)
		if (member->state == MEMBER_UP && !member->unlisted && !is_in(member, list, count))
			status = -ENOENT;
	if (status && (status = check_room(volume, list, count, error)))
		return status;
	FOR_EACH_MEMBER(volume, member) {
		member->relisted = is_in(member, list, count);
		if (is_listed(member) && !member->relisted)
			log_print(&volume->loop->log, LOG_NOTICE,
			          "member %s is not listed, and is to be emptied",
			          member->name.text);
		member->unlisted |= !member->relisted;
	}
	for (size_t i = 0; i < count && !status; i++) {
		struct member *found = NULL;

		FOR_EACH_MEMBER(volume, member)
			if (is_present(member) && is_in(member, &list[i], 1))
				found = member;
		if (found)
			member_urge(found);
		else
			status = add(volume, list[i], error);
	}
	assign_domains(volume);
	membership_apply(volume);
	return status;
}

void membership_init(struct volume *volume)
{
	volume->membership.changed = on_member_changed;
	volume->membership.is_known = is_known;
	volume->membership.is_recorded = is_recorded;
	volume->membership.deposed = on_deposed;
	volume->membership.context = volume;
	client_set_events(volume->client, (struct client_events){ .state_changed = on_state_changed,
	                                                          .context = volume });
	timer_init(&volume->review, volume->loop, review, volume);
}
