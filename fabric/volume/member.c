#include "fabric/volume/member.h"

#include "fabric/base/address.h"
#include "fabric/client/link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_TIME (500 * MILLISECOND)
#define JOURNAL_LOOK (10 * MILLISECOND)
/* Of one request, during which the member serves nobody. */
#define WIPE_MAX (32 * MIB)

static void begin(struct member *member);

static void set_state(struct member *member, enum member_state state)
{
	enum member_state before = member->state;

	member->state = state;
	member->absences += state == MEMBER_AWAY && before != state;
	member->all->changed(member->all->context, member, before);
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

static const char *explain(const struct member *member)
{
	switch (member->answer.status) {
	case -EHOSTDOWN:
	case -ETIMEDOUT:
		return member->peer->status.last_error.text;
	case -EAGAIN:
		return "it belongs to another head";
	case -EEXIST:
		return "it holds another volume, which has two copies: start a head for that with "
		       "--copies 2, or restart the member to empty it";
	case -EACCES:
		return "we have only its read key";
	default:
		return strerror(-member->answer.status);
	}
}

static bool has_failed(struct member *member)
{
	if (member->answer.status)
		give_up(member, explain(member));
	return member->answer.status;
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

	if (member->state == MEMBER_AWAY &&
	    !member->all->is_recorded(member->all->context, member)) {
		member->next = wipe;
		timer_start(&member->step, JOURNAL_LOOK);
		return;
	}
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
		/* EPERM: our session has ended, and the claim with it. */
		if (member->answer.status == -EPERM)
			begin(member);
		else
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

static void after_opening_again(struct member *member)
{
	if (!has_failed(member))
		wipe(member);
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

/* A slab that was there is that of a head which has gone. */
static void after_creating(struct member *member)
{
	if (has_failed(member))
		return;
	if (!member->cleared || member->answer.attributes.length)
		peer_remove(member->peer, ROOT_NODE, SLAB_NAME, false,
		            then(member, after_removing));
	else if (member->size)
		handle_allocate(member->handle, 0, 0, member->size, then(member, after_reserving));
	else
		give_up(member, "its pool is full");
}

/* Claiming, which both start with */

static int finish_claim(void *context, const struct call_end *end, struct result *result)
{
	if (!result->status && end->has_waiter)
		((struct member *)context)->found_slab = end->reply->claim.slab;
	return 0;
}

static void claim(struct member *member, struct claim_request request,
                  void (*next)(struct member *member))
{
	call_start(member->peer, &(struct request){ OP_CLAIM, .claim = request },
	           &(struct call_options){ .waiter = then(member, next),
	                                   .finish = finish_claim,
	                                   .context = member });
}

static void after_claiming(struct member *member)
{
	if (member->answer.status == -ESTALE) {
		member->all->deposed(member->all->context, member);
		return;
	}
	if (has_failed(member))
		return;
	if (member->slab)
		peer_open(member->peer, member->slab, O_RDWR, then(member, after_opening_again));
	else
		peer_create(member->peer,
		            &(struct new_node){ ROOT_NODE, SLAB_NAME, S_IFREG | 0600,
		                                .gid = OWNER_UNSET },
		            O_RDWR, then(member, after_creating));
}

static void after_asking(struct member *member)
{
	if (has_failed(member))
		return;
	if (member->slab && member->slab != member->found_slab)
		lose(member, "it has restarted, or another head has taken it");
	else if (!member->slab && member->found_slab &&
	         member->all->is_known(member->all->context, member->found_slab))
		give_up(member, "it is a member already, under another address");
	else
		claim(member, member->all->claim, after_claiming);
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
	else if (space->members)
		give_up(member, "it is a head itself");
	else if (!space->pool_size)
		give_up(member, "it has no pool: start it with --pool");
	else
		claim(member, (struct claim_request){ 0 }, after_asking);
}

static void begin(struct member *member)
{
	close_slab(member);
	member->broken = false;
	if (member->slab)
		claim(member, (struct claim_request){ 0 }, after_asking);
	else
		peer_space(member->peer, then(member, after_measuring));
}

static void on_absence(void *context)
{
	struct member *member = context;

	set_state(member, MEMBER_AWAY);
}

/* A break ends all passes, and may have cost us the claim. */
void member_note_state(struct member *member)
{
	member->broken |= member->peer->status.state != PEER_UP;
	if ((member->next && member->next != begin) ||
	    (!member->next && member->state == MEMBER_JOINING))
		return;
	member->next = begin;
	timer_start(&member->step, 0);
}

struct member *member_create(struct loop *loop, uint32_t number, const struct membership *all)
{
	struct member *member = malloc(sizeof(*member));

	if (!member)
		return NULL;
	*member = (struct member){ number, MEMBER_LEFT, .all = all };
	timer_init(&member->step, loop, take_step, member);
	timer_init(&member->absence, loop, on_absence, member);
	return member;
}

/* Clients may know its number from an earlier holder, so that counts as an absence. */
void member_assign(struct member *member, const struct address *address, uint64_t slab,
                   uint64_t size)
{
	*member = (struct member){ member->number,
		                   slab ? MEMBER_AWAY : MEMBER_JOINING,
		                   member->absences + 1,
		                   .slab = slab,
		                   size,
		                   *address,
		                   address_format(address),
		                   .all = member->all,
		                   .step = member->step,
		                   member->absence,
		                   .wipes = member->wipes,
		                   member->wipes };
}

void member_connect(struct member *member, struct peer *peer)
{
	member->peer = peer;
	member->urged_at = clock_now();
	member->next = begin;
	timer_start(&member->step, 0);
}

static void abandon(struct waiter *waiter)
{
	if (waiter->done)
		waiter_abandon(waiter);
	waiter->done = NULL;
}

struct peer *member_disconnect(struct member *member, bool release)
{
	struct peer *peer = member->peer;

	if (release && member_is_ready(member)) {
		peer_remove(peer, ROOT_NODE, SLAB_NAME, false, NULL);
		link_send(peer->link, &(struct request){ OP_CHARTER, .charter.text.data = "" });
	}
	abandon(&member->waiter);
	abandon(&member->seat.waiter);
	close_slab(member);
	timer_stop(&member->step);
	timer_stop(&member->absence);
	extent_map_clear(&member->dirty);
	member->next = NULL;
	member->peer = NULL;
	return peer;
}

bool member_is_coming(const struct member *member)
{
	return member->state != MEMBER_UP && member->next &&
	       (member->next != begin || !*member->problem.text) &&
	       member->peer->status.state == PEER_UP;
}

/* The claim of a head that was killed lasts for the member's timeout, which is about twice ours. */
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
	if (member->peer && member->peer->status.state == PEER_UP)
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
