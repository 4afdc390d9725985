#include "fabric/server/lease_reply.h"

#include "fabric/base/bytes.h"

#include <errno.h>

/* Of the text of one reply's extents. Files past it come without theirs. */
#define EXTENT_TEXT_MAX (48 * KIB)

/* A busy buffer's length changes outside any request, and a writer's transfers bypass us. */
static bool can_be_leased(const struct caller *caller, const struct node *node)
{
	const struct buffer *buffer = node_buffer(node);

	return !buffer || (buffer_is_idle(buffer) && !buffer_traits(buffer)->owner_changes &&
	                   !open_files_others_write(caller->files, buffer));
}

/* With these a client can open and read a small pool file without asking. */
static void add_extents(const struct caller *caller, const struct node *node,
                        struct wire_lease *lease, size_t *text)
{
	const struct extents *extents = buffer_extents(node_buffer(node));
	uint64_t length = lease->attributes.length;
	struct wire_layout layout = { .sparse = true };
	size_t size = 0;
	bool listed;

	if (node_is_declared(node) || length > LEASE_PLACED_MAX || *text >= EXTENT_TEXT_MAX ||
	    extents->all.count > LEASE_EXTENTS_MAX ||
	    extents_seek(extents, 0, length, true) < length)
		return;
	listed = !open_files_list_for_reading(caller->files, node, &layout);
	for (size_t i = 0; listed && i < layout.extent_count; i++)
		size += extent_text_size(&layout.extents[i]);
	*text += size;
	lease->extents = layout.extents;
	lease->extent_count = layout.extent_count;
	lease->placed = listed && layout.to == length && layout.extent_count <= LEASE_EXTENTS_MAX &&
	                *text <= EXTENT_TEXT_MAX;
}

static void describe(const struct caller *caller, const struct node *node, struct wire_lease *lease,
                     size_t *text)
{
	struct buffer *buffer = node_buffer(node);
	const struct open_file *file = buffer ? open_file_find(caller->files, node) : NULL;

	lease->attributes = node_attributes(node);
	if (node_directory(node))
		lease->entries = directory_count(node_directory(node));
	if (!buffer || (file && open_file_is_writable(file)))
		return;
	lease->generation = buffer_generation(buffer)->value;
	add_extents(caller, node, lease, text);
}

static void add(struct task *task, uint64_t id, size_t *text)
{
	struct lease_list *list = &task->outcome->reply.leases;
	const struct caller *caller = task->caller;
	struct node *node = tree_find(caller->store->tree, id);
	bool removed = node && id != ROOT_NODE && !node_names(node)->count;

	if (!node)
		return;
	if (list->items && removed && task->outcome->changes) {
		if (lease_end(caller->holder, node))
			list->items[list->count++] =
				(struct wire_lease){ .attributes.node = id, .ended = true };
	} else if (list->items && !removed && can_be_leased(caller, node) &&
	           lease_grant(caller->holder, node)) {
		describe(caller, node, &list->items[list->count], text);
		if (list->items[list->count++].placed)
			lease_allow_opening(caller->holder, node);
	} else {
		/* The reply cannot bring the caller's copy up to date. */
		lease_recall(caller->holder, node);
	}
}

void lease_reply(struct task *task)
{
	struct outcome *outcome = task->outcome;
	struct reply *reply = &outcome->reply;
	size_t listed = reply->operation == OP_LIST && task->request.list.leases
	                        ? reply->list.entries.count
	                        : 0;
	size_t text = 0;

	if (!task->caller->holder || !outcome->node_count)
		return;
	holder_make_room(task->caller->holder, outcome->node_count + listed);
	reply->leases.items = calloc(outcome->node_count + listed, sizeof(struct wire_lease));
	for (size_t i = 0; i < outcome->node_count; i++)
		add(task, outcome->nodes[i], &text);
	for (size_t i = 0; i < listed; i++)
		add(task, reply->list.entries.items[i].node, &text);
}

static void send_release(void *context, uint64_t node)
{
	struct caller *caller = context;

	caller->notify(caller, &(struct request){ OP_RELEASE, .release = { node } });
}

/* Any reply but a heartbeat's renews. The first of these also says that the client takes leases. */
int serve_renew(struct task *task, const struct renew_request *request UNUSED,
                struct renew_reply *reply UNUSED)
{
	struct caller *caller = task->caller;

	if (task_is_version_1(task))
		return -EOPNOTSUPP;
	if (!caller->holder)
		caller->holder = holder_create(caller->store->leases, send_release, caller);
	return caller->holder ? 0 : -ENOMEM;
}

int serve_released(struct task *task, const struct released_request *request,
                   struct released_reply *reply UNUSED)
{
	struct node *node = tree_find(task->caller->store->tree, request->node);

	if (node && task->caller->holder)
		lease_release(task->caller->holder, node);
	return 0;
}
