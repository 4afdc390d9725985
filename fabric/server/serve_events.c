/* The handlers by which clients and a buffer's owner learn of each other's changes. */
#include "fabric/server/task.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int serve_wrote(struct task *task, const struct wrote_request *request UNUSED,
                struct wrote_reply *reply UNUSED)
{
	struct open_file *file;
	int status = task_file(task, &file);

	if (!status && open_file_is_writable(file))
		buffer_notify(node_buffer(open_file_node(file)), BUFFER_WRITTEN);
	return status;
}

int serve_watch(struct task *task, const struct watch_request *request, struct watch_reply *reply)
{
	struct open_file *file;
	struct buffer *buffer;
	int status = task_file(task, &file);

	if (status)
		return status;
	buffer = node_buffer(open_file_node(file));
	reply->generation = buffer_generation(buffer)->value;
	reply->updates = buffer_generation(buffer)->updates;
	reply->updating = buffer_generation(buffer)->updating;
	if (reply->generation > request->after && !(request->stable && reply->updating))
		return 0;
	if (!task->cancellable && task->caller->task_count > CANCELLABLE_TASKS_MAX)
		return task_refuse(task, -ENFILE,
		                   "a client may wait for %d files and locks of a peer",
		                   CANCELLABLE_TASKS_MAX);
	task->cancellable = true;
	return task_park(task, &buffer_generation(buffer)->watchers);
}

/* Takes a descriptor, and leaves a status in its place. */
static void write_back(void *data)
{
	int *slot = data, fd = *slot;

	*slot = fdatasync(fd) ? -errno : 0;
	close(fd);
}

static void on_written_back(void *context, const void *data)
{
	struct task *task = context;

	task->job = NULL;
	task->job_status = *(const int *)data;
	scheduler_wake(task->caller->store->scheduler, &task->wait);
}

int serve_sync(struct task *task, const struct sync_request *request,
               struct sync_reply *reply UNUSED)
{
	struct open_file *file;
	struct buffer *buffer;
	int fd, status = task_file(task, &file);

	if (status || task->changed)
		return status ?: task->job_status;
	buffer = node_buffer(open_file_node(file));
	if (open_file_is_writable(file))
		buffer_notify(buffer, BUFFER_SYNCED);
	fd = buffer_backing(buffer) ? backing_dirty_file(buffer_backing(buffer)) : -1;
	if (fd < 0 || !task->caller->client->shown.may_write)
		return 0;
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (fd >= 0)
		task->job = job_start(task->caller->store->loop, write_back, &fd, sizeof(fd),
		                      on_written_back, task);
	if (task->job) {
		task->changed = request->node;
		return TASK_PARKED;
	}
	status = task_refuse(task, errno == EMFILE || errno == ENFILE ? -ENFILE : -ENOMEM,
	                     "the peer cannot start to write the file back: %m");
	if (fd >= 0)
		close(fd);
	return status;
}
