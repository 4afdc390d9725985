/* The public client's listings of directories. */
#include "fabric/library/client.h"

#include "fabric/library/sized.h"

/* The stat of one entry. */
struct lookup {
	struct waiter waiter;
	struct part *part;
	bool answered;
	int status;
	struct attributes attributes;
};

/* As many entries as the peer gives at once. */
struct part {
	struct listing *listing;
	size_t unanswered;
	struct part *prev, *next;
	struct lookup lookups[]; /* for each entry, if attributes were asked for */
};

struct dmafs_listing {
	bool has_attributes;
	struct part *parts, *current;
	size_t index; /* of the next entry in `current` */
};

static void on_attributes(struct waiter *waiter, const struct result *result)
{
	struct lookup *lookup = CONTAINER_OF(waiter, struct lookup, waiter);

	lookup->answered = true;
	lookup->status = result->status;
	lookup->attributes = result->attributes;
	lookup->part->unanswered--;
}

static bool is_answered(const void *part)
{
	return !((const struct part *)part)->unanswered;
}

/* Asks for them all at once. ESTALE is left for an entry that has been removed meanwhile. */
static int get_attributes(struct dmafs_peer *peer, struct part *part)
{
	uint64_t restarts = peer_status(peer->peer)->restarts;
	size_t count = part->listing->count;
	int status;

	part->unanswered = count;
	for (size_t i = 0; i < count; i++) {
		part->lookups[i] = (struct lookup){ .waiter.done = on_attributes, .part = part };
		peer_stat(peer->peer, part->listing->entries[i].node, &part->lookups[i].waiter);
	}
	status = client_wait(peer->client, is_answered, part, -1);
	for (struct lookup *lookup = part->lookups; lookup < part->lookups + count; lookup++) {
		if (!lookup->answered)
			waiter_abandon(&lookup->waiter);
		else if (!status && lookup->status != -ESTALE)
			status = lookup->status;
	}
	return status ?: peer_status(peer->peer)->restarts == restarts ? 0 : -ESTALE;
}

/* Takes `entries`. */
static int add_part(struct dmafs_peer *peer, struct dmafs_listing *listing, struct listing *entries)
{
	size_t lookups = listing->has_attributes ? entries->count : 0;
	struct part *part = malloc(sizeof(*part) + lookups * sizeof(struct lookup));

	if (!part) {
		free(entries);
		return -ENOMEM;
	}
	*part = (struct part){ .listing = entries };
	DL_APPEND(listing->parts, part);
	return lookups ? get_attributes(peer, part) : 0;
}

static int fill(struct dmafs_peer *peer, uint64_t node, struct dmafs_listing *listing,
                struct answer *answer)
{
	for (uint64_t after = 0; after != UINT64_MAX;) {
		int status;

		peer_list(peer->peer, node, after, false, answer_expect(answer));
		status = answer_await(peer, answer);
		if (status)
			return status;
		after = listing_end(answer->result.listing);
		status = add_part(peer, listing, answer->result.listing);
		if (status)
			return status;
	}
	listing->current = listing->parts;
	return 0;
}

int dmafs_list(struct dmafs_peer *peer, const char *path, unsigned flags,
               struct dmafs_listing **listing)
{
	struct dmafs_listing *made;
	struct answer answer;
	int status;

	if (flags & ~DMAFS_LIST_ATTRIBUTES)
		return report_failure(-EINVAL,
		                      "dmafs_list takes no flag but DMAFS_LIST_ATTRIBUTES");
	made = malloc(sizeof(*made));
	if (!made)
		return report_failure(-ENOMEM, "out of memory");
	*made = (struct dmafs_listing){ .has_attributes = flags & DMAFS_LIST_ATTRIBUTES };
	status = enter_with_path(peer, path, &answer);
	if (!status) {
		status = node_find(peer, path, &answer)
		                 ?: fill(peer, answer.result.attributes.node, made, &answer);
		status = leave_with_path(peer, "list", path, status, &answer);
	}
	if (status)
		dmafs_listing_free(made);
	else
		*listing = made;
	return status;
}

/* Moves on to an entry that is still there. Returns false if there is none. */
static bool find_next(struct dmafs_listing *listing)
{
	while (listing->current) {
		if (listing->index == listing->current->listing->count) {
			listing->current = listing->current->next;
			listing->index = 0;
		} else if (listing->has_attributes &&
		           listing->current->lookups[listing->index].status) {
			listing->index++;
		} else {
			return true;
		}
	}
	return false;
}

int dmafs_listing_next(struct dmafs_listing *listing, const char **name,
                       struct dmafs_attributes *attributes)
{
	const struct directory_entry *entry;

	if (attributes && CHECK_SIZE(attributes))
		return -EINVAL;
	if (!find_next(listing))
		return report_failure(-ENOENT, "the listing has no more entries");
	entry = &listing->current->listing->entries[listing->index];
	*name = entry->name;
	if (attributes && listing->has_attributes)
		attributes_store(attributes, &listing->current->lookups[listing->index].attributes);
	else if (attributes)
		attributes_store(attributes,
		                 &(struct attributes){ .node = entry->node, .mode = entry->type });
	listing->index++;
	return 0;
}

void dmafs_listing_free(struct dmafs_listing *listing)
{
	struct part *part, *next;

	if (!listing)
		return;
	DL_FOREACH_SAFE(listing->parts, part, next) {
		free(part->listing);
		free(part);
	}
	free(listing);
}
