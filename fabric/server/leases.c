#include "fabric/server/leases.h"

/* From this many on, a holder's oldest leases are recalled to make room for new ones. */
#define EVICT_FROM (LEASES_MAX - LEASES_MAX / 16)
#define EVICT_ALL_FROM (LEASES_OF_PEER_MAX - LEASES_OF_PEER_MAX / 16)

struct leases {
	struct loop *loop;
	struct scheduler *scheduler;
	bool root;
	size_t count;
	uint64_t last_number;
	struct holder *holders;
};

struct holder {
	struct leases *all;
	void (*recall)(void *context, uint64_t node); /* NULL once it has left */
	void *context;
	uint64_t number;
	uint64_t until; /* it may be using its leases before this time */
	size_t count;
	struct lease_record *granted, *recalled; /* oldest first */
	struct wait_queue waiters;
	struct timer timer;
	uint64_t wake_at; /* for the waiters, or 0 */
	struct holder *prev, *next;
};

struct lease_record {
	struct holder *holder;
	struct node *node;
	uint64_t until; /* the holder's, when it was recalled; or 0 */
	uint64_t recalled_at;
	bool may_open;                    /* the holder may have opened the file by itself */
	struct lease_record *prev, *next; /* of the holder */
	struct lease_record *node_prev, *node_next; /* of the node */
};

static struct lease_record *find(const struct holder *holder, const struct node *node)
{
	struct lease_record *lease;

	LL_SEARCH_SCALAR2(node_leases(node)->first, lease, holder, holder, node_next);
	return lease;
}

static void wake(struct holder *holder)
{
	scheduler_wake_all(holder->all->scheduler, &holder->waiters);
}

static void lease_free(struct lease_record *lease)
{
	struct holder *holder = lease->holder;
	struct lease_record **list = lease->until ? &holder->recalled : &holder->granted;

	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
	DL_DELETE(*list, lease);
	DL_DELETE2(node_leases(lease->node)->first, lease, node_prev, node_next);
	holder->count--;
	holder->all->count--;
	wake(holder);
	node_put(lease->node);
	free(lease);
}

static void recall(struct lease_record *lease)
{
	struct holder *holder = lease->holder;

	if (lease->until)
		return;
	lease->until = MAX(holder->until, 1);
	lease->recalled_at = clock_now();
	DL_DELETE(holder->granted, lease);
	DL_APPEND(holder->recalled, lease);
	if (holder->recall)
		holder->recall(holder->context, node_id(lease->node));
}

static bool may_grant(const struct holder *holder, const struct node *node)
{
	const struct node_leases *state = node_leases(node);

	if (holder->count >= LEASES_MAX || holder->all->count >= LEASES_OF_PEER_MAX ||
	    (node_id(node) == ROOT_NODE && !holder->all->root) || node_names(node)->declared)
		return false;
	return state->changer == holder->number || clock_now() >= state->quiet_until;
}

void holder_make_room(struct holder *holder, size_t count)
{
	if (holder->count >= EVICT_FROM || holder->all->count >= EVICT_ALL_FROM)
		while (count-- && holder->granted)
			recall(holder->granted);
}

bool lease_grant(struct holder *holder, struct node *node)
{
	struct lease_record *lease = find(holder, node);

	if (lease && lease->until)
		return false;
	if (lease) {
		DL_DELETE(holder->granted, lease);
		DL_APPEND(holder->granted, lease);
		return true;
	}
	lease = may_grant(holder, node) ? malloc(sizeof(*lease)) : NULL;
	if (!lease)
		return false;
	*lease = (struct lease_record){ holder, node, .until = 0 };
	DL_APPEND(holder->granted, lease);
	DL_APPEND2(node_leases(node)->first, lease, node_prev, node_next);
	holder->count++;
	holder->all->count++;
	node_get(node);
	return true;
}

void lease_allow_opening(struct holder *holder, struct node *node)
{
	find(holder, node)->may_open = true;
}

void lease_recall(struct holder *holder, struct node *node)
{
	struct lease_record *lease = find(holder, node);

	if (lease)
		recall(lease);
}

void lease_release(struct holder *holder, struct node *node)
{
	struct lease_record *lease = find(holder, node);

	if (lease && lease->until)
		lease_free(lease);
}

bool lease_end(struct holder *holder, struct node *node)
{
	struct lease_record *lease = find(holder, node);

	if (!lease)
		return false;
	lease_free(lease);
	return true;
}

/* Two sessions that both change a node would only recall each other's leases. */
static void keep_quiet(struct node_leases *state, const struct holder *changer, uint64_t now)
{
	uint64_t number = changer ? changer->number : 0;

	state->changer = now >= state->quiet_until || state->changer == number ? number : 0;
	state->quiet_until = now + LEASE_QUIET_TIME;
}

static struct wait_queue *wait_for(struct holder *holder, uint64_t until, uint64_t now)
{
	if (!holder->wake_at || until < holder->wake_at) {
		holder->wake_at = until;
		timer_start(&holder->timer, until - now);
	}
	return &holder->waiters;
}

struct wait_queue *leases_recall(struct node *node, const struct holder *changer)
{
	struct node_leases *state = node_leases(node);
	uint64_t now = state->first ? clock_now() : 0;
	struct lease_record *lease, *awaited = NULL;

	DL_FOREACH2(state->first, lease, node_next) {
		if (lease->holder == changer)
			continue;
		/* A holder that has been idle is not competing for the node. */
		if (!lease->until && lease->holder->until > now)
			keep_quiet(state, changer, now);
		recall(lease);
		if (lease->until > now)
			awaited = lease;
	}
	return awaited ? wait_for(awaited->holder, awaited->until, now) : NULL;
}

/* A removed file is never leased again, so no later recall can take a late answer for its own. */
bool leases_free_removed(struct leases *leases)
{
	struct lease_record *lease, *next;
	uint64_t now = clock_now();
	size_t before = leases->count;

	for (struct holder *holder = leases->holders; holder; holder = holder->next)
		DL_FOREACH_SAFE(holder->recalled, lease, next)
			if (!lease->may_open && now >= lease->until && node_buffer(lease->node) &&
			    !node_names(lease->node)->count)
				lease_free(lease);
	return leases->count < before;
}

struct wait_queue *leases_await_releases(struct leases *leases, uint64_t recalled_by)
{
	uint64_t now = clock_now();
	struct holder *holder;

	DL_FOREACH(leases->holders, holder) {
		const struct lease_record *oldest = holder->recalled;

		if (oldest && oldest->recalled_at <= recalled_by &&
		    now < oldest->recalled_at + LEASE_TIME)
			return wait_for(holder, oldest->recalled_at + LEASE_TIME, now);
	}
	return NULL;
}

void leases_revoke(struct node *node)
{
	struct lease_record *lease, *next;

	DL_FOREACH_SAFE2(node_leases(node)->first, lease, next, node_next) {
		recall(lease);
		lease_free(lease);
	}
}

static void holder_free(struct holder *holder)
{
	while (holder->granted || holder->recalled)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		lease_free(holder->granted ?: holder->recalled);
	timer_stop(&holder->timer);
	DL_DELETE(holder->all->holders, holder);
	free(holder);
}

static void on_timer(void *context)
{
	struct holder *holder = context;
	uint64_t now = clock_now();

	holder->wake_at = 0;
	wake(holder);
	if (!holder->recall && now >= holder->until)
		holder_free(holder);
	else if (!holder->recall)
		timer_start(&holder->timer, holder->until - now);
}

struct holder *holder_create(struct leases *leases, void (*recall_one)(void *, uint64_t),
                             void *context)
{
	struct holder *holder = malloc(sizeof(*holder));

	if (!holder)
		return NULL;
	*holder = (struct holder){ leases, recall_one, context, .number = ++leases->last_number };
	timer_init(&holder->timer, leases->loop, on_timer, holder);
	DL_APPEND(leases->holders, holder);
	return holder;
}

void holder_leave(struct holder *holder, bool released)
{
	if (!holder)
		return;
	holder->recall = NULL;
	if (released || !holder->count)
		holder->until = 0;
	on_timer(holder);
}

void holder_renew(struct holder *holder)
{
	holder->until = clock_now() + LEASE_TIME;
}

uint64_t leases_end(const struct leases *leases)
{
	uint64_t latest = 0;

	for (const struct holder *holder = leases->holders; holder; holder = holder->next)
		if (holder->count)
			latest = MAX(latest, holder->until);
	return latest;
}

struct leases *leases_create(struct loop *loop, struct scheduler *scheduler, bool root)
{
	struct leases *leases = malloc(sizeof(*leases));

	if (leases)
		*leases = (struct leases){ loop, scheduler, .root = root };
	return leases;
}

void leases_destroy(struct leases *leases)
{
	while (leases && leases->holders)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		holder_free(leases->holders);
	free(leases);
}
