#include "fabric/server/task.h"

#include "fabric/volume/volume.h"

#include <assert.h>
#include <errno.h>

int task_park(struct task *task, struct wait_queue *queue)
{
	wait_on(queue, &task->wait);
	return TASK_PARKED;
}

int task_await_idle(struct task *task, struct buffer *buffer)
{
	return buffer_is_idle(buffer) ? 0 : task_park(task, buffer_waiters(buffer));
}

void task_offer_lease(struct task *task, const struct node *node)
{
	struct outcome *outcome = task->outcome;

	for (size_t i = 0; i < outcome->node_count; i++)
		if (outcome->nodes[i] == node_id(node))
			return;
	assert(outcome->node_count < OUTCOME_NODES_MAX);
	outcome->nodes[outcome->node_count++] = node_id(node);
}

int task_await_leases(struct task *task, struct node *node)
{
	struct wait_queue *queue = leases_recall(node, task->caller->holder);

	task->outcome->changes = true;
	task_offer_lease(task, node);
	return queue ? task_park(task, queue) : 0;
}

int task_await_space(struct task *task)
{
	const struct store *store = task->caller->store;
	struct wait_queue *queue;

	task->wanted_space_at = task->wanted_space_at ?: clock_now();
	queue = leases_await_releases(store->leases, task->wanted_space_at);
	if (queue)
		return task_park(task, queue);
	/*
	 * Freeing removed files may free the very node that the request is about, so it starts
	 * again. It does so only once, or others' removals could hold it up for ever.
	 */
	if (!task->freed_removed) {
		task->freed_removed = leases_free_removed(store->leases);
		task->freed_removed |= tree_free_removed(store->tree);
		if (task->freed_removed) {
			scheduler_wake(store->scheduler, &task->wait);
			return TASK_PARKED;
		}
	}
	if (!task->zeroing_mark)
		task->zeroing_mark = backlog_mark(buffers_zeroing(store->buffers));
	queue = backlog_queue(buffers_zeroing(store->buffers), task->zeroing_mark);
	if (queue || !task_volume(task))
		return queue ? task_park(task, queue) : 0;
	task->freeing_mark = task->freeing_mark ?: volume_freeing_mark(task_volume(task));
	return volume_has_freed(task_volume(task), task->freeing_mark) &&
	                       !volume_may_gain_room(task_volume(task))
	               ? 0
	               : task_park(task, buffers_volume_waiters(store->buffers));
}

int task_await_fences(struct task *task)
{
	struct volume *volume = task_volume(task);

	if (!volume)
		return 0;
	task->volume_mark = task->volume_mark ?: volume_mark(volume);
	if (!volume_has_passed(volume, task->volume_mark))
		return task_park(task, buffers_volume_waiters(task->caller->store->buffers));
	task->volume_mark = 0;
	return 0;
}

struct volume *task_volume(const struct task *task)
{
	return pool_volume(buffers_pool(task->caller->store->buffers));
}

int task_describe(struct task *task, const struct node *node)
{
	task->outcome->reply.attributes = node_attributes(node);
	task_offer_lease(task, node);
	return 0;
}

struct node *task_find(const struct task *task, uint64_t id)
{
	struct node *node = tree_find(task->caller->store->tree, id);

	return node && node_directory(node) && id != ROOT_NODE && !node_parent(node) ? NULL : node;
}

int task_node(const struct task *task, struct node **node)
{
	*node = task_find(task, task->request.node);
	return *node ? 0 : -ESTALE;
}

int task_file(const struct task *task, struct open_file **file)
{
	struct node *node;
	int status = task_node(task, &node);

	if (status)
		return status;
	*file = open_file_find(task->caller->files, node);
	return *file ? 0 : -EBADF;
}
