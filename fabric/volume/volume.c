/* A volume's members, and its space. */
#include "fabric/volume/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int add(struct volume *volume, struct peer *peer, struct error *error)
{
	uint32_t number = volume->space.slab_count + 1;
	struct member **members;

	if (number > VOLUME_MEMBERS_MAX)
		return fail(error, -ENOSPC, "a volume may have had %d members", VOLUME_MEMBERS_MAX);
	members = reallocarray(volume->members, number + 1, sizeof(struct member *));
	if (!members)
		return fail(error, -ENOMEM, "out of memory");
	volume->members = members;
	members[number] = member_create(peer, number, &volume->member_events);
	if (members[number] && !space_add_slab(&volume->space))
		return 0;
	if (members[number])
		member_destroy(members[number]);
	return fail(error, -ENOMEM, "out of memory");
}

int volume_add_member(struct volume *volume, const struct address *address, struct error *error)
{
	struct address_text name = address_format(address);
	struct peer *peer;
	int status;

	for (uint32_t i = volume->space.slab_count; i; i--) {
		if (!strcmp(volume->members[i]->peer->status.name, name.text)) {
			member_urge(volume->members[i]);
			return 0;
		}
	}
	status = client_add_peer(volume->client,
	                         &(struct peer_settings){ name.text, .address = *address }, &peer,
	                         error);
	if (!status && (status = add(volume, peer, error)))
		client_drop_peer(peer);
	return status;
}

static void log_change(const struct volume *volume, const struct member *member)
{
	const char *name = member->peer->status.name;

	if (member->state == MEMBER_UP)
		log_print(&volume->loop->log, LOG_INFO, "member %s is up, with %" PRIu64 " MiB",
		          name, member->size / MIB);
	else
		log_print(&volume->loop->log, LOG_ERR,
		          "member %s is %s, and what lies on it gives EIO: %s", name,
		          member_state_name(member->state), member->problem.text);
}

static void take_change(struct volume *volume, struct member *member, enum member_state before)
{
	struct error error;

	log_change(volume, member);
	volume->members_up += (member->state == MEMBER_UP) - (before == MEMBER_UP);
	if (before == MEMBER_JOINING &&
	    space_fill_slab(&volume->space, member->number, member->size))
		log_print(&volume->loop->log, LOG_ERR, "the head is out of memory");
	space_set_usable(&volume->space, member->number, member->state == MEMBER_UP);
	if (before == MEMBER_UP && volume->events.member_away)
		volume->events.member_away(volume->events.context);
	if (member->state != MEMBER_LOST)
		return;
	volume->members_lost++;
	if (add(volume, member->peer, &error))
		log_print(&volume->loop->log, LOG_ERR, "%s", error.text);
}

static void on_member_changed(void *context, struct member *member, enum member_state before)
{
	struct volume *volume = context;

	if (member->state != before)
		take_change(volume, member, before);
	rounds_look(volume);
	volume_note_progress(volume);
}

static void on_state_changed(void *context, struct peer *peer)
{
	const struct volume *volume = context;

	for (uint32_t i = 1; i <= volume->space.slab_count; i++)
		if (volume->members[i]->peer == peer)
			member_note_state(volume->members[i]);
}

/* Members have half the time, so that a client whose request waits for one does not give up. */
int volume_create(struct loop *loop, const struct fabric_settings *fabric, struct volume **created,
                  struct error *error)
{
	struct volume *volume = malloc(sizeof(*volume));
	struct fabric_settings hasty = *fabric;
	int status;

	if (!volume)
		return fail(error, -ENOMEM, "out of memory");
	*volume = (struct volume){ loop, .member_events = { on_member_changed, volume } };
	hasty.timeout = MAX(fabric->timeout / 2, TIMEOUT_MIN);
	status = client_create(loop, &hasty, NO_STAGING, NULL, 0, &volume->client, error);
	if (status) {
		free(volume);
		return status;
	}
	client_set_events(volume->client, (struct client_events){ .state_changed = on_state_changed,
	                                                          .context = volume });
	rounds_init(volume);
	*created = volume;
	return 0;
}

void volume_set_events(struct volume *volume, struct volume_events events)
{
	volume->events = events;
}

void volume_destroy(struct volume *volume)
{
	if (!volume)
		return;
	for (uint32_t i = 1; i <= volume->space.slab_count; i++)
		member_destroy(volume->members[i]);
	client_destroy(volume->client);
	rounds_destroy(&volume->rounds);
	space_destroy(&volume->space);
	free(volume->members);
	free(volume);
}

void volume_count_members(const struct volume *volume, struct space *space)
{
	space->members = volume->space.slab_count - volume->members_lost;
	space->members_up = volume->members_up;
}

bool volume_has_absentee(const struct volume *volume)
{
	for (uint32_t i = 1; i <= volume->space.slab_count; i++)
		if (volume->members[i]->state == MEMBER_AWAY ||
		    member_is_expected(volume->members[i]))
			return true;
	return false;
}

/* A lost member counts for as long as files have memory on it. */
uint64_t volume_size(const struct volume *volume)
{
	uint64_t size = 0;

	for (uint32_t i = 1; i <= volume->space.slab_count; i++) {
		const struct slab *slab = &volume->space.slabs[i];

		size += slab->size -
		        (volume->members[i]->state == MEMBER_LOST ? slab->free.bytes : 0);
	}
	return size;
}

uint64_t volume_free(const struct volume *volume)
{
	return volume->space.free;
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
