/* The handlers for the attributes of a node, and for the space of the whole peer. */
#include "fabric/server/declared.h"
#include "fabric/server/serve_files.h"
#include "fabric/volume/volume.h"

#include <errno.h>

int serve_stat(struct task *task, const struct stat_request *request, struct stat_reply *reply)
{
	const struct buffer *buffer;
	struct node *node;
	int status = task_node(task, &node);

	if (status)
		return status;
	buffer = node_buffer(node);
	if (request->seek.set && buffer)
		reply->found = some_number(extents_seek(buffer_extents(buffer), request->seek.value,
		                                        buffer_length(buffer), request->hole));
	return task_describe(task, node);
}

static void apply_time(const struct optional_time *wanted, struct timespec *time)
{
	if (wanted->now)
		clock_gettime(CLOCK_REALTIME, time);
	else if (wanted->set)
		*time = wanted->value;
}

static void apply_attributes(struct node *node, const struct set_request *request)
{
	struct attributes attributes = node_attributes(node);

	attributes.mode = number_or(request->mode, attributes.mode);
	attributes.uid = number_or(request->uid, attributes.uid);
	attributes.gid = number_or(request->gid, attributes.gid);
	apply_time(&request->atime, &attributes.atime);
	apply_time(&request->mtime, &attributes.mtime);
	if (request->drop_set_id)
		attributes.mode &= ~set_id_bits(attributes.mode);
	node_set_attributes(node, &attributes);
}

int serve_set(struct task *task, const struct set_request *request, struct set_reply *reply UNUSED)
{
	/* This is how a client tells of writes inside the length, some time after them. */
	bool reports_write = !task->request.id && request->mtime.now;
	struct node *node;
	int status = task_node(task, &node);

	if (status)
		return status;
	if (request->mode.value > ALLPERMS ||
	    MAX(request->uid.value, request->gid.value) > UINT32_MAX)
		return -EPROTO;
	if (node_buffer(node) && !buffer_traits(node_buffer(node))->writable)
		return -EACCES;
	if (reports_write && node_is_outdated_write(node, request->grant))
		return 0;
	if (request->mtime.set && !reports_write && !task->changed && node_buffer(node))
		status = file_recall_writers(task, node);
	if (!status && request->length.set)
		status = node_buffer(node) ? file_resize(task, node, request->length.value)
		                           : -EINVAL;
	if (!status)
		status = task_await_leases(task, node);
	if (status)
		return status;
	if (reports_write)
		node_written(node);
	node_outdate_writes(node, task->last_grant);
	apply_attributes(node, request);
	return task_describe(task, node);
}

static struct optional_space space_of(const struct store *store)
{
	const struct pool *pool = buffers_pool(store->buffers);
	uint64_t files =
		MAX(tree_count(store->tree), pool_size(pool) ? tree_limit(store->tree) : 0);
	struct space space = { pool_size(pool),
		               pool_free(pool),
		               files,
		               files - tree_count(store->tree),
		               true,
		               pool_size(pool),
		               .pool_used = pool_size(pool) - pool_free(pool) };

	if (pool_volume(pool))
		volume_summarize(pool_volume(pool), &space);
	declared_add_space(store->declared, &space);
	return (struct optional_space){ true, space };
}

/* A heartbeat brings the figures for df, so that a mount's root has them without waiting. */
int serve_ping(struct task *task, const struct ping_request *request UNUSED,
               struct ping_reply *reply)
{
	reply->space = space_of(task->caller->store);
	reply->contacts = task_volume(task) ? volume_contacts(task_volume(task)) : NULL;
	return 0;
}

int serve_space(struct task *task, const struct space_request *request UNUSED,
                struct space_reply *reply)
{
	if (task_await_space(task))
		return TASK_PARKED;
	reply->space = space_of(task->caller->store);
	return 0;
}
