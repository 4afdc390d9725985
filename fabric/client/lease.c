#include "fabric/client/lease.h"

#include "fabric/base/hash.h"

#include <errno.h>
#include <limits.h>

#define KNOWN_MAX 1024
#define FILTER_BITS (1U << 23)

struct lease {
	uint64_t number;
	uint64_t until; /* it holds before this time */
	uint64_t last_taken;
	uint64_t interrupted; /* when a change of ours left that gets no reply */
	unsigned changes;     /* of ours, that are on their way */
	struct known *by_node, *by_name, *oldest;
	unsigned char *filter; /* a bit for the hash of each name that is known to exist; or NULL */
};

struct known {
	struct attributes attributes;
	/* Of a directory. */
	bool missed;        /* a name has not been found in it */
	bool listed;        /* its every name is in the filter */
	uint64_t listed_to; /* until then, those up to this cookie are */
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

void lease_drop_if_unused(struct lease *lease, uint64_t now)
{
	if (now > lease->last_taken + SECOND)
		lease_drop(lease);
}

struct lease *lease_create(void)
{
	return calloc(1, sizeof(struct lease));
}

void lease_destroy(struct lease *lease)
{
	if (lease)
		lease_drop(lease);
	free(lease);
}

void lease_begin_change(struct lease *lease)
{
	lease->changes++;
}

void lease_end_change(struct lease *lease)
{
	lease->changes--;
	lease->until = 0;
}

void lease_interrupt(struct lease *lease, uint64_t now)
{
	lease->until = 0;
	lease->interrupted = now;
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

static void refresh_directory(struct lease *lease, uint64_t node, const struct wire_lease *offer)
{
	struct known *known = offer->directory_changed ? find_node(lease, node) : NULL;

	if (known) {
		known->attributes.links = offer->directory_links;
		known->attributes.mtime = known->attributes.ctime = offer->directory_time;
	}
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

/*
 * A lookup has missed, and its reply may list some of the directory's names. They count only if
 * they start where our part of the list ends. A new lease number has emptied that part meanwhile.
 */
static void take_missing(struct lease *lease, const struct lookup_request *request,
                         const struct wire_lease *offer)
{
	struct known *directory = find_node(lease, request->node);
	const char *names = offer->names;

	if (!directory)
		return;
	directory->missed = true;
	if (!names || directory->listed_to != request->names_after.value || !has_filter(lease))
		return;
	for (size_t size; *names; names += size + 1) {
		struct name_key key;

		size = strcspn(names, "/");
		make_key(&key, request->node, names, size);
		setbit(lease->filter, key.hash % FILTER_BITS);
	}
	directory->listed_to = offer->names_next;
	directory->listed |= !offer->names_next;
}

static void take_found(struct lease *lease, const struct lookup_request *request,
                       const struct reply *reply)
{
	struct name_key key;

	make_key(&key, request->node, request->name, strlen(request->name));
	learn(lease, &key, &reply->attributes);
	for (size_t i = 0; i < reply->lease.prefetched_count; i++) {
		const struct named_attributes *next = &reply->lease.prefetched[i];

		make_key(&key, request->node, next->name, strlen(next->name));
		learn(lease, &key, &next->attributes);
	}
}

static void take_made(struct lease *lease, const struct make_request *request,
                      const struct attributes *made)
{
	struct known *known;
	struct name_key key;

	make_key(&key, request->node, request->name, strlen(request->name));
	known = learn(lease, &key, made);
	if (known && S_ISDIR(made->mode))
		known->listed = has_filter(lease);
	if (lease->filter)
		setbit(lease->filter, key.hash % FILTER_BITS);
}

static void take_removed(struct lease *lease, const struct remove_request *request)
{
	struct name_key key;

	make_key(&key, request->node, request->name, strlen(request->name));
	forget(lease, find_name(lease, &key));
}

void lease_take(struct lease *lease, const struct request *request, const struct reply *reply,
                uint64_t sent_at)
{
	enum operation operation = reply->status ? OP_UNKNOWN : request->operation;

	if (!reply->lease.set)
		return;
	if (reply->lease.number != lease->number)
		lease_drop(lease);
	lease->number = reply->lease.number;
	lease->last_taken = sent_at;
	if (request->operation == OP_LOOKUP && reply->status == -ENOENT)
		take_missing(lease, &request->lookup, &reply->lease);
	else if (operation == OP_LOOKUP)
		take_found(lease, &request->lookup, reply);
	else if (operation == OP_MAKE)
		take_made(lease, &request->make, &reply->attributes);
	else if (operation == OP_REMOVE)
		take_removed(lease, &request->remove);
	else if (operation == OP_STAT || operation == OP_SET)
		refresh(lease, &reply->attributes);
	else
		forget(lease, find_node(lease, request->node));
	refresh_directory(lease, request->node, &reply->lease);
	if (sent_at >= lease->interrupted)
		lease->until = MAX(lease->until, sent_at + LEASE_TIME);
}

struct optional_number lease_names_wanted(const struct lease *lease, uint64_t directory)
{
	const struct known *known = find_node(lease, directory);

	return (struct optional_number){ known && known->missed && !known->listed,
		                         known ? known->listed_to : 0 };
}

static bool is_valid(const struct lease *lease, uint64_t now)
{
	return !lease->changes && now < lease->until;
}

static int answer(const struct known *known, struct attributes *found)
{
	if (!known)
		return -EAGAIN;
	*found = known->attributes;
	return 0;
}

int lease_stat(struct lease *lease, uint64_t node, uint64_t now, struct attributes *found)
{
	return is_valid(lease, now) ? answer(find_node(lease, node), found) : -EAGAIN;
}

int lease_lookup(struct lease *lease, uint64_t parent, const char *name, uint64_t now,
                 struct attributes *found)
{
	const struct known *directory;
	struct name_key key;

	if (!is_valid(lease, now))
		return -EAGAIN;
	make_key(&key, parent, name, strlen(name));
	directory = touch(lease, find_node(lease, parent));
	if (directory && directory->listed && isclr(lease->filter, key.hash % FILTER_BITS))
		return -ENOENT;
	return answer(touch(lease, find_name(lease, &key)), found);
}
