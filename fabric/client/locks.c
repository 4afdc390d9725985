#include "fabric/client/locks.h"

#include "fabric/client/lock_owners.h"
#include "fabric/client/names.h"

#include <errno.h>

static int finish_lock(void *owner, const struct call_end *end, struct result *result UNUSED)
{
	lock_owner_end_call(owner,
	                    end->reply ? end->reply->lock.held : (struct optional_flag){ 0 });
	return 0;
}

void handle_lock(struct handle *handle, const struct lock_range *lock, bool wait,
                 struct waiter *waiter)
{
	struct lock_owners *owners = handle_lock_owners(handle);
	bool unlocks = lock->type == LOCK_TYPE_NONE;
	struct lock_owner *owner = NULL;
	int status = 0;

	if (unlocks)
		owner = lock_owners_begin_unlock(owners, lock);
	else
		status = handle_check(handle)
		                 ?: lock_owners_begin_lock(owners, lock, handle, &owner);
	if (!owner) {
		waiter_finish(waiter, &(struct result){ .status = status });
		return;
	}
	wait = wait && !unlocks;
	handle_call(handle,
	            &(struct request){ OP_LOCK, .lock = { handle_node(handle),
	                                                  { true, *lock },
	                                                  .wait = wait,
	                                                  .ofd = lock->ofd } },
	            (struct call_options){ .flags = CALL_LOCKS | (wait ? CALL_NO_DEADLINE : 0) |
	                                            (unlocks ? CALL_UNLOCKS : 0),
	                                   .waiter = waiter,
	                                   .finish = finish_lock,
	                                   .context = owner });
}

static int finish_test(void *context UNUSED, const struct call_end *end, struct result *result)
{
	if (result->status)
		return 0;
	result->lock = end->reply->lock.lock.value;
	return end->reply->lock.lock.set ? 0 : -EPROTO;
}

void handle_test_lock(struct handle *handle, const struct lock_range *lock, struct waiter *waiter)
{
	handle_call(
		handle,
		&(struct request){ OP_LOCK,
	                           .lock = { handle_node(handle), { true, *lock }, .test = true } },
		(struct call_options){ .waiter = waiter, .finish = finish_test });
}

void handle_flush(struct handle *handle, uint64_t owner, struct waiter *waiter)
{
	struct lock_range all = { .last = OFFSET_MAX, .owner = owner };

	/* Any call reports what was modified, and its reply shows that the peer knows. */
	if (lock_owners_find(handle_lock_owners(handle), &all))
		handle_lock(handle, &all, false, waiter);
	else if (handle_has_pending_mtime(handle))
		peer_stat(handle_peer(handle), handle_node(handle), waiter);
	else
		waiter_finish(waiter, &(struct result){ 0 });
}

/* The kernel tells us nothing when an open file description's own fcntl locks end. */
void handle_close(struct handle *handle)
{
	struct lock_range all;

	while (lock_owners_take_closed(handle_lock_owners(handle), handle, &all))
		handle_lock(handle, &all, false, NULL);
	handle_put(handle);
}

void peer_report_caught_up(struct peer *peer)
{
	struct request request = { OP_CAUGHT_UP, .caught_up = { peer->catch_up_mark } };

	peer->catch_up_mark = 0;
	if (request.caught_up.mark)
		call_start(peer, &request, &(struct call_options){ .flags = CALL_LOCKS });
}
