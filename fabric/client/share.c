#include "fabric/client/share.h"

#include "fabric/base/hash.h"

struct shares {
	struct staging *staging;
	struct share *all;
	struct share *wanting; /* those with tickets queued, in the order to serve them */
	size_t used;           /* by all */
	bool admitting;
	bool slot_wanted; /* by shares_take_slot() */
	void (*slot_free)(void *context);
	void *context;
	struct timer shortage;
};

struct share {
	struct shares *shares;
	const struct share_events *events;
	void *peer;
	size_t *used;
	bool favours;                                /* the next to be admitted may pass others */
	struct ticket *tickets[TICKET_ADMITTED + 1]; /* by state */
	struct share *prev, *next;                   /* in shares->wanting */
	struct share *all_prev, *all_next;
};

static size_t weight_of(const struct ticket *ticket)
{
	return MAX(howmany(ticket->size, SLOT_PAYLOAD), 1);
}

static void leave_list(struct ticket *ticket)
{
	struct share *share = ticket->share;

	DL_DELETE(share->tickets[ticket->state], ticket);
	if (ticket->state == TICKET_ADMITTED) {
		*share->used -= weight_of(ticket);
		share->shares->used -= weight_of(ticket);
	} else if (ticket->state == TICKET_QUEUED && !share->tickets[TICKET_QUEUED]) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
		DL_DELETE(share->shares->wanting, share);
	}
}

static void move(struct ticket *ticket, enum ticket_state state, bool first)
{
	struct share *share = ticket->share;

	leave_list(ticket);
	ticket->state = state;
	if (state == TICKET_ADMITTED) {
		*share->used += weight_of(ticket);
		share->shares->used += weight_of(ticket);
	} else if (state == TICKET_QUEUED && !share->tickets[TICKET_QUEUED]) {
		DL_APPEND(share->shares->wanting, share);
	}
	if (first)
		DL_PREPEND(share->tickets[state], ticket);
	else
		DL_APPEND(share->tickets[state], ticket);
}

static void drop_slot(struct ticket *ticket)
{
	if (ticket->slot)
		staging_release(ticket->share->shares->staging, ticket->slot);
	ticket->slot = NULL;
	ticket->data = NULL;
}

void ticket_init(struct ticket *ticket, struct share *share)
{
	ticket->share = share;
	ticket->state = TICKET_SUSPENDED;
	ticket->data = ticket->slot ? ticket->slot->payload : NULL;
	DL_APPEND(share->tickets[TICKET_SUSPENDED], ticket);
}

void ticket_suspend(struct ticket *ticket)
{
	move(ticket, TICKET_SUSPENDED, false);
}

void ticket_enqueue(struct ticket *ticket)
{
	move(ticket, TICKET_QUEUED, false);
}

void ticket_end(struct ticket *ticket)
{
	leave_list(ticket);
	drop_slot(ticket);
	free(ticket->spilled);
}

struct ticket *share_admitted(const struct share *share)
{
	return share->tickets[TICKET_ADMITTED];
}

void share_withdraw(struct share *share)
{
	while (share->tickets[TICKET_ADMITTED]) {
		struct ticket *newest = share->tickets[TICKET_ADMITTED]->prev;

		move(newest, TICKET_QUEUED, true);
		if (!newest->write)
			drop_slot(newest);
	}
}

/* One slot is always left over, to take requests in. */
static bool within_share(const struct share *share)
{
	const struct shares *shares = share->shares;

	if (!shares->staging->count)
		return *share->used < SHARE_WITHOUT_STAGING;
	return *share->used + shares->used + 1 < shares->staging->count;
}

static bool needs_slot(const struct ticket *ticket)
{
	return ticket->staged && !ticket->slot;
}

/* A small one is soon done, and one that has a slot keeps requests in the kernel while it waits. */
static bool may_pass(const struct ticket *ticket)
{
	return ticket->staged && (ticket->slot || ticket->size <= SHARE_SMALL_MAX);
}

static struct ticket *next_admissible(const struct share *share)
{
	struct ticket *ticket, *oldest = NULL;

	if (!within_share(share) || !share->events->is_up(share->peer))
		return NULL;
	DL_FOREACH(share->tickets[TICKET_QUEUED], ticket) {
		if ((needs_slot(ticket) && !share->shares->staging->free_count) ||
		    !share->events->may_start(ticket))
			continue;
		if (!share->favours || !ticket->staged || may_pass(ticket))
			return ticket;
		oldest = oldest ?: ticket;
	}
	return oldest;
}

static void admit(struct share *share, struct ticket *ticket)
{
	struct shares *shares = share->shares;

	share->favours = ticket == share->tickets[TICKET_QUEUED];
	move(ticket, TICKET_ADMITTED, false);
	/* Peers are served in rotation. */
	if (share->tickets[TICKET_QUEUED]) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
		DL_DELETE(shares->wanting, share);
		DL_APPEND(shares->wanting, share);
	}
	if (needs_slot(ticket)) {
		ticket->slot = staging_acquire(shares->staging);
		ticket->data = ticket->slot->payload - (ticket->write ? 0 : READ_SHIFT);
	}
	if (ticket->spilled) {
		memcpy(ticket->data, ticket->spilled, ticket->size);
		free(ticket->spilled);
		ticket->spilled = NULL;
	}
	share->events->admitted(ticket);
}

static bool admit_one(struct shares *shares)
{
	struct share *share;

	DL_FOREACH(shares->wanting, share) {
		struct ticket *ticket = next_admissible(share);

		if (ticket) {
			admit(share, ticket);
			return true;
		}
	}
	return false;
}

bool shares_are_wanted(const struct shares *shares)
{
	return shares->wanting || shares->slot_wanted;
}

void shares_admit(struct shares *shares)
{
	if (shares->admitting)
		return;
	shares->admitting = true;
	while (admit_one(shares))
		;
	shares->admitting = false;

	if (shares_are_wanted(shares) && shares->staging->count)
		timer_ensure(&shares->shortage, SHARE_STALL_TIME);
	if (shares->slot_wanted && shares->staging->free_count) {
		shares->slot_wanted = false;
		shares->slot_free(shares->context);
	}
}

struct slot *shares_take_slot(struct shares *shares)
{
	struct slot *slot = staging_acquire(shares->staging);

	if (!slot) {
		shares->slot_wanted = true;
		timer_ensure(&shares->shortage, 0);
	}
	return slot;
}

void shares_return_slot(struct shares *shares, struct slot *slot)
{
	staging_release(shares->staging, slot);
	shares_admit(shares);
}

static void spill(struct ticket *tickets)
{
	struct ticket *ticket;

	DL_FOREACH(tickets, ticket) {
		if (!ticket->slot)
			continue;
		ticket->spilled = malloc(ticket->size);
		if (!ticket->spilled)
			return;
		memcpy(ticket->spilled, ticket->data, ticket->size);
		drop_slot(ticket);
	}
}

/* Whether a peer that is well cannot have even one slot. */
static bool someone_starves(const struct shares *shares)
{
	const struct share *share;

	DL_FOREACH(shares->wanting, share)
		if (!*share->used && !within_share(share) && share->events->is_up(share->peer))
			return true;
	return false;
}

static void relieve(void *context)
{
	struct shares *shares = context;
	bool starving = someone_starves(shares);
	uint64_t now = clock_now();
	struct share *share;

	DL_FOREACH2(shares->all, share, all_next) {
		if (now < share->events->last_progress(share->peer) + SHARE_STALL_TIME)
			continue;
		if (!shares->staging->free_count) {
			spill(share->tickets[TICKET_SUSPENDED]);
			spill(share->tickets[TICKET_QUEUED]);
		}
		if (starving && *share->used)
			share->events->evict_if_silent(share->peer);
	}
	shares_admit(shares);
}

struct shares *shares_create(struct loop *loop, struct staging *staging, void (*slot_free)(void *),
                             void *context)
{
	struct shares *shares = malloc(sizeof(*shares));

	if (shares) {
		*shares = (struct shares){ .staging = staging,
			                   .slot_free = slot_free,
			                   .context = context };
		timer_init(&shares->shortage, loop, relieve, shares);
	}
	return shares;
}

void shares_destroy(struct shares *shares)
{
	if (shares)
		timer_stop(&shares->shortage);
	free(shares);
}

struct share *share_create(struct shares *shares, const struct share_events *events, void *peer,
                           size_t *used)
{
	struct share *share = malloc(sizeof(*share));

	if (share) {
		*share = (struct share){ .shares = shares, .events = events, .peer = peer };
		share->used = used;
		DL_APPEND2(shares->all, share, all_prev, all_next);
	}
	return share;
}

void share_destroy(struct share *share)
{
	if (share)
		DL_DELETE2(share->shares->all, share, all_prev, all_next);
	free(share);
}
