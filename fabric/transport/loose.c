/*
 * Transfers of loose memory, which nobody has registered, on a card that needs it to be.
 *
 * A large one has its memory registered for as long as it takes. No registration is kept, since
 * nothing tells us when the program unmaps the memory. A small one, or one whose memory cannot be
 * registered, is copied through a bounce buffer.
 */
#include "fabric/transport/driver.h"

#include "fabric/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Copying this much takes less time than registering it. */
#define BOUNCED_MAX (128 * KIB)
#define TRANSFERS_MAX 8
/* After a registration has failed, the next is tried this many transfers later. */
#define TRANSFERS_PER_RETRY 64

/* Each endpoint has its own, so that a stalled peer keeps no other waiting. */
struct loose {
	struct area bounce;
	unsigned until_retry;
	struct use {
		struct transfer *transfer; /* NULL if it is free */
		struct area own;           /* the transfer's memory */
	} uses[TRANSFERS_MAX];
};

static struct use *find_use(struct loose *loose, const struct transfer *transfer)
{
	for (struct use *use = loose->uses; use < loose->uses + TRANSFERS_MAX; use++)
		if (use->transfer == transfer)
			return use;
	return NULL;
}

static bool register_own(struct endpoint *endpoint, struct use *use, bool write,
                         struct registration **local)
{
	struct loose *loose = endpoint->loose;

	if (use->own.size <= BOUNCED_MAX || (loose->until_retry && --loose->until_retry))
		return false;
	if (!area_register(&use->own, use->own.memory, endpoint->transport, endpoint,
	                   write ? ACCESS_SOURCE : ACCESS_LOCAL, local))
		return true;
	loose->until_retry = TRANSFERS_PER_RETRY;
	return false;
}

static int bounce(struct endpoint *endpoint, const struct use *use, struct transfer *transfer,
                  struct registration **local)
{
	struct area *area = &endpoint->loose->bounce;
	int status;

	area->size = TRANSFERS_MAX * BOUNCED_MAX;
	if (!area->memory && !(area->memory = memory_map(area->size, area->size)))
		return -ENOMEM;
	status = area_register(area, area->memory, endpoint->transport, endpoint, ACCESS_LOCAL,
	                       local);
	if (status)
		return status;
	transfer->memory = area->memory + (use - endpoint->loose->uses) * BOUNCED_MAX;
	transfer->size = MIN(transfer->size, BOUNCED_MAX);
	if (transfer->write)
		memcpy(transfer->memory, use->own.memory, transfer->size);
	return 0;
}

int loose_begin(struct endpoint *endpoint, struct transfer *transfer, struct registration **local)
{
	struct use *use;
	int status;

	if (!endpoint->loose && !(endpoint->loose = calloc(1, sizeof(*endpoint->loose))))
		return -ENOMEM;
	use = find_use(endpoint->loose, NULL);
	if (!use)
		return -EAGAIN;
	use->own = (struct area){ .memory = transfer->memory, .size = transfer->size };
	status = register_own(endpoint, use, transfer->write, local)
	                 ? 0
	                 : bounce(endpoint, use, transfer, local);
	if (!status)
		use->transfer = transfer;
	return status;
}

void loose_end(struct transfer *transfer, bool completed)
{
	struct use *use = find_use(transfer->endpoint->loose, transfer);

	if (completed && !transfer->write && transfer->memory != use->own.memory)
		memcpy(use->own.memory, transfer->memory, transfer->size);
	transfer->memory = use->own.memory;
	area_revoke(&use->own);
	use->transfer = NULL;
}

void loose_free(struct loose *loose)
{
	if (!loose)
		return;
	for (size_t i = 0; i < TRANSFERS_MAX; i++)
		area_revoke(&loose->uses[i].own);
	area_revoke(&loose->bounce);
	memory_unmap(loose->bounce.memory, loose->bounce.size);
	free(loose);
}
