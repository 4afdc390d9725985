/* The public client's locks. Each open file is an owner. */
#include "fabric/library/client.h"

#include <unistd.h>

_Static_assert(DMAFS_UNLOCK == LOCK_TYPE_NONE && DMAFS_LOCK_SHARED == LOCK_TYPE_SHARED &&
                       DMAFS_LOCK_EXCLUSIVE == LOCK_TYPE_EXCLUSIVE,
               "the types are passed on as they are");

/* Fills in `*lock`, or reports why it is not valid. */
static int describe(const struct dmafs_file *file, unsigned type, uint64_t offset, uint64_t size,
                    struct lock_range *lock)
{
	*lock = (struct lock_range){ .type = type & ~DMAFS_LOCK_FLOCK,
		                     .flock = type & DMAFS_LOCK_FLOCK,
		                     .first = offset,
		                     .last = size ? offset + size - 1 : OFFSET_MAX,
		                     .owner = file->lock_owner,
		                     .pid = (uint32_t)getpid(),
		                     .ofd = true };
	REFUSE_INHERITED(&file->peer->client->shared);
	if ((type & ~DMAFS_LOCK_FLOCK) > DMAFS_LOCK_EXCLUSIVE)
		return report_failure(-EINVAL, "%#x is not a type of lock", type);
	if (lock->flock && (offset || size))
		return report_failure(-EINVAL, "DMAFS_LOCK_FLOCK takes no offset and no size");
	if (offset > OFFSET_MAX || (size && size - 1 > OFFSET_MAX - offset))
		return report_failure(-EINVAL, "a lock must end below 2^63");
	return 0;
}

/* At the limit the peer is told to stop, and says whether it had granted the lock by then. */
static int await_lock(struct dmafs_peer *peer, int timeout_ms, struct answer *answer)
{
	int status = client_wait(peer->client, is_set, &answer->given, timeout_ms ?: -1);

	if (status == -EINTR) {
		answer_give_up(answer);
		return status;
	}
	if (status)
		waiter_interrupt_lock(&answer->waiter);
	status = answer_await(peer, answer);
	return status == -EINTR && answer->given ? -EAGAIN : status;
}

int dmafs_lock(struct dmafs_file *file, unsigned type, uint64_t offset, uint64_t size,
               int timeout_ms)
{
	struct lock_range lock;
	struct answer answer;
	int status = describe(file, type, offset, size, &lock);

	if (status)
		return status;
	if ((type == DMAFS_LOCK_SHARED && !file->readable) ||
	    (type == DMAFS_LOCK_EXCLUSIVE && !file->writable))
		return report_failure(-EBADF, "%s is not open for %s", file->path,
		                      file->readable ? "writing" : "reading");
	if (lock.type == LOCK_TYPE_NONE)
		timeout_ms = 0;
	shared_loop_enter(&file->peer->client->shared);
	handle_lock(file->handle, &lock, timeout_ms != 0, answer_expect(&answer));
	status = await_lock(file->peer, timeout_ms, &answer);
	return leave_with(file->peer, lock.type == LOCK_TYPE_NONE ? "unlock" : "lock", file->path,
	                  status, &answer);
}

int dmafs_test_lock(struct dmafs_file *file, unsigned *type, uint64_t *offset, uint64_t *size)
{
	struct lock_range lock;
	struct answer answer;
	int status = describe(file, *type, *offset, *size, &lock);

	if (status)
		return status;
	if (lock.type == LOCK_TYPE_NONE)
		return report_failure(-EINVAL, "only a shared or an exclusive lock can be tested");
	shared_loop_enter(&file->peer->client->shared);
	handle_test_lock(file->handle, &lock, answer_expect(&answer));
	status = file_conclude(file, "test a lock on", &answer);
	if (status)
		return status;
	lock = answer.result.lock;
	if (lock.type == LOCK_TYPE_NONE) {
		*type = DMAFS_UNLOCK;
	} else {
		*type = lock.type | (lock.flock ? DMAFS_LOCK_FLOCK : 0);
		*offset = lock.first;
		*size = lock.last == OFFSET_MAX ? 0 : lock.last - lock.first + 1;
	}
	return 0;
}
