#include "fabric/client/lock_owners.h"

#include "fabric/base/hash.h"

#include <errno.h>

struct lock_owner {
	struct lock_owners *all;
	uint64_t id;
	bool flock;
	bool held, lost;
	bool leaving; /* its last call unlocks all, so it has nothing to lose */
	unsigned calls;
	const void *handle; /* that it last locked through, or NULL */
	struct lock_owner *prev, *next;
};

struct lock_owner *lock_owners_find(const struct lock_owners *owners,
                                    const struct lock_range *range)
{
	struct lock_owner *owner;

	DL_FOREACH(owners->first, owner)
		if (owner->id == range->owner && owner->flock == range->flock)
			break;
	return owner;
}

static void free_if_unused(struct lock_owner *owner)
{
	if (owner->calls || owner->held || owner->lost)
		return;
	DL_DELETE(owner->all->first, owner);
	free(owner);
}

int lock_owners_begin_lock(struct lock_owners *owners, const struct lock_range *range,
                           const void *handle, struct lock_owner **owner)
{
	struct lock_owner *found = lock_owners_find(owners, range);

	if (found && found->lost)
		return -EIO;
	if (!found) {
		found = malloc(sizeof(*found));
		if (!found)
			return -ENOLCK;
		*found = (struct lock_owner){ .all = owners,
			                      .id = range->owner,
			                      .flock = range->flock };
		DL_APPEND(owners->first, found);
	}
	found->handle = handle;
	found->leaving = false;
	found->calls++;
	*owner = found;
	return 0;
}

struct lock_owner *lock_owners_begin_unlock(struct lock_owners *owners,
                                            const struct lock_range *range)
{
	struct lock_owner *owner = lock_owners_find(owners, range);

	if (owner && owner->lost) {
		owner->lost = false;
		owners->lost--;
		free_if_unused(owner);
		return NULL;
	}
	if (owner) {
		owner->leaving = !range->first && range->last == OFFSET_MAX;
		owner->calls++;
	}
	return owner;
}

void lock_owner_end_call(struct lock_owner *owner, struct optional_flag held)
{
	if (held.set)
		owner->held = held.value;
	owner->calls--;
	free_if_unused(owner);
}

bool lock_owners_take_closed(struct lock_owners *owners, const void *handle, struct lock_range *all)
{
	struct lock_owner *owner;

	LL_SEARCH_SCALAR(owners->first, owner, handle, handle);
	if (owner) {
		owner->handle = NULL;
		*all = (struct lock_range){ .flock = owner->flock,
			                    .last = OFFSET_MAX,
			                    .owner = owner->id };
	}
	return owner;
}

bool lock_owners_lose(struct lock_owners *owners)
{
	unsigned before = owners->lost;
	struct lock_owner *owner;

	DL_FOREACH(owners->first, owner) {
		if (owner->held && !(owner->leaving && owner->calls)) {
			owner->lost = true;
			owners->lost++;
		}
		owner->held = false;
	}
	return owners->lost > before;
}

void lock_owners_free(struct lock_owners *owners)
{
	struct lock_owner *owner, *next;

	DL_FOREACH_SAFE(owners->first, owner, next)
		free(owner);
}
