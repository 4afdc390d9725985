/*
 * The names and attributes that a peer's replies have brought under a lease.
 *
 * They may answer a call only for LEASE_TIME after the latest such request left, which the peer
 * waits out before another client's change can show, and never while a change of ours is on its
 * way. So an answer from here is the one that the peer would give.
 */
#include "fabric/client/internal.h"

#include "fabric/base/text.h"

#include <limits.h>

#define KNOWN_MAX 1024
#define FILTER_BITS (1U << 21)

struct known {
	struct attributes attributes;
	bool made_here; /* a directory whose every name is in the filter */
	struct known *prev, *next;
	UT_hash_handle by_node, by_name;
	char key[];
};

/* A directory's number, and then a name in it. */
struct name_key {
	char bytes[sizeof(uint64_t) + NAME_MAX];
	size_t size;
	unsigned hash;
};

/* `name` has passed name_check(). */
static void make_key(struct name_key *key, uint64_t parent, const char *name)
{
	key->size = sizeof(parent) + strlen(name);
	memcpy(key->bytes, &parent, sizeof(parent));
	memcpy(key->bytes + sizeof(parent), name, key->size - sizeof(parent));
	HASH_VALUE(key->bytes, key->size, key->hash);
}

static struct known *find_name(const struct lease *lease, const struct name_key *key)
{
	struct known *known;

	HASH_FIND_BYHASHVALUE(by_name, lease->by_name, key->bytes, key->size, key->hash, known);
	return known;
}

static struct known *find_node(const struct lease *lease, uint64_t node)
{
	struct known *known;

	HASH_FIND(by_node, lease->by_node, &node, sizeof(node), known);
	return known;
}

static void forget(struct lease *lease, struct known *known)
{
	if (!known)
		return;
	if (known->by_name.tbl)
		HASH_DELETE(by_name, lease->by_name, known);
	if (known->by_node.tbl)
		HASH_DELETE(by_node, lease->by_node, known);
	DL_DELETE(lease->oldest, known);
	free(known);
}

void lease_drop(struct lease *lease)
{
	while (lease->oldest)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		forget(lease, lease->oldest);
	free(lease->filter);
	lease->filter = NULL;
	lease->until = 0;
}

void lease_interrupt(struct lease *lease)
{
	lease->until = 0;
	lease->interrupted = clock_now();
}

static struct known *touch(struct lease *lease, struct known *known)
{
	if (known) {
		DL_DELETE(lease->oldest, known);
		DL_APPEND(lease->oldest, known);
	}
	return known;
}

/* Returns NULL without memory, which only costs a later round trip. */
static struct known *learn(struct lease *lease, const struct name_key *key,
                           const struct attributes *attributes)
{
	struct known *known = find_name(lease, key);

	if (known && known->attributes.node == attributes->node) {
		known->attributes = *attributes;
		return touch(lease, known);
	}
	forget(lease, known);
	forget(lease, find_node(lease, attributes->node));
	if (HASH_CNT(by_node, lease->by_node) == KNOWN_MAX)
		forget(lease, lease->oldest);
	known = calloc(1, sizeof(*known) + key->size);
	if (!known)
		return NULL;
	known->attributes = *attributes;
	memcpy(known->key, key->bytes, key->size);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
	DL_APPEND(lease->oldest, known);
	if (hash_add(by_name, lease->by_name, known->key, key->size, known) &&
	    hash_add(by_node, lease->by_node, &known->attributes.node, sizeof(uint64_t), known))
		return known;
	forget(lease, known);
	return NULL;
}

static int refresh(struct lease *lease, const json_t *json)
{
	struct attributes attributes;
	struct known *known;

	if (!json)
		return 0;
	if (wire_attributes_decode(json, &attributes))
		return -EPROTO;
	known = find_node(lease, attributes.node);
	if (known)
		known->attributes = attributes;
	return 0;
}

static int learn_ahead(struct lease *lease, uint64_t parent, const json_t *entries)
{
	const json_t *entry;
	size_t index;

	json_array_foreach(entries, index, entry) {
		const char *name = json_string_value(json_array_get(entry, 0));
		struct attributes attributes;
		struct name_key key;

		if (!name || name_check(name) ||
		    wire_attributes_decode(json_array_get(entry, 1), &attributes) ||
		    attributes.node == ROOT_NODE)
			return -EPROTO;
		make_key(&key, parent, name);
		learn(lease, &key, &attributes);
	}
	return 0;
}

/*
 * A program that fills a new directory looks each name up before it makes it. One bit for each name
 * that we have made lets us say that the others are missing, however many there are.
 */
static void note_made(struct lease *lease, const struct name_key *key, struct known *known)
{
	if (known && S_ISDIR(known->attributes.mode)) {
		if (!lease->filter)
			lease->filter = calloc(FILTER_BITS / NBBY, 1);
		known->made_here = lease->filter;
	}
	if (lease->filter)
		setbit(lease->filter, key->hash % FILTER_BITS);
}

static int take_name(struct lease *lease, const struct call *call, const json_t *reply,
                     const struct result *result)
{
	struct known *known;
	struct name_key key;

	make_key(&key, call->node, call->name);
	/* Only a removal's reply has none. */
	if (!result->attributes.node) {
		forget(lease, find_name(lease, &key));
		return 0;
	}
	known = learn(lease, &key, &result->attributes);
	if (call_changes(call))
		note_made(lease, &key, known);
	return learn_ahead(lease, call->node, json_object_get(reply, "ahead"));
}

int lease_take(const struct call *call, const json_t *reply, const struct result *result)
{
	struct lease *lease = &call->peer->lease;
	uint64_t number;
	int status = 0;

	if (wire_member_decode(reply, "lease", OFFSET_MAX, &number))
		return 0;
	if (number != lease->number)
		lease_drop(lease);
	lease->number = number;
	lease->last_taken = call->sent_at;
	if (!result->status)
		status = call->name ? take_name(lease, call, reply, result)
		                    : refresh(lease, json_object_get(reply, "attributes"));
	if (!status)
		status = refresh(lease, json_object_get(reply, "directory"));
	if (call->sent_at >= lease->interrupted)
		lease->until = MAX(lease->until, call->sent_at + LEASE_TIME);
	return status;
}

static bool holds(const struct peer *peer)
{
	return !peer->lease.changing && !peer->modified && clock_now() < peer->lease.until;
}

static bool answer(const struct known *known, struct waiter *waiter)
{
	if (known)
		waiter_finish(waiter, &(struct result){ .attributes = known->attributes });
	return known;
}

bool lease_stat(struct peer *peer, uint64_t node, struct waiter *waiter)
{
	return holds(peer) && answer(find_node(&peer->lease, node), waiter);
}

bool lease_lookup(struct peer *peer, uint64_t parent, const char *name, struct waiter *waiter)
{
	struct lease *lease = &peer->lease;
	const struct known *directory;
	struct name_key key;

	if (!holds(peer))
		return false;
	make_key(&key, parent, name);
	directory = touch(lease, find_node(lease, parent));
	if (directory && directory->made_here && isclr(lease->filter, key.hash % FILTER_BITS)) {
		waiter_fail(waiter, -ENOENT);
		return true;
	}
	return answer(touch(lease, find_name(lease, &key)), waiter);
}
