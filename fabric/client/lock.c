/*
 * Locks are the peer's. We keep only who holds any, to drop them at close and to know whose
 * were lost with a session.
 */
#include "fabric/client/internal.h"

static struct locker *find_locker(const struct file *file, uint64_t owner, bool flock)
{
	struct locker *locker;

	DL_FOREACH(file->lockers, locker)
		if (locker->owner == owner && locker->flock == flock)
			break;
	return locker;
}

static void release_locker(struct file *file, struct locker *locker)
{
	if (locker->calls || locker->held || locker->lost)
		return;
	DL_DELETE(file->lockers, locker);
	free(locker);
}

static int decode_locked(struct call *call, const json_t *reply, struct result *result UNUSED)
{
	const json_t *held = json_object_get(reply, "held");
	struct locker *locker = call->context;

	if (held)
		locker->held = json_is_true(held);
	locker->calls--;
	release_locker(call->handle->file, locker);
	return 0;
}

static json_t *lock_request(const struct handle *handle, const struct lock_range *lock,
                            const char *flag, bool value)
{
	return json_pack("{sssIsosb}", "op", "lock", NODE(handle->file->node), "lock",
	                 wire_lock_encode(lock), flag, value);
}

static void send_lock(struct handle *handle, struct locker *locker, const struct lock_range *lock,
                      bool wait, struct waiter *waiter)
{
	locker->calls++;
	locker->leaving = lock->type == LOCK_TYPE_NONE && !lock->first && lock->last == OFFSET_MAX;
	call_start((struct call){
		.peer = handle->file->peer,
		.flags = CALL_LOCKS | (wait ? CALL_PATIENT : 0) |
	                 (lock->type == LOCK_TYPE_NONE ? CALL_UNLOCKS : 0),
		.message = lock_request(handle, lock, "wait", wait),
		.handle = handle,
		.decode = decode_locked,
		.context = locker,
		.waiter = waiter,
	});
}

static void unlock(struct handle *handle, const struct lock_range *range, struct waiter *waiter)
{
	struct file *file = handle->file;
	struct locker *locker = find_locker(file, range->owner, range->flock);

	if (locker && !locker->lost) {
		send_lock(handle, locker, range, false, waiter);
		return;
	}
	if (locker) {
		locker->lost = false;
		file->lost_locks--;
		release_locker(file, locker);
	}
	waiter_finish(waiter, &(struct result){ 0 });
}

void handle_lock(struct handle *handle, const struct lock_range *lock, bool wait,
                 struct waiter *waiter)
{
	struct locker *locker = find_locker(handle->file, lock->owner, lock->flock);
	int status;

	if (lock->type == LOCK_TYPE_NONE) {
		unlock(handle, lock, waiter);
		return;
	}
	status = handle_check(handle);
	if (!status && locker && locker->lost)
		status = -EIO;
	if (!status && !locker) {
		locker = calloc(1, sizeof(*locker));
		if (locker)
			DL_APPEND(handle->file->lockers, locker);
		else
			status = -ENOLCK;
	}
	if (status) {
		waiter_fail(waiter, status);
		return;
	}
	locker->owner = lock->owner;
	locker->flock = lock->flock;
	locker->handle = handle;
	send_lock(handle, locker, lock, wait, waiter);
}

static int decode_conflict(struct call *call UNUSED, const json_t *reply, struct result *result)
{
	return result->status ? 0 : wire_lock_decode(json_object_get(reply, "lock"), &result->lock);
}

void handle_test_lock(struct handle *handle, const struct lock_range *lock, struct waiter *waiter)
{
	call_start((struct call){
		.peer = handle->file->peer,
		.flags = CALL_REPEATABLE,
		.message = lock_request(handle, lock, "test", true),
		.handle = handle,
		.decode = decode_conflict,
		.waiter = waiter,
	});
}

static void unlock_all(struct handle *handle, uint64_t owner, bool flock, struct waiter *waiter)
{
	unlock(handle, &(struct lock_range){ .flock = flock, .last = OFFSET_MAX, .owner = owner },
	       waiter);
}

void handle_flush(struct handle *handle, uint64_t owner, struct waiter *waiter)
{
	struct file *file = handle->file;

	/* Any call reports what was modified, and its reply shows that the peer knows. */
	if (find_locker(file, owner, false))
		unlock_all(handle, owner, false, waiter);
	else if (handle->write && file->prev)
		peer_stat(file->peer, file->node, waiter);
	else
		waiter_finish(waiter, &(struct result){ 0 });
}

/* The kernel tells us nothing when an open file description's own fcntl locks end. */
void lockers_close(struct handle *handle)
{
	struct locker *locker, *next;

	DL_FOREACH_SAFE(handle->file->lockers, locker, next) {
		if (locker->handle == handle) {
			locker->handle = NULL;
			unlock_all(handle, locker->owner, locker->flock, NULL);
		}
	}
}

void lockers_lose(struct peer *peer)
{
	for (struct file *file = peer->files; file; file = file->hh.next) {
		struct locker *locker;

		DL_FOREACH(file->lockers, locker) {
			if (!locker->held)
				continue;
			locker->held = false;
			if (locker->leaving && locker->calls)
				continue;
			locker->lost = true;
			file->lost_locks++;
			file->lost_before = peer->next_handle;
		}
	}
}
