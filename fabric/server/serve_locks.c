/* The handler for flock and fcntl locks. */
#include "fabric/server/catch_up.h"

#include <errno.h>

static int take_or_wait(struct task *task, const struct lock_request *request)
{
	struct lock_client *client = task->caller->locks;
	struct lock_range wanted = request->lock.value;
	int status = lock_set(client, request->node, &wanted);

	if (status == -ENOLCK)
		return task_refuse(task, status,
		                   "a file, and a mount on one peer, may have %d locks", LOCKS_MAX);
	if (status != -EAGAIN || !request->wait)
		return status;
	wanted.ofd = request->ofd;
	status = lock_wait(client, request->node, &wanted, &task->lock_waiter, &task->wait);
	if (status || task->caller->task_count > CANCELLABLE_TASKS_MAX)
		return status ?: -ENOLCK;
	task->cancellable = true;
	return TASK_PARKED;
}

/* The lock is ours, but in a volume its last owner's writes may yet be able to land. */
static int await_last_owner(struct task *task, struct node *node)
{
	if (!task_volume(task))
		return 0;
	task->changed = node_id(node);
	task->cancellable = false;
	return task_await_fences(task) ?: task_await_idle(task, node_buffer(node));
}

int serve_lock(struct task *task, const struct lock_request *request, struct lock_reply *reply)
{
	const struct lock_range *wanted = &request->lock.value;
	struct lock_client *client = task->caller->locks;
	struct open_file *file;
	int status = task_file(task, &file);

	lock_wait_end(&task->lock_waiter);
	if (status)
		return status;
	if ((request->test || !request->wait) && !task->changed && catch_up_await(task, wanted))
		return TASK_PARKED;
	if (request->test) {
		reply->lock =
			(struct optional_lock){ true, lock_test(client, request->node, wanted) };
		return 0;
	}
	if (wanted->type == LOCK_TYPE_EXCLUSIVE && !wanted->flock && !open_file_is_writable(file))
		return -EBADF;
	if (!task->changed)
		status = take_or_wait(task, request);
	if (!status && wanted->type != LOCK_TYPE_NONE)
		status = await_last_owner(task, open_file_node(file));
	reply->held = (struct optional_flag){ true, lock_is_held(client, request->node, wanted) };
	return status;
}
