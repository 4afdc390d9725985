#include "fabric/client/visit.h"

#include "fabric/base/hash.h"
#include "fabric/client/file.h"
#include "fabric/client/layout.h"
#include "fabric/client/lease.h"
#include "fabric/client/session_link.h"

#include <errno.h>
#include <fcntl.h>

/* Quick failures in a row, such as a pass that a break has ended, before calls fail. */
#define FAILURES_MAX 3
#define RETRY_SOON (10 * MILLISECOND)
#define RETRY_LATE (250 * MILLISECOND)
/* Each connection costs both sides memory and heartbeats. */
#define IDLE_TIME (30 * SECOND)

struct visit {
	struct visits *all;
	uint32_t number;
	uint64_t wanted_at;
	unsigned failures;
	/*
	 * An attempt has taken all of its time. Calls go on waiting until the head has said whether
	 * it hears the member, since it may be about to drop that in favour of the other copy.
	 */
	bool silent;
	struct timer patience;

	struct waiter waiter; /* has a `done` while a call is under way */
	struct timer step;
	int status;        /* of the last call */
	struct peer *peer; /* or NULL */
	uint64_t slab;
	bool read_only;
	struct handle *handle; /* or NULL */
	UT_hash_handle hh;
};

static struct visits *visits_of(struct peer_owner *owner)
{
	return CONTAINER_OF(owner, struct visits, context.owner);
}

static void hang_up(struct visit *visit)
{
	struct peer *peer = visit->peer;

	if (visit->waiter.done)
		waiter_abandon(&visit->waiter);
	visit->waiter.done = NULL;
	visit->status = 0;
	timer_stop(&visit->step);
	if (visit->handle)
		handle_put(visit->handle);
	visit->handle = NULL;
	visit->peer = NULL;
	if (!peer)
		return;
	peer_leave(peer, -ESHUTDOWN);
	LL_PREPEND(visit->all->left, peer);
	timer_ensure(&visit->all->context.owner.reap, 0);
}

static void visit_free(struct visit *visit)
{
	hang_up(visit);
	timer_stop(&visit->patience);
	HASH_DEL(visit->all->by_number, visit);
	free(visit);
}

static bool has_given_up(const struct visit *visit)
{
	return visit->failures >= FAILURES_MAX;
}

static bool is_up(const struct visit *visit)
{
	return visit->handle && visit->peer && visit->peer->status.state == PEER_UP &&
	       !visit->peer->status.reconnects;
}

static void on_answer(struct waiter *waiter, const struct result *result)
{
	struct visit *visit = CONTAINER_OF(waiter, struct visit, waiter);

	waiter->done = NULL;
	visit->status = result->status;
	visit->handle = visit->handle ?: result->handle;
	timer_start(&visit->step, 0);
}

static struct waiter *expect(struct visit *visit)
{
	visit->waiter = (struct waiter){ .done = on_answer };
	return &visit->waiter;
}

static int connect_to(struct visit *visit, const struct visit_reply *reply)
{
	struct visits *all = visit->all;
	struct peer_settings settings = { .pass = reply->pass,
		                          .key = link_key(all->head->link),
		                          .detours = reply->detours };
	char name[NAME_MAX + sizeof(struct address_text)];
	struct error error;
	int status;

	if (!reply->pass || address_parse(reply->address, &settings.address, &error))
		return -EPROTO;
	snprintf(name, sizeof(name), "%s/%s", all->head->status.name,
	         address_format(&settings.address).text);
	settings.name = name;
	status = peer_new(&all->context, &session_link_kind, &settings, &visit->peer, &error);
	visit->slab = reply->slab;
	return status ?: link_open(visit->peer->link, all->lent->network, &error);
}

static int finish_asking(void *context, const struct call_end *end, struct result *result)
{
	struct visit *visit = context;

	if (result->status || !end->has_waiter)
		return 0;
	if (visit->silent && !has_given_up(visit))
		timer_ensure(&visit->patience, visit->all->context.timeout / 3);
	return connect_to(visit, &end->reply->visit);
}

static void lose_patience(void *context)
{
	struct visit *visit = context;

	visit->failures = FAILURES_MAX;
	visit->all->changed(visit->all);
}

/* The head has recalled the grants that name the member, but not the leases. */
static void take_refusal(struct visit *visit)
{
	struct peer *head = visit->all->head;

	calls_send_opens(head->calls);
	leases_drop_all(head->leases);
	visit->silent = false;
	visit->failures = FAILURES_MAX;
}

/* The head gives EIO for a member that it does not have. */
static void fail_visit(struct visit *visit)
{
	const struct peer *peer = visit->peer;
	struct visits *all = visit->all;
	bool transferring = peer && link_is_transferring(peer->link);
	struct error why;

	error_format(&why, "member %s has failed: %s", peer ? peer->status.address.text : "",
	             peer ? peer->status.last_error.text : "");
	if (!peer && visit->status == -EIO)
		take_refusal(visit);
	else if (peer && peer->status.state == PEER_DOWN &&
	         peer->status.last_cause != -ECONNREFUSED)
		visit->silent = true;
	else
		visit->failures++;
	hang_up(visit);
	timer_start(&visit->step, !has_given_up(visit) ? visit->failures * RETRY_SOON
	                          : visit->silent      ? RETRY_LATE
	                                               : 0);
	if (transferring)
		all->broken(all, why.text);
	all->changed(all);
}

static bool has_failed(const struct visit *visit)
{
	const struct peer_status *known = visit->peer ? &visit->peer->status : NULL;

	return visit->status || (visit->handle && !is_up(visit)) ||
	       (known && (known->state == PEER_DOWN || known->reconnects));
}

static void step(void *context)
{
	struct visit *visit = context;

	/* Those who waited have their error. Finding out is quick, so the next call does it anew.
	 */
	if (has_given_up(visit) && !visit->silent) {
		visit_free(visit);
		return;
	}
	/* Our key may be the read key. */
	if (visit->status == -EACCES && visit->peer && !visit->read_only) {
		visit->read_only = true;
		visit->status = 0;
	}
	if (has_failed(visit)) {
		fail_visit(visit);
	} else if (visit->waiter.done) {
		return;
	} else if (!visit->peer) {
		call_start(visit->all->head,
		           &(struct request){ OP_VISIT, .visit = { visit->number } },
		           &(struct call_options){ .waiter = expect(visit),
		                                   .finish = finish_asking,
		                                   .context = visit });
	} else if (!visit->handle) {
		peer_open(visit->peer, visit->slab, visit->read_only ? O_RDONLY : O_RDWR,
		          expect(visit));
	} else {
		visit->failures = visit->silent ? 0 : visit->failures;
		visit->silent = false;
		timer_stop(&visit->patience);
		visit->all->changed(visit->all);
	}
}

static void on_state_changed(struct peer_owner *owner, struct peer *peer)
{
	for (struct visit *visit = visits_of(owner)->by_number; visit; visit = visit->hh.next)
		if (visit->peer == peer)
			timer_start(&visit->step, 0);
}

static struct visit *find(struct visits *visits, uint32_t number)
{
	struct visit *visit;

	HASH_FIND(hh, visits->by_number, &number, sizeof(number), visit);
	if (visit)
		visit->wanted_at = visits->context.loop->now;
	return visit;
}

static struct visit *start(struct visits *visits, uint32_t number)
{
	struct visit *visit = malloc(sizeof(*visit));

	if (!visit)
		return NULL;
	*visit = (struct visit){ visits, number, .wanted_at = clock_now() };
	if (!hash_add(hh, visits->by_number, &visit->number, sizeof(number), visit)) {
		free(visit);
		return NULL;
	}
	timer_init(&visit->step, visits->context.loop, step, visit);
	timer_init(&visit->patience, visits->context.loop, lose_patience, visit);
	timer_start(&visit->step, 0);
	timer_ensure(&visits->tidy, IDLE_TIME);
	return visit;
}

/* A slab has no holes, so a layout that does not move on is of one that has been tampered with. */
static int finish_mapping(void *context, const struct call_end *end, struct result *result)
{
	const struct wire_layout *layout = result->status ? NULL : &end->reply->map.layout;
	struct visit *visit = context;

	if (!layout || !end->has_waiter)
		return 0;
	if (!layout->extent_count || layout->extents->offset != end->request->map.from ||
	    layout->extents->preallocated)
		result->status = -ESTALE;
	return handle_accept_layout(visit->handle, end, layout);
}

int visits_reach(struct visits *visits, struct stripe stripe, bool write)
{
	struct visit *visit = find(visits, stripe.member) ?: start(visits, stripe.member);
	uint64_t end = stripe.offset + stripe.size, gap = stripe.offset;
	const struct layout *layout;

	if (!visit)
		return -ENOMEM;
	if (has_given_up(visit))
		return -EIO;
	if (!is_up(visit))
		return -EAGAIN;
	if (write && visit->read_only)
		return -EACCES;
	layout = handle_layout(visit->handle);
	if (layout_state(layout)->grant)
		gap = layout_first_gap(layout, gap, end, false);
	if (gap < end && !visit->waiter.done && !visit->status)
		handle_call(visit->handle,
		            &(struct request){ OP_MAP, .map = { visit->slab, gap, .to = end } },
		            (struct call_options){ .waiter = expect(visit),
		                                   .finish = finish_mapping,
		                                   .context = visit });
	if (gap < end)
		return -EAGAIN;
	visit->failures = 0;
	return 0;
}

uint64_t visits_find(struct visits *visits, struct stripe stripe, struct remote *remote,
                     struct link **link)
{
	const struct visit *visit = find(visits, stripe.member);
	uint64_t size;

	if (!visit || !is_up(visit))
		return 0;
	*link = visit->peer->link;
	size = layout_find(handle_layout(visit->handle), stripe.offset, false, remote);
	return MIN(size, stripe.size);
}

static void tidy(void *context)
{
	struct visits *visits = context;
	uint64_t now = clock_now();
	struct visit *visit, *next;

	HASH_ITER(hh, visits->by_number, visit, next)
		if (now > visit->wanted_at + IDLE_TIME &&
		    !(visit->peer && link_is_transferring(visit->peer->link)))
			visit_free(visit);
	if (visits->by_number)
		timer_start(&visits->tidy, IDLE_TIME / 4);
	visits->changed(visits);
}

static void reap(void *context)
{
	struct visits *visits = context;

	while (visits->left) {
		struct peer *peer = visits->left;

		visits->left = peer->next;
		peer_free(peer);
	}
}

/* Only the slab is opened, and nothing of it is cached. */
static bool defers_nothing(struct peer_owner *owner UNUSED, const struct peer *peer UNUSED,
                           uint64_t node UNUSED)
{
	return false;
}

static void catch_up(struct peer_owner *owner UNUSED)
{
}

/* A member has half the time, so that its failure is known before the head is given up on. */
void visits_init(struct visits *visits)
{
	const struct peer_context *lent = visits->lent;

	visits->context = (struct peer_context){ .owner = { .state_changed = on_state_changed,
		                                            .defers_release = defers_nothing,
		                                            .catch_up = catch_up },
		                                 .loop = lent->loop,
		                                 .timeout = MAX(lent->timeout / 2, TIMEOUT_MIN),
		                                 .tls = lent->tls,
		                                 .shares = lent->shares };
	timer_init(&visits->context.owner.reap, lent->loop, reap, visits);
	timer_init(&visits->tidy, lent->loop, tidy, visits);
}

void visits_reset(struct visits *visits)
{
	struct visit *visit, *next;

	HASH_ITER(hh, visits->by_number, visit, next) {
		if (visit->silent && !visits->head->status.dropped) {
			hang_up(visit);
			timer_start(&visit->step, has_given_up(visit) ? RETRY_LATE : 0);
		} else {
			visit_free(visit);
		}
	}
}

void visits_destroy(struct visits *visits)
{
	while (visits->by_number)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		visit_free(visits->by_number);
	reap(visits);
	timer_stop(&visits->context.owner.reap);
	timer_stop(&visits->tidy);
}
