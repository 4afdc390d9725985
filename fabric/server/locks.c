#include "fabric/server/locks.h"

#include "fabric/base/hash.h"

#include <errno.h>

#define DEADLOCK_STEPS_MAX 16

struct locks {
	struct scheduler *scheduler;
	struct locked_file *files; /* by node; only those that have a lock */
};

struct lock_client {
	struct locks *locks;
	void *context;
	size_t count;
	struct lock_waiter *waiters;
};

struct locked_file {
	uint64_t node;
	struct lock *locks;
	size_t count;
	struct wait_queue waiters;
	UT_hash_handle hh;
};

/* An owner's locks of one kind never overlap, and those of one type never touch. */
struct lock {
	struct lock_client *client;
	struct lock_range range;
	struct lock *prev, *next;
};

struct locks *locks_create(struct scheduler *scheduler)
{
	struct locks *locks = calloc(1, sizeof(*locks));

	if (locks)
		locks->scheduler = scheduler;
	return locks;
}

void locks_destroy(struct locks *locks)
{
	free(locks);
}

struct lock_client *lock_client_create(struct locks *locks)
{
	struct lock_client *client = calloc(1, sizeof(*client));

	if (client)
		client->locks = locks;
	return client;
}

void lock_client_destroy(struct lock_client *client)
{
	free(client);
}

void lock_client_set_context(struct lock_client *client, void *context)
{
	client->context = context;
}

size_t lock_client_count(const struct lock_client *client)
{
	return client->count;
}

static struct locked_file *find_file(const struct locks *locks, uint64_t node)
{
	struct locked_file *file;

	HASH_FIND(hh, locks->files, &node, sizeof(node), file);
	return file;
}

static struct locked_file *get_file(struct locks *locks, uint64_t node)
{
	struct locked_file *file = find_file(locks, node);

	if (file || !(file = calloc(1, sizeof(*file))))
		return file;
	file->node = node;
	if (hash_add(hh, locks->files, &file->node, sizeof(node), file))
		return file;
	free(file);
	return NULL;
}

/* Its locks have changed. */
static void put_file(struct locks *locks, struct locked_file *file)
{
	scheduler_wake_all(locks->scheduler, &file->waiters);
	if (file->locks)
		return;
	HASH_DEL(locks->files, file);
	free(file);
}

static const struct lock *first_lock(const struct lock_client *client, uint64_t node)
{
	const struct locked_file *file = find_file(client->locks, node);

	return file ? file->locks : NULL;
}

static bool owned_by(const struct lock *lock, const struct lock_client *client,
                     const struct lock_range *range)
{
	return lock->client == client && lock->range.owner == range->owner &&
	       lock->range.flock == range->flock;
}

static bool overlap(const struct lock_range *one, const struct lock_range *other, uint64_t gap)
{
	return one->first <= other->last + gap && other->first <= one->last + gap;
}

static bool conflicts_with(const struct lock *lock, const struct lock_client *client,
                           const struct lock_range *wanted)
{
	return wanted->type != LOCK_TYPE_NONE && lock->range.flock == wanted->flock &&
	       !owned_by(lock, client, wanted) && overlap(&lock->range, wanted, 0) &&
	       (wanted->type == LOCK_TYPE_EXCLUSIVE || lock->range.type == LOCK_TYPE_EXCLUSIVE);
}

static const struct lock *find_conflict(const struct lock_client *client, uint64_t node,
                                        const struct lock_range *wanted)
{
	const struct lock *lock;

	DL_FOREACH(first_lock(client, node), lock)
		if (conflicts_with(lock, client, wanted))
			break;
	return lock;
}

void lock_visit_conflicts(const struct lock_client *client, uint64_t node,
                          const struct lock_range *wanted,
                          void (*visit)(void *holder, void *context), void *context)
{
	const struct lock *lock;

	DL_FOREACH(first_lock(client, node), lock)
		if (conflicts_with(lock, client, wanted))
			visit(lock->client->context, context);
}

size_t lock_list(const struct lock_client *client, uint64_t node, struct lock_range *ranges,
                 size_t room)
{
	const struct lock *lock;
	size_t count = 0;

	DL_FOREACH(first_lock(client, node), lock) {
		if (lock->client == client && count < room)
			ranges[count] = lock->range;
		count += lock->client == client;
	}
	return count;
}

struct lock_range lock_test(const struct lock_client *client, uint64_t node,
                            const struct lock_range *wanted)
{
	const struct lock *conflict = find_conflict(client, node, wanted);
	struct lock_range range = { .type = LOCK_TYPE_NONE };

	if (conflict) {
		range = conflict->range;
		range.owner = 0;
		/* A process id means nothing on another host. */
		range.pid = conflict->client == client ? range.pid : 0;
	}
	return range;
}

bool lock_is_held(const struct lock_client *client, uint64_t node, const struct lock_range *range)
{
	const struct lock *lock;

	DL_FOREACH(first_lock(client, node), lock)
		if (owned_by(lock, client, range))
			return true;
	return false;
}

static int add_lock(struct locked_file *file, struct lock_client *client, struct lock_range range)
{
	struct lock *lock = malloc(sizeof(*lock));

	if (!lock)
		return -ENOLCK;
	*lock = (struct lock){ .client = client, .range = range };
	DL_APPEND(file->locks, lock);
	file->count++;
	client->count++;
	return 0;
}

static void remove_lock(struct locked_file *file, struct lock *lock)
{
	DL_DELETE(file->locks, lock);
	file->count--;
	lock->client->count--;
	free(lock);
}

static bool splits(const struct lock *lock, const struct lock_range *range)
{
	return lock->range.type != range->type && lock->range.first < range->first &&
	       lock->range.last > range->last;
}

/* By how many the owner's locks would grow. */
static int growth(const struct locked_file *file, const struct lock_client *client,
                  const struct lock_range *range)
{
	int count = range->type != LOCK_TYPE_NONE;
	const struct lock *lock;

	DL_FOREACH(file->locks, lock) {
		if (!owned_by(lock, client, range) || !overlap(&lock->range, range, 1))
			continue;
		if (lock->range.type == range->type ||
		    (lock->range.first >= range->first && lock->range.last <= range->last))
			count--;
		count += splits(lock, range);
	}
	return count;
}

/* Makes `range` the owner's lock on those bytes, cutting and joining what it had. */
static int replace_range(struct locked_file *file, struct lock_client *client,
                         struct lock_range range)
{
	const struct lock_range asked = range;
	struct lock *lock, *next;

	if ((int)MAX(file->count, client->count) + growth(file, client, &asked) > LOCKS_MAX)
		return -ENOLCK;
	DL_FOREACH_SAFE(file->locks, lock, next) {
		struct lock_range *old = &lock->range, above = *old;

		if (!owned_by(lock, client, &asked) ||
		    !overlap(old, &asked, old->type == asked.type))
			continue;
		if (old->type == asked.type) {
			range.first = MIN(range.first, old->first);
			range.last = MAX(range.last, old->last);
			remove_lock(file, lock);
		} else if (old->first < asked.first) {
			above.first = asked.last + 1;
			if (splits(lock, &asked) && add_lock(file, client, above))
				return -ENOLCK;
			old->last = asked.first - 1;
		} else if (old->last > asked.last) {
			old->first = asked.last + 1;
		} else {
			remove_lock(file, lock);
		}
	}
	return range.type == LOCK_TYPE_NONE ? 0 : add_lock(file, client, range);
}

int lock_set(struct lock_client *client, uint64_t node, const struct lock_range *wanted)
{
	bool conflicts = find_conflict(client, node, wanted);
	struct lock_range range = *wanted;
	struct locked_file *file;
	int status;

	if (conflicts && !(wanted->flock && lock_is_held(client, node, wanted)))
		return -EAGAIN;
	/* As on a local file, converting a flock gives the old one up first. */
	if (conflicts)
		range.type = LOCK_TYPE_NONE;
	file = get_file(client->locks, node);
	if (!file)
		return -ENOLCK;
	status = replace_range(file, client, range);
	put_file(client->locks, file);
	return conflicts ? -EAGAIN : status;
}

void lock_release_all(struct lock_client *client, uint64_t node)
{
	struct locked_file *file = find_file(client->locks, node);
	struct lock *lock, *next;

	if (!file)
		return;
	DL_FOREACH_SAFE(file->locks, lock, next)
		if (lock->client == client)
			remove_lock(file, lock);
	put_file(client->locks, file);
}

/* The lock that the owner of `held` is itself waiting for, if any. One that is woken is not. */
static const struct lock *find_blocker(const struct lock *held)
{
	const struct lock_client *client = held->client;
	const struct lock_waiter *waiter;

	DL_FOREACH(client->waiters, waiter) {
		const struct locked_file *file =
			!waiter->range.ofd && owned_by(held, client, &waiter->range)
				? find_file(client->locks, waiter->node)
				: NULL;

		if (file && waiter->entry->queue == &file->waiters)
			return find_conflict(client, waiter->node, &waiter->range);
	}
	return NULL;
}

int lock_wait(struct lock_client *client, uint64_t node, const struct lock_range *wanted,
              struct lock_waiter *waiter, struct wait_entry *entry)
{
	const struct lock *blocker = find_conflict(client, node, wanted);

	for (unsigned i = 0; !wanted->flock && !wanted->ofd && blocker && i < DEADLOCK_STEPS_MAX;
	     i++) {
		blocker = find_blocker(blocker);
		if (blocker && owned_by(blocker, client, wanted))
			return -EDEADLK;
	}
	*waiter = (struct lock_waiter){
		.client = client, .entry = entry, .node = node, .range = *wanted
	};
	DL_APPEND(client->waiters, waiter);
	wait_on(&find_file(client->locks, node)->waiters, entry);
	return 0;
}

void lock_wait_end(struct lock_waiter *waiter)
{
	if (waiter->client)
		DL_DELETE(waiter->client->waiters, waiter);
	waiter->client = NULL;
}
