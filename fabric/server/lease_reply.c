#include "fabric/server/lease_reply.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define NAMES_SIZE (4 * KIB)

/* The length of a file that is being recalled changes outside any request. */
static bool is_stable(const struct node *node)
{
	return node_can_be_leased(node) &&
	       (!node_buffer(node) || buffer_is_idle(node_buffer(node)));
}

static void add_prefetched(struct wire_lease *lease, const struct entry *entry)
{
	struct directory *directory = node_directory(entry->parent);
	unsigned count = directory_prefetch_count(directory, entry);

	lease->prefetched = count ? malloc(count * sizeof(*lease->prefetched)) : NULL;
	for (; lease->prefetched && count; count--) {
		entry = directory_next(directory, entry->cookie);
		if (is_stable(entry->node))
			lease->prefetched[lease->prefetched_count++] =
				(struct named_attributes){ entry->name,
				                           node_attributes(entry->node) };
	}
}

/* Some more of a directory's names, for a client that keeps asking for missing ones. */
static void add_names(struct wire_lease *lease, const struct directory *directory, uint64_t after)
{
	char *end = lease->names = calloc(1, NAMES_SIZE + NAME_MAX + 2);
	const struct entry *entry;

	while ((entry = directory_next(directory, after)) && end &&
	       end < lease->names + NAMES_SIZE) {
		end = stpcpy(stpcpy(end, entry->name), "/");
		after = entry->cookie;
	}
	lease->names_next = entry ? after : 0;
}

void lease_reply(struct task *task, uint64_t changes)
{
	const struct lease_scope *scope = &task->outcome->scope;
	struct wire_lease *lease = &task->outcome->reply.lease;
	const struct store *store = task->caller->store;

	if (!scope->complete || (scope->node && !is_stable(scope->node)))
		return;
	lease->set = leases_grant(store->leases, &task->caller->lease, clock_now(),
	                          tree_changes(store->tree), changes, &lease->number);
	if (!lease->set)
		return;
	if (scope->changed_directory && node_can_be_leased(scope->changed_directory)) {
		struct attributes directory = node_attributes(scope->changed_directory);

		lease->directory_changed = true;
		lease->directory_links = directory.links;
		lease->directory_time = directory.mtime;
	}
	if (scope->looked_up)
		add_prefetched(lease, scope->looked_up);
	if (scope->missed_in && node_can_be_leased(scope->missed_in) &&
	    task->request.lookup.names_after.set)
		add_names(lease, node_directory(scope->missed_in),
		          task->request.lookup.names_after.value);
}
