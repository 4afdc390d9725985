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
#define FILTER_BITS (1U << 23)

struct known {
	struct attributes attributes;
	/* Of a directory. */
	bool missed;     /* a name has not been found in it */
	bool counted;    /* its every name is in the filter */
	uint64_t census; /* until then, those up to this cookie are */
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

/* `size` is at most NAME_MAX. */
static void make_key(struct name_key *key, uint64_t parent, const char *name, size_t size)
{
	key->size = sizeof(parent) + size;
	memcpy(key->bytes, &parent, sizeof(parent));
	memcpy(key->bytes + sizeof(parent), name, size);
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

static void refresh(struct lease *lease, const struct attributes *attributes)
{
	struct known *known = find_node(lease, attributes->node);

	if (known)
		known->attributes = *attributes;
}

static int refresh_directory(struct lease *lease, uint64_t node, const json_t *change)
{
	struct known *known = change ? find_node(lease, node) : NULL;
	uint64_t links;

	if (!known)
		return 0;
	if (wire_number_decode(json_array_get(change, 0), UINT32_MAX, &links) ||
	    wire_time_decode(json_array_get(change, 1), &known->attributes.mtime))
		return -EPROTO;
	known->attributes.links = (uint32_t)links;
	known->attributes.ctime = known->attributes.mtime;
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
		make_key(&key, parent, name, strlen(name));
		learn(lease, &key, &attributes);
	}
	return 0;
}

/*
 * A program that fills a directory looks each name up before it makes it. One bit for each name
 * that is there lets us say that the others are missing, however many there are.
 */
static bool has_filter(struct lease *lease)
{
	if (!lease->filter)
		lease->filter = calloc(FILTER_BITS / NBBY, 1);
	return lease->filter;
}

static void note_made(struct lease *lease, const struct name_key *key, struct known *known)
{
	if (known && S_ISDIR(known->attributes.mode))
		known->counted = has_filter(lease);
	if (lease->filter)
		setbit(lease->filter, key->hash % FILTER_BITS);
}

/* Only what continues the part that we have counts, and that is nothing after a new number. */
static int take_census(struct lease *lease, const struct call *call, const json_t *census)
{
	const char *names = json_string_value(json_array_get(census, 0));
	struct known *directory = find_node(lease, call->node);
	uint64_t next;

	if (directory)
		directory->missed = true;
	if (!census)
		return 0;
	if (!names || wire_number_decode(json_array_get(census, 1), OFFSET_MAX, &next))
		return -EPROTO;
	if (!directory || directory->census != call->census || !has_filter(lease))
		return 0;
	for (size_t size; *names; names += size + 1) {
		struct name_key key;

		size = strcspn(names, "/");
		if (size > NAME_MAX || !names[size])
			return -EPROTO;
		make_key(&key, call->node, names, size);
		setbit(lease->filter, key.hash % FILTER_BITS);
	}
	directory->census = next;
	directory->counted |= !next;
	return 0;
}

bool lease_wants_census(const struct lease *lease, uint64_t directory, uint64_t *after)
{
	const struct known *known = find_node(lease, directory);

	*after = known ? known->census : 0;
	return known && known->missed && !known->counted;
}

static int take_name(struct lease *lease, const struct call *call, const json_t *reply,
                     const struct result *result)
{
	struct known *known;
	struct name_key key;

	make_key(&key, call->node, call->name, strlen(call->name));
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
	if (result->status == -ENOENT)
		status = take_census(lease, call, json_object_get(reply, "census"));
	else if (!result->status && call->name)
		status = take_name(lease, call, reply, result);
	else if (result->attributes.node)
		refresh(lease, &result->attributes);
	else
		forget(lease, find_node(lease, call->node));
	if (!status)
		status = refresh_directory(lease, call->node, json_object_get(reply, "directory"));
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
	make_key(&key, parent, name, strlen(name));
	directory = touch(lease, find_node(lease, parent));
	if (directory && directory->counted && isclr(lease->filter, key.hash % FILTER_BITS)) {
		waiter_fail(waiter, -ENOENT);
		return true;
	}
	return answer(touch(lease, find_name(lease, &key)), waiter);
}
