/*
 * Letting a client answer for names and attributes by itself, for a moment.
 *
 * A reply with a lease promises that no other client's change will show for LEASE_TIME. That is so
 * short that it is never recalled: a change waits it out, whatever has become of its holder. After
 * a change, others get no lease for a while, so such a wait is rare.
 *
 * The lease's number counts the changes that its holder has not been told of. While it stays the
 * same, all that earlier leases brought is still true.
 */
#include "fabric/server/internal.h"

#include <limits.h>

#define QUIET_TIME (250 * LEASE_TIME)
#define AHEAD_MAX 64
#define CENSUS_BYTES (4 * KIB)

static void note(struct latest *latest, const struct session *session, uint64_t time)
{
	if (latest->session != session->number)
		latest->others_time = latest->time;
	latest->session = session->number;
	latest->time = time;
}

static uint64_t latest_of_others(const struct latest *latest, const struct session *session)
{
	return latest->session == session->number ? latest->others_time : latest->time;
}

/* The whole loop waits, so that no request overtakes another, and no reply shows the change. */
void leases_wait_out(struct session *changer)
{
	struct server *server = changer->server;
	struct timespec until = timespec_of(latest_of_others(&server->lease_ends, changer));

	if (clock_now() < latest_of_others(&server->lease_ends, changer))
		while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
			;
	note(&server->quiet_from, changer, clock_now() + QUIET_TIME);
}

/* The others can change outside any request. */
static bool can_be_leased(const struct node *node)
{
	return node->id != ROOT_NODE && !node->declared &&
	       (!S_ISREG(node->mode) || node->buffer->state == BUFFER_IDLE);
}

/* How many entries to send ahead: some if lookups are going down the listing, as in ls -l or rm. */
static unsigned count_ahead(struct directory *directory, const struct node *node)
{
	size_t index = directory_seek(directory, directory->told_to), end = index + AHEAD_MAX;

	if (node->cookie >= directory->told_from && node->cookie <= directory->told_to)
		return 0;
	while (index < MIN(end, directory->list_size) && !directory->list[index].node)
		index++;
	if (index < directory->list_size && directory->list[index].node == node)
		directory->ahead = MIN(2 * directory->ahead + 1, AHEAD_MAX);
	else
		directory->ahead = 0;
	directory->told_from = directory->told_to = node->cookie;
	return directory->ahead;
}

static void put_ahead(struct request *request, const struct node *node)
{
	struct directory *directory = node->parent->directory;
	unsigned count = count_ahead(directory, node);
	json_t *entries = count ? json_array() : NULL;

	for (size_t i = directory_seek(directory, node->cookie); count && i < directory->list_size;
	     i++, count--) {
		const struct node *next = directory->list[i].node;

		directory->told_to = directory->list[i].cookie;
		if (next && can_be_leased(next))
			json_array_append_new(entries,
			                      json_pack("[so]", next->name, node_attributes(next)));
	}
	if (entries)
		request_put(request, "ahead", entries);
}

/* Some more of a directory's names, for a client that keeps asking for missing ones. */
static void put_census(struct request *request, const struct directory *directory)
{
	char names[CENSUS_BYTES + NAME_MAX + 2] = "", *end = names;
	uint64_t after;
	size_t index;

	if (wire_member_decode(request->message, "census", OFFSET_MAX, &after))
		return;
	for (index = directory_seek(directory, after);
	     index < directory->list_size && end < names + CENSUS_BYTES; index++) {
		after = directory->list[index].cookie;
		if (directory->list[index].node)
			end = stpcpy(stpcpy(end, directory->list[index].node->name), "/");
	}
	request_put(
		request, "census",
		json_pack("[sI]", names, (json_int_t)(index < directory->list_size ? after : 0)));
}

static int put_directory(struct request *request, const struct node *node)
{
	if (!node || node->id == ROOT_NODE)
		return 0;
	return request_put(request, "directory",
	                   json_pack("[Io]", (json_int_t)directory_links(node->directory),
	                             wire_time_encode(node->mtime)));
}

void lease_offer(struct request *request, uint64_t changes)
{
	const struct subject *subject = &request->subject;
	struct session *session = request->session;
	struct server *server = session->server;
	uint64_t now = clock_now();

	if (now < latest_of_others(&server->quiet_from, session) ||
	    (subject->node && !can_be_leased(subject->node)) ||
	    put_directory(request, subject->changed_directory) ||
	    request_put(request, "lease",
	                json_integer((json_int_t)(server->changes - session->told - changes))))
		return;
	session->told += changes;
	note(&server->lease_ends, session, now + LEASE_TIME + LEASE_TIME / 100);
	if (subject->looked_up)
		put_ahead(request, subject->node);
	if (subject->missed_in && can_be_leased(subject->missed_in))
		put_census(request, subject->missed_in->directory);
}
