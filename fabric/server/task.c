#include "fabric/server/task.h"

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

int task_await_leases(struct task *task, const struct node *node)
{
	struct caller *caller = task->caller;
	uint64_t now;

	if (node && !node_can_be_leased(node))
		return 0;
	now = clock_now();
	caller->leases_end = leases_begin_change(caller->store->leases, &caller->lease, now);
	return now < caller->leases_end ? task_park(task, &caller->lease_waiters) : 0;
}

int task_await_space(struct task *task)
{
	const struct store *store = task->caller->store;
	struct wait_queue *queue;

	/*
	 * Freeing removed files may free the very node that the request is about, so it starts
	 * again. It does so only once, or others' removals could hold it up for ever.
	 */
	if (!task->freed_removed && tree_free_removed(store->tree)) {
		task->freed_removed = true;
		scheduler_wake(store->scheduler, &task->wait);
		return TASK_PARKED;
	}
	if (!task->zeroing_mark)
		task->zeroing_mark = backlog_mark(buffers_zeroing(store->buffers));
	queue = backlog_queue(buffers_zeroing(store->buffers), task->zeroing_mark);
	return queue ? task_park(task, queue) : 0;
}

int task_describe(struct task *task, const struct node *node)
{
	task->outcome->reply.attributes = node_attributes(node);
	task->outcome->scope.node = node;
	task->outcome->scope.complete = true;
	return 0;
}

int task_node(const struct task *task, struct node **node)
{
	*node = tree_find(task->caller->store->tree, task->request.node);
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
