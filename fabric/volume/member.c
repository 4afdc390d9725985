#include "fabric/volume/member.h"

#include "fabric/client/link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_TIME (500 * MILLISECOND)
/* Of one request, during which the member serves nobody. */
#define WIPE_MAX (32 * MIB)

static void begin(struct member *member);

static void set_state(struct member *member, enum member_state state)
{
	enum member_state before = member->state;

	member->state = state;
	member->absences += state == MEMBER_AWAY && before != state;
	member->events->changed(member->events->context, member, before);
}

/* Each step makes one call, and names the step that takes its answer. */

static void on_answer(struct waiter *waiter, const struct result *result)
{
	struct member *member = CONTAINER_OF(waiter, struct member, waiter);

	waiter->done = NULL;
	member->answer = *result;
	member->handle = member->handle ?: result->handle;
	timer_start(&member->step, 0);
}

static struct waiter *then(struct member *member, void (*next)(struct member *member))
{
	member->next = next;
	member->waiter = (struct waiter){ .done = on_answer };
	return &member->waiter;
}

static void take_step(void *context)
{
	struct member *member = context;
	void (*next)(struct member *) = member->next;

	member->next = NULL;
	next(member);
}

static void close_slab(struct member *member)
{
	if (member->handle)
		handle_close(member->handle);
	member->handle = NULL;
}

static void give_up(struct member *member, const char *why)
{
	if (strcmp(why, member->problem.text) != 0 && member->peer->status.state == PEER_UP)
		log_print(&member->peer->loop->log, LOG_WARNING, "member %s cannot join: %s",
		          member->peer->status.name, why);
	error_format(&member->problem, "%s", why);
	close_slab(member);
	/* To go on waiting would be to take the slab whenever its head pauses. */
	if (member->answer.status == -EAGAIN && !member->slab && !member_is_expected(member)) {
		log_print(&member->peer->loop->log, LOG_WARNING,
		          "member %s is left alone until a reload", member->peer->status.name);
		return;
	}
	member->next = begin;
	timer_start(&member->step, RETRY_TIME);
	/* One that is silent serves its guests until its clock runs out, a heartbeat after ours. */
	if (member->state == MEMBER_UP)
		timer_ensure(&member->absence,
		             member->peer->status.last_cause == -ECONNREFUSED
		                     ? 0
		                     : 2 * heartbeat_interval(member->peer->timeout));
}

static bool has_failed(struct member *member)
{
	int status = member->answer.status;

	if (status)
		give_up(member, status == -EHOSTDOWN || status == -ETIMEDOUT
		                        ? member->peer->status.last_error.text
		                : status == -EAGAIN ? "it belongs to another head"
		                : status == -EACCES ? "we have only its read key"
		                                    : strerror(-status));
	return status;
}

static void lock_slab(struct member *member, void (*next)(struct member *member))
{
	if (!has_failed(member))
		handle_lock(member->handle,
		            &(struct lock_range){ LOCK_TYPE_EXCLUSIVE, true, 0, OFFSET_MAX,
		                                  .owner = 1 },
		            false, then(member, next));
}

/* Wiping */

static void after_wiping(struct member *member);

static size_t take_ranges(struct member *member, struct wipe_range ranges[WIPE_RANGES_MAX])
{
	uint64_t room = WIPE_MAX;
	struct extent range = { 0 };
	size_t count = 0;

	while (room && count < WIPE_RANGES_MAX &&
	       (range = extent_map_next(&member->dirty, range.offset + range.size)).size) {
		range.size = MIN(range.size, room);
		room -= range.size;
		ranges[count++] = (struct wipe_range){ htole64(range.offset), htole64(range.size) };
		member->wiped_to = range.offset + range.size;
	}
	return count;
}

/* The ranges stay dirty until the answer comes. With none, it confirms the passes. */
static void wipe(struct member *member)
{
	struct wipe_range ranges[WIPE_RANGES_MAX];
	size_t count;

	member->wipes++;
	member->wiped_to = 0;
	member->unconfirmed = member->dirtied = false;
	count = take_ranges(member, ranges);
	call_start(member->peer,
	           &(struct request){
			   OP_WIPE, .wipe = { member->slab,
	                                      { (const char *)ranges, count * sizeof(*ranges) } } },
	           &(struct call_options){ .waiter = then(member, after_wiping) });
}

static void lose(struct member *member, const char *why)
{
	error_format(&member->problem, "%s", why);
	close_slab(member);
	extent_map_clear(&member->dirty);
	timer_stop(&member->absence);
	set_state(member, MEMBER_LOST);
}

static void after_wiping(struct member *member)
{
	if (member->answer.status == -ESTALE) {
		lose(member, "its slab has gone");
		return;
	}
	if (member->answer.status) {
		member->unconfirmed = true;
		has_failed(member);
		return;
	}
	if (!member->dirtied)
		extent_map_remove(&member->dirty, 0, member->wiped_to);
	member->wipes_answered = member->wipes;
	if (member->broken)
		begin(member);
	else if (member->dirty.count || member->unconfirmed)
		wipe(member);
	if (!member->next) {
		timer_stop(&member->absence);
		*member->problem.text = '\0';
	}
	set_state(member, member->next ? member->state : MEMBER_UP);
}

/* Coming back */

static void after_locking_again(struct member *member)
{
	if (!has_failed(member))
		wipe(member);
}

static void after_opening_again(struct member *member)
{
	if (member->answer.status == -ESTALE)
		lose(member, member->peer->status.restarts == member->restarts
		                     ? "its slab has been removed"
		                     : "it has restarted");
	else
		lock_slab(member, after_locking_again);
}

/* Joining */

/* The first try is for all of the pool, since that waits for what is still being freed there. */
static void after_reserving(struct member *member)
{
	if (member->answer.status == -ENOSPC && !member->shares_pool) {
		member->shares_pool = true;
		begin(member);
		return;
	}
	if (has_failed(member))
		return;
	member->slab = handle_node(member->handle);
	member->restarts = member->peer->status.restarts;
	*member->problem.text = '\0';
	set_state(member, MEMBER_UP);
}

static void after_removing(struct member *member)
{
	if (has_failed(member))
		return;
	member->cleared = true;
	begin(member);
}

/* A slab that is there and not locked is that of a head which has gone, and may have guests. */
static void after_locking(struct member *member)
{
	if (has_failed(member))
		return;
	if (!member->cleared)
		peer_remove(member->peer, ROOT_NODE, SLAB_NAME, false,
		            then(member, after_removing));
	else if (member->size)
		handle_allocate(member->handle, 0, 0, member->size, then(member, after_reserving));
	else
		give_up(member, "its pool is full");
}

static void after_creating(struct member *member)
{
	member->cleared &= !member->answer.attributes.length;
	lock_slab(member, after_locking);
}

static void after_measuring(struct member *member)
{
	const struct space *space = &member->answer.space;

	if (has_failed(member))
		return;
	member->size = space->pool_size -
	               (member->shares_pool ? MIN(space->pool_used, space->pool_size) : 0);
	if (!space->tells_pool)
		give_up(member, "its release is too old for volumes");
	else if (!space->pool_size)
		give_up(member, "it has no pool: start it with --pool");
	else if (space->members)
		give_up(member, "it is a head itself");
	else
		peer_create(member->peer,
		            &(struct new_node){ ROOT_NODE, SLAB_NAME, S_IFREG | 0600,
		                                .gid = OWNER_UNSET },
		            O_RDWR, then(member, after_creating));
}

static void begin(struct member *member)
{
	close_slab(member);
	member->broken = false;
	if (member->slab)
		peer_open(member->peer, member->slab, O_RDWR, then(member, after_opening_again));
	else
		peer_space(member->peer, then(member, after_measuring));
}

static void on_absence(void *context)
{
	struct member *member = context;

	set_state(member, MEMBER_AWAY);
}

/* A break ends all passes, and may have cost us the lock. */
void member_note_state(struct member *member)
{
	member->broken |= member->peer->status.state != PEER_UP;
	if (member->state == MEMBER_LOST || (member->next && member->next != begin) ||
	    (!member->next && member->state == MEMBER_JOINING))
		return;
	member->next = begin;
	timer_start(&member->step, 0);
}

struct member *member_create(struct peer *peer, uint32_t number, const struct member_events *events)
{
	struct member *member = malloc(sizeof(*member));

	if (!member)
		return NULL;
	*member = (struct member){ number, .peer = peer, .events = events };
	timer_init(&member->step, peer->loop, take_step, member);
	timer_init(&member->absence, peer->loop, on_absence, member);
	member_urge(member);
	return member;
}

/* The lock of a head that was killed lasts for the member's timeout, which is about twice ours. */
bool member_is_expected(const struct member *member)
{
	return member->state == MEMBER_JOINING &&
	       clock_now() < member->urged_at + 4 * member->peer->timeout;
}

void member_urge(struct member *member)
{
	member->urged_at = clock_now();
	if (member->state != MEMBER_JOINING || member->next)
		return;
	member->next = begin;
	timer_start(&member->step, 0);
}

void member_destroy(struct member *member)
{
	if (member_is_ready(member))
		peer_remove(member->peer, ROOT_NODE, SLAB_NAME, false, NULL);
	if (member->waiter.done)
		waiter_abandon(&member->waiter);
	timer_stop(&member->step);
	timer_stop(&member->absence);
	extent_map_clear(&member->dirty);
	free(member);
}

bool member_is_ready(const struct member *member)
{
	return member->state == MEMBER_UP && member->peer->status.state == PEER_UP &&
	       member->handle && (!member->next || member->next == after_wiping);
}

uint64_t member_invite(struct member *member, uint64_t *mark)
{
	uint64_t pass = peer_invite(member->peer);

	*mark = member->wipes + 1;
	member->unconfirmed = true;
	member_flush(member);
	return pass;
}

void member_dismiss(struct member *member, uint64_t pass)
{
	if (member->peer->status.state == PEER_UP)
		link_send(member->peer->link, &(struct request){ OP_DISMISS, .dismiss = { pass } });
	member->unconfirmed = true;
}

void member_warm(struct member *member, uint64_t offset, uint64_t size)
{
	if (member_is_ready(member))
		link_send(member->peer->link,
		          &(struct request){ OP_WARM, .warm = { member->slab, offset, size } });
}

int member_zero(struct member *member, uint64_t offset, uint64_t size)
{
	member->dirtied |= offset < member->wiped_to && member->next == after_wiping;
	return member->state == MEMBER_LOST
	               ? 0
	               : extent_map_cover(&member->dirty, offset, offset + size);
}

void member_flush(struct member *member)
{
	if (member->state == MEMBER_UP && !member->next &&
	    (member->dirty.count || member->unconfirmed))
		wipe(member);
}

bool member_is_busy(const struct member *member)
{
	return member->state == MEMBER_UP && member->next;
}
