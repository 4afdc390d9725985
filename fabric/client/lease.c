#include "fabric/client/lease.h"

#include "fabric/base/hash.h"
#include "fabric/client/name_cache.h"
#include "fabric/client/router.h"
#include "fabric/transport/transport.h"

#include <errno.h>

/* Our clock may run a little slower than the peer's. */
#define LEASE_TIME_HERE (LEASE_TIME - LEASE_TIME / 100)
#define RENEW_BEFORE (2 * LEASE_TIME / 3)
/* A directory is listed after one miss for this many of its entries, which cost about as much. */
#define ENTRIES_PER_MISS 5
#define MISSES_MIN 2

struct lease_table {
	lease_ended *ended;
	void *context;
	struct held *by_node;
	uint64_t until, renewing; /* the second is the `until` for which a renewal was wanted */
	uint64_t last_stamp;
	uint64_t written_id; /* see leases_note_write() */
	size_t names;
};

struct held {
	struct lease lease;
	bool outdated; /* by a change of ours whose reply had no attributes */
	void *user;
	/* Of a directory. */
	struct name_cache *names;
	uint32_t entries, misses;
	UT_hash_handle hh;
};

static struct held *find(const struct lease_table *leases, uint64_t node)
{
	struct held *held;

	HASH_FIND(hh, leases->by_node, &node, sizeof(node), held);
	return held;
}

static struct name_cache *names_of(const struct lease_table *leases, uint64_t node)
{
	const struct held *held = find(leases, node);

	return held ? held->names : NULL;
}

static void end_use(const struct lease_table *leases, struct held *held)
{
	void *user = held->user;

	held->user = NULL;
	if (user)
		leases->ended(leases->context, user);
}

static void held_free(struct lease_table *leases, struct held *held)
{
	HASH_DEL(leases->by_node, held);
	name_cache_free(held->names);
	free(held->lease.extents);
	free(held);
}

void leases_drop(struct lease_table *leases, uint64_t node)
{
	struct held *held = find(leases, node);

	if (!held)
		return;
	end_use(leases, held);
	held_free(leases, held);
}

void leases_drop_all(struct lease_table *leases)
{
	while (leases->by_node)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		leases_drop(leases, leases->by_node->lease.attributes.node);
	leases->until = 0;
}

struct lease_table *lease_table_create(lease_ended *ended, void *context)
{
	struct lease_table *leases = malloc(sizeof(*leases));

	if (leases)
		*leases = (struct lease_table){ ended, .context = context };
	return leases;
}

void lease_table_destroy(struct lease_table *leases)
{
	while (leases && leases->by_node)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		held_free(leases, leases->by_node);
	free(leases);
}

/* Taking replies in. Without memory, less is known, which only costs later round trips. */

static void forget_bytes(struct lease *lease)
{
	free(lease->extents);
	*lease = (struct lease){ .attributes = lease->attributes };
}

/* A reply describes each directory that it has changed, but not each file. */
static void outdate(struct held *held)
{
	if (held && S_ISREG(held->lease.attributes.mode)) {
		held->outdated = true;
		forget_bytes(&held->lease);
	}
}

static void take_extents(struct lease *lease, const struct wire_lease *wire,
                         struct endpoint *endpoint)
{
	if (wire->extent_count &&
	    !(lease->extents = reallocarray(NULL, wire->extent_count, sizeof(struct extent))))
		return;
	for (size_t i = 0; i < wire->extent_count; i++) {
		const struct wire_extent *from = &wire->extents[i];

		lease->extents[i] = (struct extent){ from->offset, from->size, from->address, 0 };
		if (extent_import_key(endpoint, from, &lease->extents[i].key))
			return;
	}
	lease->extent_count = wire->extent_count;
	lease->placed = true;
}

static struct held *held_create(struct lease_table *leases, const struct wire_lease *wire)
{
	struct held *held =
		HASH_COUNT(leases->by_node) < LEASES_MAX ? calloc(1, sizeof(*held)) : NULL;

	if (!held)
		return NULL;
	held->lease.attributes = wire->attributes;
	if (!hash_add(hh, leases->by_node, &held->lease.attributes.node, sizeof(uint64_t), held)) {
		free(held);
		return NULL;
	}
	if (S_ISDIR(wire->attributes.mode))
		held->names = name_cache_create(&leases->names, !wire->entries);
	return held;
}

static void take_lease(struct lease_table *leases, const struct wire_lease *wire,
                       const struct lease_news *news, bool changed)
{
	struct held *held = find(leases, wire->attributes.node) ?: held_create(leases, wire);
	uint64_t stamp;

	if (!held)
		return;
	stamp = changed ? 0 : held->lease.stamp;
	forget_bytes(&held->lease);
	held->lease.attributes = wire->attributes;
	held->entries = (uint32_t)MIN(wire->entries, UINT32_MAX);
	held->outdated = S_ISREG(wire->attributes.mode) && !wire->generation &&
	                 news->request->id <= leases->written_id;
	if (wire->generation) {
		held->lease.stamp = stamp ?: ++leases->last_stamp;
		held->lease.generation = wire->generation;
	}
	if (wire->placed)
		take_extents(&held->lease, wire, news->endpoint);
	if (changed && held->names)
		name_cache_drop_listing(held->names);
	if (changed && news->unseen)
		end_use(leases, held);
}

static void set_name(const struct lease_table *leases, uint64_t directory, const char *name,
                     uint64_t node)
{
	struct name_cache *names = names_of(leases, directory);

	if (names)
		name_cache_set(names, name, node);
}

static bool has_lease_on(const struct reply *reply, uint64_t node)
{
	for (size_t i = 0; i < reply->leases.count; i++)
		if (reply->leases.items[i].attributes.node == node)
			return true;
	return false;
}

static void take_names(const struct lease_table *leases, const struct request *request,
                       const struct reply *reply)
{
	const struct rename_request *rename = &request->rename;

	switch (request->operation) {
	case OP_LOOKUP:
		set_name(leases, request->node, request->lookup.name, reply->attributes.node);
		break;
	case OP_MAKE:
		if (!request->make.unnamed)
			set_name(leases, request->node, request->make.name, reply->attributes.node);
		break;
	case OP_LINK:
		set_name(leases, request->link.to_node, request->link.to_name, request->node);
		break;
	case OP_REMOVE:
		set_name(leases, request->node, request->remove.name, 0);
		break;
	case OP_RENAME:
		/* Two names of one node change nothing, and then the reply has no lease. */
		if (has_lease_on(reply, rename->node))
			set_name(leases, rename->node, rename->name, reply->rename.exchanged);
		set_name(leases, rename->to_node, rename->to_name, reply->rename.moved);
		break;
	default:
		break;
	}
}

void leases_take(struct lease_table *leases, const struct lease_news *news)
{
	const struct request *request = news->request;
	const struct reply *reply = news->reply;
	bool changed = request_changes_node(request);

	/* A `make` can fail after it has made the name. */
	if (request->operation == OP_MAKE && reply->status && has_lease_on(reply, request->node))
		leases_drop(leases, request->node);
	if (changed)
		outdate(find(leases, request->node));
	if (changed && news->unseen)
		lease_tell_others(leases, request->node, NULL);
	for (size_t i = 0; i < reply->leases.count; i++) {
		const struct wire_lease *wire = &reply->leases.items[i];

		if (wire->ended)
			leases_drop(leases, wire->attributes.node);
		else
			take_lease(leases, wire, news, changed);
	}
	if (!reply->status)
		take_names(leases, request, reply);
	if (request->operation != OP_PING)
		leases->until = MAX(leases->until, news->sent_at + LEASE_TIME_HERE);
}

void leases_take_listing(struct lease_table *leases, uint64_t directory,
                         const struct listing *listing)
{
	struct name_cache *names = names_of(leases, directory);

	if (names)
		name_cache_add_listing(names, listing);
}

void leases_note_write(struct lease_table *leases, uint64_t node, uint64_t last_id)
{
	leases->written_id = last_id;
	outdate(find(leases, node));
}

/* Answers */

uint64_t leases_until(const struct lease_table *leases)
{
	return leases->until;
}

bool leases_want_renewal(struct lease_table *leases, uint64_t now)
{
	if (!leases->by_node || now + RENEW_BEFORE < leases->until ||
	    leases->renewing == leases->until)
		return false;
	leases->renewing = leases->until;
	return true;
}

const struct lease *lease_find(const struct lease_table *leases, uint64_t node, uint64_t now)
{
	const struct held *held = now < leases->until ? find(leases, node) : NULL;

	return held && !held->outdated ? &held->lease : NULL;
}

int lease_look_up(const struct lease_table *leases, uint64_t directory, const char *name,
                  uint64_t now, const struct lease **found)
{
	const struct name_cache *names = now < leases->until ? names_of(leases, directory) : NULL;
	uint64_t node;
	int status = names ? name_cache_find(names, name, &node) : -EAGAIN;

	if (status)
		return status;
	*found = lease_find(leases, node, now);
	return *found ? 0 : -EAGAIN;
}

const struct listing *lease_listing(const struct lease_table *leases, uint64_t directory,
                                    uint64_t cookie, uint64_t now)
{
	const struct name_cache *names = now < leases->until ? names_of(leases, directory) : NULL;

	return names ? name_cache_listing(names, cookie) : NULL;
}

bool lease_count_miss(struct lease_table *leases, uint64_t directory)
{
	struct held *held = find(leases, directory);

	if (!held || held->misses == UINT32_MAX || held->entries > LEASES_MAX / 2 ||
	    ++held->misses < MAX(held->entries / ENTRIES_PER_MISS, MISSES_MIN))
		return false;
	held->misses = UINT32_MAX;
	return true;
}

bool lease_set_user(struct lease_table *leases, uint64_t node, void *user)
{
	struct held *held = find(leases, node);

	if (held && held->user != user) {
		end_use(leases, held);
		held->user = user;
	}
	return held;
}

void lease_unset_user(struct lease_table *leases, uint64_t node, const void *user)
{
	struct held *held = find(leases, node);

	if (held && held->user == user)
		held->user = NULL;
}

void lease_tell_others(struct lease_table *leases, uint64_t node, const void *user)
{
	struct held *held = find(leases, node);

	if (held && held->user != user)
		end_use(leases, held);
}
