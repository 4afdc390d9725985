#include "fabric/client/staging.h"

#include "fabric/base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* One to take requests in, one for a healthy peer, and one that a sick peer may sit on. */
#define SLOTS_MIN 3

static size_t slot_size(void)
{
	return page_size() + SLOT_PAYLOAD;
}

/* Returns -EPERM if it has the memory but may not lock it. */
static int map(struct staging *staging, uint64_t size)
{
	memory_unmap(staging->region.memory, staging->region.size);
	staging->region = (struct region){ .memory = memory_map(size, 0), .size = size };
	if (!staging->region.memory)
		return -ENOMEM;
	staging->pinned = !mlock(staging->region.memory, size);
	return staging->pinned ? 0 : -EPERM;
}

static int map_within_limit(struct staging *staging, uint64_t size, uint64_t others,
                            const struct log *log, struct error *error)
{
	uint64_t least = SLOTS_MIN * slot_size(), limit, room;
	struct rlimit memlock = { 0 };
	int status = map(staging, size ? size : STAGING_DEFAULT);

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	limit = memlock.rlim_cur;
	if (status == -EPERM && size)
		return fail(
			error, status,
			"cannot pin the staging region: it needs a memlock limit (ulimit -l) of "
			"%" PRIu64 " KiB, and has %" PRIu64 " KiB",
			(size + others) / KIB, limit / KIB);
	if (status == -EPERM) {
		room = MIN(limit - MIN(limit, others), STAGING_DEFAULT);
		status = map(staging, MAX(room - room % slot_size(), least));
	}
	if (status == -EPERM)
		log_print(
			log, LOG_WARNING,
			"the staging region is not pinned: it needs a memlock limit (ulimit -l) of "
			"%" PRIu64 " KiB, and has %" PRIu64 " KiB",
			(least + others) / KIB, limit / KIB);
	else if (status)
		return fail(error, status, "cannot get memory for the staging region: %m");
	return 0;
}

int staging_init(struct staging *staging, uint64_t size, uint64_t others, const struct log *log,
                 struct error *error)
{
	int status;

	if (size > memory_available())
		return fail(error, -ENOMEM, "staging is more than the memory that is available");
	status = map_within_limit(staging, size, others, log, error);
	if (status)
		return status;
	staging->count = staging->region.size / slot_size();
	staging->slots = calloc(staging->count, sizeof(*staging->slots));
	if (!staging->slots)
		return fail(error, -ENOMEM, "out of memory");
	for (size_t i = staging->count; i--;) {
		staging->slots[i].payload = staging->region.memory + i * slot_size() + page_size();
		staging_release(staging, &staging->slots[i]);
	}
	return 0;
}

void staging_destroy(struct staging *staging)
{
	region_revoke(&staging->region);
	memory_unmap(staging->region.memory, staging->region.size);
	free(staging->slots);
}

struct slot *staging_acquire(struct staging *staging)
{
	struct slot *slot = staging->free;

	if (slot) {
		staging->free = slot->next_free;
		staging->free_count--;
	}
	return slot;
}

void staging_release(struct staging *staging, struct slot *slot)
{
	slot->next_free = staging->free;
	staging->free = slot;
	staging->free_count++;
}
