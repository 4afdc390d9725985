/* What a head waits for before it serves. */
#include "fabric/volume/parts.h"

#include <errno.h>

#define LOOK_INTERVAL (5 * MILLISECOND)

static void look_again(void *timer)
{
	timer_start(timer, LOOK_INTERVAL);
}

int volume_await(struct volume *volume, bool (*is_done)(void *context), void *context,
                 uint64_t deadline, struct error *error)
{
	struct loop *loop = volume->loop;
	struct timer timer;

	timer_init(&timer, loop, look_again, &timer);
	look_again(&timer);
	while (!loop->stopped && !is_done(context) && clock_now() < deadline)
		loop_iterate(loop);
	timer_stop(&timer);
	return volume_check(volume, error)
	               ?: loop->stopped ? fail(error, -EINTR, "stopped while starting")
	                                : 0;
}

/* With two copies, those that do not answer have had their time while they were asked. */
static bool has_gathered(void *context)
{
	const struct volume *volume = context;

	FOR_EACH_MEMBER(volume, member)
		if (member->peer && member->state != MEMBER_UP &&
		    (!volume->journal || member->peer->status.state != PEER_DOWN))
			return false;
	return true;
}

/* To wipe a large slab may take longer than `timeout`. */
static bool is_quiet(void *context)
{
	const struct volume *volume = context;

	FOR_EACH_MEMBER(volume, member)
		if (member->slab && member_is_coming(member))
			return false;
	return clock_now() >= volume->opens_at;
}

/* A new volume has a charter for its first members a moment before it has one for all. */
static bool is_in_charge(void *context)
{
	const struct volume *volume = context;

	FOR_EACH_MEMBER(volume, member)
		if (volume->journal && member->seat.in_force != (member->state == MEMBER_UP))
			return false;
	return journal_is_in_charge(volume->journal) &&
	       (volume->opens_at || !roster_lacks_keeper(volume));
}

int volume_open(struct volume *volume, struct error *error)
{
	int status =
		volume_await(volume, has_gathered, volume, clock_now() + volume->timeout, error)
			?: volume_await(volume, is_quiet, volume, UINT64_MAX, error);

	if (status)
		return status;
	FOR_EACH_MEMBER(volume, member)
		if (member->state == MEMBER_JOINING || member->state == MEMBER_AWAY)
			log_print(&volume->loop->log, LOG_WARNING, "member %s has not joined: %s",
			          member->name.text, member->problem.text);
	if (!volume->members_up)
		return fail(error, -EHOSTDOWN, "no member has joined the volume");
	volume->is_open = true;
	membership_apply(volume);
	status = volume_await(volume, is_in_charge, volume, clock_now() + volume->timeout, error);
	return status || journal_is_in_charge(volume->journal)
	               ? status
	               : fail(error, -EHOSTDOWN, "too many members have failed during the start");
}
