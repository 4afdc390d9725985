#include "fabric/client/staging.h"

#include "fabric/base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

/* One to take requests in, one for a healthy peer, and one that a sick peer may sit on. */
#define SLOTS_MIN 3

static size_t slot_size(void)
{
	return page_size() + SLOT_PAYLOAD;
}

uint64_t staging_size(uint64_t asked, uint64_t room)
{
	if (asked)
		return roundup(asked, page_size());
	if (room >= STAGING_DEFAULT)
		return STAGING_DEFAULT;
	return MAX(room / slot_size(), SLOTS_MIN) * slot_size();
}

/* Only a size that the user asked for has to be locked. */
static int lock(struct staging *staging, bool asked, const struct log *log, struct error *error)
{
	uint64_t size = staging->area.size, limit = memory_lock_limit();

	staging->pinned = !mlock(staging->area.memory, size);
	if (staging->pinned)
		return 0;
	if (size > limit)
		error_format(error,
		             "it needs a memlock limit (ulimit -l) of %" PRIu64
		             " KiB, and has %" PRIu64 " KiB",
		             size / KIB, limit / KIB);
	else
		error_format(error, "%m");
	if (asked)
		return fail(error, -EPERM, "cannot pin the staging area: %s", error->text);
	log_print(log, LOG_WARNING, "the staging area is not pinned: %s", error->text);
	return 0;
}

int staging_init(struct staging *staging, uint64_t asked, uint64_t room, const struct log *log,
                 struct error *error)
{
	uint64_t size = staging_size(asked, room);
	int status;

	if (asked > memory_available())
		return fail(error, -ENOMEM, "staging is more than the memory that is available");
	staging->area = (struct area){ .memory = memory_map(size, 0), .size = size };
	if (!staging->area.memory)
		return fail(error, -ENOMEM, "cannot get memory for the staging area: %m");
	status = lock(staging, asked, log, error);
	if (status)
		return status;
	staging->count = staging->area.size / slot_size();
	staging->slots = calloc(staging->count, sizeof(*staging->slots));
	if (!staging->slots)
		return fail(error, -ENOMEM, "out of memory");
	for (size_t i = staging->count; i--;) {
		staging->slots[i].payload = staging->area.memory + i * slot_size() + page_size();
		staging_release(staging, &staging->slots[i]);
	}
	return 0;
}

void staging_destroy(struct staging *staging)
{
	area_revoke(&staging->area);
	memory_unmap(staging->area.memory, staging->area.size);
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

struct slot *staging_hold(struct staging *staging, const void *data)
{
	struct slot *slot =
		&staging->slots[(size_t)((const char *)data - staging->area.memory) / slot_size()];

	slot->holds++;
	return slot;
}

void staging_release(struct staging *staging, struct slot *slot)
{
	if (slot->holds) {
		slot->holds--;
		return;
	}
	slot->next_free = staging->free;
	staging->free = slot;
	staging->free_count++;
}
