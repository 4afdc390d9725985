#include "fabric/client/routing.h"

#include "fabric/base/hash.h"
#include "fabric/client/io.h"
#include "fabric/client/visit.h"

#include <errno.h>

/* 256 TiB. Past it, a head is making us run out of memory. */
#define CHUNKS_MAX (1U << 24)

struct known_chunk {
	uint64_t number;
	struct placement placement;
	UT_hash_handle hh;
};

struct routing {
	struct router router;
	struct visits visits;
	struct known_chunk *chunks;
};

static struct routing *routing_of(struct router *router)
{
	return CONTAINER_OF(router, struct routing, router);
}

static struct known_chunk *find_chunk(const struct routing *routing, uint64_t address)
{
	uint64_t number = address / CHUNK_SPAN;
	struct known_chunk *chunk;

	HASH_FIND(hh, routing->chunks, &number, sizeof(number), chunk);
	return chunk;
}

static int reach(struct router *router, uint64_t address, uint64_t size, bool write)
{
	struct routing *routing = routing_of(router);
	unsigned copies = write && router->mirrors ? COPIES_MAX : 1;
	int result = 0;

	for (uint64_t part; size; address += part, size -= part) {
		const struct known_chunk *chunk = find_chunk(routing, address);
		uint64_t from = address % CHUNK_SPAN;

		if (!chunk)
			return -EIO;
		part = MIN(size, CHUNK_SPAN - from);
		for (unsigned i = 0; i < chunk->placement.count * copies; i++) {
			struct stripe stripe =
				placement_cut(&chunk->placement, i / copies,
			                      write ? i % copies : COPY_TO_READ, from, from + part);

			if (stripe.size)
				result = visits_reach(&routing->visits, stripe, write) ?: result;
			if (result && result != -EAGAIN)
				return result;
		}
	}
	return result;
}

static uint64_t find(struct router *router, unsigned copy, struct remote *remote,
                     struct link **link)
{
	struct routing *routing = routing_of(router);
	const struct known_chunk *chunk = find_chunk(routing, remote->address);
	struct stripe stripe;

	if (!chunk)
		return 0;
	stripe = placement_find(&chunk->placement, copy, remote->address % CHUNK_SPAN);
	if (stripe.member)
		return visits_find(&routing->visits, stripe, remote, link);
	*link = NULL;
	return stripe.size;
}

static struct known_chunk *add_chunk(struct routing *routing, uint64_t address)
{
	struct known_chunk *chunk =
		HASH_COUNT(routing->chunks) < CHUNKS_MAX ? malloc(sizeof(*chunk)) : NULL;

	if (!chunk)
		return NULL;
	chunk->number = address / CHUNK_SPAN;
	if (hash_add(hh, routing->chunks, &chunk->number, sizeof(uint64_t), chunk))
		return chunk;
	free(chunk);
	return NULL;
}

/* A chunk gets a new home only when nobody may write to it, so the newest placement is right. */
static int take_extents(struct routing *routing, const struct wire_extent *extents, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct known_chunk *chunk;

		if (!extents[i].placement.count)
			continue;
		chunk = find_chunk(routing, extents[i].address)
		                ?: add_chunk(routing, extents[i].address);
		if (!chunk)
			return -ENOMEM;
		chunk->placement = extents[i].placement;
		for (unsigned column = 0; column < chunk->placement.count; column++)
			routing->router.mirrors |=
				chunk->placement.columns[column].homes[1].member != 0;
	}
	return 0;
}

static int take(struct router *router, const struct reply *reply)
{
	const struct wire_layout *layout = reply->operation == OP_MAP    ? &reply->map.layout
	                                   : reply->operation == OP_OPEN ? &reply->open.layout
	                                   : reply->operation == OP_MAKE ? &reply->make.layout
	                                                                 : NULL;
	int status =
		layout ? take_extents(routing_of(router), layout->extents, layout->extent_count)
		       : 0;

	for (size_t i = 0; i < reply->leases.count && !status; i++)
		status = take_extents(routing_of(router), reply->leases.items[i].extents,
		                      reply->leases.items[i].extent_count);
	return status;
}

static void reset(struct router *router)
{
	router->stamp++;
	hash_free_all(routing_of(router)->chunks);
	visits_reset(&routing_of(router)->visits);
}

static void destroy(struct router *router)
{
	hash_free_all(routing_of(router)->chunks);
	visits_destroy(&routing_of(router)->visits);
	free(routing_of(router));
}

static void on_changed(struct visits *visits)
{
	CONTAINER_OF(visits, struct routing, visits)->router.stamp++;
	ios_wake_reaching(visits->head->ios);
}

static void on_broken(struct visits *visits, const char *why)
{
	link_fail(visits->head->link, -EIO, why);
}

struct router *routing_create(struct peer *head, const struct peer_context *context)
{
	struct routing *routing = malloc(sizeof(*routing));

	if (!routing)
		return NULL;
	*routing = (struct routing){ { 0, false, reach, find, take, reset, destroy },
		                     .visits = { head, context, on_changed, .broken = on_broken } };
	visits_init(&routing->visits);
	return &routing->router;
}
