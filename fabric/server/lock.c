/* flock and fcntl locks, for all mounts. */
#include "fabric/server/internal.h"

#define DEADLOCK_STEPS_MAX 16

/* An owner's locks of one kind never overlap, and those of one type never touch. */
struct lock {
	struct hold *hold;
	struct lock_range range;
	struct lock *prev, *next;
};

static bool owned_by(const struct lock *lock, const struct session *session,
                     const struct lock_range *range)
{
	return lock->hold->session == session && lock->range.owner == range->owner &&
	       lock->range.flock == range->flock;
}

static bool overlap(const struct lock_range *one, const struct lock_range *other, uint64_t gap)
{
	return one->first <= other->last + gap && other->first <= one->last + gap;
}

static const struct lock *find_conflict(const struct buffer *buffer, const struct session *session,
                                        const struct lock_range *wanted)
{
	const struct lock *lock;

	if (wanted->type == LOCK_TYPE_NONE)
		return NULL;
	DL_FOREACH(buffer->locks, lock)
		if (lock->range.flock == wanted->flock && !owned_by(lock, session, wanted) &&
		    overlap(&lock->range, wanted, 0) &&
		    (wanted->type == LOCK_TYPE_EXCLUSIVE ||
		     lock->range.type == LOCK_TYPE_EXCLUSIVE))
			return lock;
	return NULL;
}

/* The lock that the owner of `held` is itself waiting for, if any. */
static const struct lock *find_blocker(const struct lock *held)
{
	const struct session *session = held->hold->session;
	const struct request *request;

	DL_FOREACH2(session->requests, request, session_next)
		if (request->lock_buffer && request->queue != &session->server->ready &&
		    owned_by(held, session, &request->lock))
			return find_conflict(request->lock_buffer, session, &request->lock);
	return NULL;
}

static bool would_deadlock(const struct request *request, const struct lock *blocker)
{
	for (unsigned i = 0; !request->lock.flock && blocker && i < DEADLOCK_STEPS_MAX; i++) {
		blocker = find_blocker(blocker);
		if (blocker && owned_by(blocker, request->session, &request->lock))
			return true;
	}
	return false;
}

static int add_lock(struct hold *hold, struct lock_range range)
{
	struct lock *lock = malloc(sizeof(*lock));

	if (!lock)
		return -ENOLCK;
	*lock = (struct lock){ .hold = hold, .range = range };
	DL_APPEND(hold->buffer->locks, lock);
	hold->buffer->lock_count++;
	hold->session->lock_count++;
	return 0;
}

static void remove_lock(struct lock *lock)
{
	struct hold *hold = lock->hold;

	DL_DELETE(hold->buffer->locks, lock);
	hold->buffer->lock_count--;
	hold->session->lock_count--;
	free(lock);
}

static bool splits(const struct lock *lock, const struct lock_range *range)
{
	return lock->range.type != range->type && lock->range.first < range->first &&
	       lock->range.last > range->last;
}

/* By how many the owner's locks would grow. */
static int growth(const struct hold *hold, const struct lock_range *range)
{
	int count = range->type != LOCK_TYPE_NONE;
	const struct lock *lock;

	DL_FOREACH(hold->buffer->locks, lock) {
		if (!owned_by(lock, hold->session, range) || !overlap(&lock->range, range, 1))
			continue;
		if (lock->range.type == range->type ||
		    (lock->range.first >= range->first && lock->range.last <= range->last))
			count--;
		count += splits(lock, range);
	}
	return count;
}

/* Makes `range` the owner's lock on those bytes, cutting and joining what it had. */
static int set_lock(struct hold *hold, struct lock_range range)
{
	const struct lock_range asked = range;
	struct lock *lock, *next;

	DL_FOREACH_SAFE(hold->buffer->locks, lock, next) {
		struct lock_range *old = &lock->range, above = *old;

		if (!owned_by(lock, hold->session, &asked) ||
		    !overlap(old, &asked, old->type == asked.type))
			continue;
		if (old->type == asked.type) {
			range.first = MIN(range.first, old->first);
			range.last = MAX(range.last, old->last);
			remove_lock(lock);
		} else if (old->first < asked.first) {
			above.first = asked.last + 1;
			if (splits(lock, &asked) && add_lock(hold, above))
				return -ENOLCK;
			old->last = asked.first - 1;
		} else if (old->last > asked.last) {
			old->first = asked.last + 1;
		} else {
			remove_lock(lock);
		}
	}
	requests_wake(hold->buffer->server, &hold->buffer->lock_waiters);
	return range.type == LOCK_TYPE_NONE ? 0 : add_lock(hold, range);
}

static bool holds_any(const struct hold *hold, const struct lock_range *range)
{
	const struct lock *lock;

	DL_FOREACH(hold->buffer->locks, lock)
		if (owned_by(lock, hold->session, range))
			return true;
	return false;
}

static int report_conflict(struct request *request, const struct lock *conflict)
{
	struct lock_range range = { .type = LOCK_TYPE_NONE };

	if (conflict) {
		range = conflict->range;
		range.owner = 0;
		/* A process id means nothing on another host. */
		range.pid = conflict->hold->session == request->session ? range.pid : 0;
	}
	return request_put(request, "lock", wire_lock_encode(&range));
}

static int try_lock(struct request *request, struct hold *hold, const struct lock *conflict)
{
	struct lock_range *wanted = &request->lock, none = *wanted;
	size_t count = MAX(hold->buffer->lock_count, hold->session->lock_count);

	if (!conflict) {
		if ((int)count + growth(hold, wanted) > LOCKS_MAX)
			return request_refuse(request, -ENOLCK,
			                      "a file, and a mount on one peer, may have %d locks",
			                      LOCKS_MAX);
		return set_lock(hold, *wanted);
	}
	/* As on a local file, converting a flock gives the old one up first. */
	none.type = LOCK_TYPE_NONE;
	if (wanted->flock && holds_any(hold, wanted))
		set_lock(hold, none);
	if (!request_flag(request, "wait"))
		return -EAGAIN;
	if (would_deadlock(request, conflict))
		return -EDEADLK;
	if (request->session->request_count > PATIENT_MAX)
		return -ENOLCK;
	request->lock_buffer = hold->buffer;
	return request_park(request, &hold->buffer->lock_waiters);
}

int serve_lock(struct request *request)
{
	const struct lock *conflict;
	struct hold *hold;
	int status = request_hold(request, &hold);

	request->lock_buffer = NULL;
	if (status)
		return status;
	if (wire_lock_decode(json_object_get(request->message, "lock"), &request->lock))
		return -EPROTO;
	conflict = find_conflict(hold->buffer, request->session, &request->lock);
	if (request_flag(request, "test"))
		return report_conflict(request, conflict);
	if (request->lock.type == LOCK_TYPE_EXCLUSIVE && !request->lock.flock && !hold->writers)
		return -EBADF;
	status = try_lock(request, hold, conflict);
	if (status != PARKED &&
	    request_put(request, "held", json_boolean(holds_any(hold, &request->lock))))
		request->session->channel.broken = true;
	return status;
}

void locks_drop(struct hold *hold)
{
	struct lock *lock, *next;

	DL_FOREACH_SAFE(hold->buffer->locks, lock, next)
		if (lock->hold == hold)
			remove_lock(lock);
	requests_wake(hold->buffer->server, &hold->buffer->lock_waiters);
}
