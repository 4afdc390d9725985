/* The handlers for a file's memory and length. */
#include "fabric/server/serve_files.h"
#include "fabric/server/custody.h"
#include "fabric/volume/volume.h"

#include <errno.h>

#define RECLAIM_ROUNDS_MAX 8

static struct buffer *buffer_of(const struct open_file *file)
{
	return node_buffer(open_file_node(file));
}

/* Makes the change to an idle buffer. If that has to wait, the next run finds `changed` set. */
static int make_change(struct task *task, struct node *node, struct buffer_change change)
{
	task->changed = node_id(node);
	change.by_client = true;
	node_written(node);
	buffer_change(node_buffer(node), change);
	return task_await_idle(task, node_buffer(node));
}

/* Parks the task if the pool is too short for that range, and waiting may help. */
static int await_room(struct task *task, struct buffer *buffer, uint64_t from, uint64_t to)
{
	struct buffer *awaited;

	if (buffer_backing(buffer) || buffer_can_fill(buffer, from, to))
		return 0;
	if (task_await_space(task))
		return TASK_PARKED;
	awaited = buffer_reclaim_for(buffer, from, to, task->reclaim_rounds++ < RECLAIM_ROUNDS_MAX);
	if (!awaited)
		return 0;
	/* What is removed meanwhile is worth waiting for too. */
	task->wanted_space_at = task->zeroing_mark = task->freeing_mark = 0;
	task->freed_removed = false;
	return task_park(task, buffer_waiters(awaited));
}

/* For a request that finds no room. ENOSPC is to mean that a volume is full. */
static int check_members(struct task *task)
{
	return task_volume(task) && volume_has_absentee(task_volume(task))
	               ? task_refuse(task, -EIO, "there is no room while a member is away")
	               : 0;
}

/* Commits memory for all of the range, or for none. Afterwards the node may be changed. */
static int reserve(struct task *task, struct node *node, uint64_t from, uint64_t to)
{
	struct buffer *buffer = node_buffer(node);

	if (await_room(task, buffer, from, to))
		return TASK_PARKED;
	if (!buffer_can_fill(buffer, from, to))
		return (buffer_backing(buffer) ? 0 : check_members(task)) ?: -ENOSPC;
	return task_await_leases(task, node) ?: buffer_reserve(buffer, from, to);
}

/*
 * A client of protocol 1 takes a file to have memory up to its length. A reader borrows it. What a
 * writer gets stays, since it writes there without telling us where.
 */
static int fill_holes(struct task *task, struct node *node, bool write)
{
	struct buffer *buffer = node_buffer(node);
	const struct extents *extents = buffer_extents(buffer);
	uint64_t length = buffer_length(buffer);
	int status;

	if (!task_is_version_1(task) || buffer_backing(buffer) ||
	    (write ? extents_seek(extents, 0, length, true) == length
	           : !extents_missing(extents, 0, length)))
		return 0;
	status = write ? reserve(task, node, 0, length) : await_room(task, buffer, 0, length);
	if (!status && buffer_can_fill(buffer, 0, length))
		buffer_fill(buffer, 0, length);
	if (status == TASK_PARKED || (!status && !extents_missing(extents, 0, length)))
		return status;
	return task_refuse(
		task, -ENOSPC,
		"%s has holes, and the pool has no room to fill them: upgrade this client",
		node_name(node));
}

static int refuse_fixed(struct task *task, const struct node *node)
{
	return task_refuse(task, -EPERM,
	                   "the length of %s is fixed: write to it with dd conv=notrunc",
	                   node_name(node));
}

static int refuse_shrunk(struct task *task, const struct node *node)
{
	if (!node_is_declared(node) || !backing_has_shrunk(buffer_backing(node_buffer(node))))
		return 0;
	return task_refuse(task, -EIO, "the file behind %s has shrunk", node_name(node));
}

int file_resize(struct task *task, struct node *node, uint64_t length)
{
	struct buffer *buffer = node_buffer(node);
	bool dense = task_is_version_1(task) && !buffer_backing(buffer) &&
	             length > buffer_length(buffer);
	int status;

	if (task->changed == node_id(node))
		return task_await_idle(task, buffer);
	if (buffer_traits(buffer)->fixed)
		return length == buffer_length(buffer) ? 0 : refuse_fixed(task, node);
	if (length > (dense ? pool_size(buffers_pool(task->caller->store->buffers))
	                    : buffer_capacity(buffer)))
		return -EFBIG;
	status = custody_check_change(task, node) ?: task_await_idle(task, buffer) ?: reserve(task, node, 0, dense ? length : 0);
	if (status)
		return status;
	return make_change(task, node, (struct buffer_change){ .resize = true, .length = length });
}

int file_recall_writers(struct task *task, struct node *node)
{
	struct buffer *buffer = node_buffer(node);

	if (task->last_grant)
		return task_await_idle(task, buffer);
	if (!open_files_others_write(task->caller->files, buffer))
		return 0;
	if (task_await_idle(task, buffer))
		return TASK_PARKED;
	task->last_grant = open_files_last_grant(task->caller->files);
	buffer_change(buffer, (struct buffer_change){ 0 });
	return task_await_idle(task, buffer);
}

/* Due before a layout is granted. */
static int await_repair(struct task *task, const struct buffer *buffer, bool write)
{
	return buffer_is_frozen(buffer, write)
	               ? task_park(task, buffers_volume_waiters(task->caller->store->buffers))
	               : 0;
}

static int check_open(struct task *task, const struct node *node,
                      const struct open_request *request)
{
	const struct buffer *buffer = node_buffer(node);

	if (is_special_type(node_mode(node)))
		return -ENXIO;
	if (!buffer)
		return S_ISDIR(node_mode(node)) ? -EISDIR : -ELOOP;
	if ((request->write || request->truncate) &&
	    (!task->caller->client->shown.may_write || !buffer_traits(buffer)->writable))
		return -EACCES;
	if (open_files_count(task->caller->files) >= OPENS_MAX)
		return task_refuse(task, -ENFILE, "a mount may have %d files of a peer open",
		                   OPENS_MAX);
	return 0;
}

static int prepare_open(struct task *task, struct node *node, const struct open_request *request)
{
	const struct open_file *earlier = open_file_find(task->caller->files, node);
	bool writable = request->write || (earlier && open_file_is_writable(earlier));
	int status = refuse_shrunk(task, node);

	if (!status && request->truncate)
		status = file_resize(task, node, 0);
	if (!status && writable)
		status = custody_check_change(task, node) ?: task_await_leases(task, node);
	if (!status)
		status = task_await_idle(task, node_buffer(node))
		                 ?: await_repair(task, node_buffer(node), writable);
	return status ?: fill_holes(task, node, writable);
}

int file_open(struct task *task, struct node *node, const struct open_request *request,
              struct open_reply *reply)
{
	struct buffer *buffer = node_buffer(node);
	int status = check_open(task, node, request);
	struct open_file *file;

	/* A new session takes its client's open files over, and the next request relies on it. */
	if (!status && !request->again)
		status = prepare_open(task, node, request);
	if (status)
		return status;
	file = open_file_open(task->caller->files, node, request->write);
	if (!file || request->again)
		return file ? 0 : -ENOMEM;

	task_offer_lease(task, node);
	/* A request that has made the file cannot wait for a chunk that is frozen. */
	if (request->write && !buffer_length(buffer) && !buffer_extents(buffer)->all.count &&
	    !(task_volume(task) && volume_freezes(task_volume(task), true)))
		buffer_prepare_write(buffer, 0, 0);
	status = open_file_grant(file, (struct layout_range){ .read_ahead = true }, &reply->layout,
	                         &task->outcome->advice);
	if (status)
		open_file_close(file, request->write);
	/* Most files never leave their first generation. */
	else if (buffer_generation(buffer)->value > 1)
		reply->generation = buffer_generation(buffer)->value;
	return status;
}

int serve_open(struct task *task, const struct open_request *request, struct open_reply *reply)
{
	struct node *node;

	return task_node(task, &node) ?: file_open(task, node, request, reply);
}

int serve_close(struct task *task, const struct close_request *request,
                struct close_reply *reply UNUSED)
{
	struct open_file *file;
	int status = task_file(task, &file);

	if (status)
		return status;
	/* A guest's file is closed when its mount says so. */
	if (request->write && open_file_is_writable(file) && !task->caller->client->guest)
		buffer_notify(buffer_of(file), BUFFER_CLOSED);
	return open_file_close(file, request->write);
}

/* Takes as much room as there is for a write, unless none of the write would fit. */
static int prepare_write(struct task *task, struct node *node, uint64_t offset, uint64_t size)
{
	struct buffer *buffer = node_buffer(node);
	uint64_t length = buffer_length(buffer), to = MIN(offset + size, OFFSET_MAX);
	uint64_t from = task_is_version_1(task) ? MIN(offset, length) : offset;
	bool fills_hole = extents_seek(buffer_extents(buffer), from, to, true) < MIN(to, length);

	if (!size || buffer_backing(buffer) ||
	    (!fills_hole && !extents_missing(buffer_extents(buffer), from, to)))
		return 0;
	if (await_room(task, buffer, from, to))
		return TASK_PARKED;
	if (!buffer_can_fill(buffer, from, offset + 1))
		return check_members(task);
	buffer_prepare_write(buffer, from, to);
	return 0;
}

/* A client that lacks an extent which was already there is likely to lack the next ones too. */
static struct layout_range range_of(const struct map_request *request, const struct buffer *buffer)
{
	uint64_t length = buffer_length(buffer);
	struct layout_range range = { request->from, request->to, false };

	if (request->append)
		range = (struct layout_range){ MAX(request->from, length), length + request->size,
			                       false };
	range.read_ahead = extents_next(buffer_extents(buffer), range.from).offset == range.from;
	return range;
}

int serve_map(struct task *task, const struct map_request *request, struct map_reply *reply)
{
	struct wait_queue *others;
	struct layout_range range;
	struct node *node;
	struct open_file *file;
	struct buffer *buffer;
	int status = task_file(task, &file);

	if (status)
		return status;
	buffer = buffer_of(file);
	if ((request->size || request->append) && !open_file_is_writable(file))
		return -EBADF;
	if (task_await_idle(task, buffer))
		return TASK_PARKED;
	if (request->append && open_file_await_append_lock(file))
		return task_park(task, buffer_waiters(buffer));
	node = open_file_node(file);
	if (open_file_is_writable(file) && custody_check_change(task, node))
		return -EPERM;
	/* A new session took the file over without recalling the leases on it. */
	others = open_file_is_writable(file) ? leases_recall(node, task->caller->holder) : NULL;
	if (others)
		return task_park(task, others);
	range = task_is_version_1(task) ? (struct layout_range){ .from = request->from }
	                                : range_of(request, buffer);
	status = refuse_shrunk(task, node) ?: fill_holes(task, node, open_file_is_writable(file));
	if (!status)
		status = prepare_write(task, node,
		                       request->append ? buffer_length(buffer) : request->offset,
		                       request->size);
	if (!status)
		status = await_repair(task, buffer, open_file_is_writable(file))
		                 ?: open_file_grant(file, range, &reply->layout,
		                                    &task->outcome->advice);
	if (!status && request->append)
		open_file_take_append_lock(file);
	return status;
}

/* Finds the request's file, or gives -EAGAIN if the layout that it names is void. */
static int granted_file(const struct task *task, uint64_t grant, struct open_file **file)
{
	return task_file(task, file) ?: open_file_has_grant(*file, grant) ? 0 : -EAGAIN;
}

int serve_copy(struct task *task, const struct copy_request *request,
               struct copy_reply *reply UNUSED)
{
	struct open_file *file;
	int status = granted_file(task, request->grant, &file);

	if (!status)
		status = refuse_shrunk(task, open_file_node(file));
	return status ?: open_file_copy(file, request->offset, request->size, request->write);
}

int serve_extend(struct task *task, const struct extend_request *request,
                 struct extend_reply *reply UNUSED)
{
	struct open_file *file;
	int status = granted_file(task, request->grant, &file);
	struct node *node;
	bool grows;

	if (status)
		return status;
	node = open_file_node(file);
	if (!open_file_is_writable(file))
		return -EBADF;
	if (request->append)
		open_file_release_append_lock(file);
	if (request->length > open_file_reach(file))
		return -EINVAL;
	grows = request->length > buffer_length(buffer_of(file));
	/* On -EAGAIN the client makes the write again, once the tail is clean. */
	status = buffer_extend(buffer_of(file), request->offset, request->length);
	if (status)
		return status;
	if (request->length)
		node_written(node);
	/* The write's own tag came before its bytes were inside the length. */
	if (grows)
		buffer_notify(buffer_of(file), BUFFER_WRITTEN);
	return 0;
}

int serve_scrub(struct task *task, const struct scrub_request *request,
                struct scrub_reply *reply UNUSED)
{
	struct open_file *file;
	int status = granted_file(task, request->grant, &file);

	if (!status && open_file_is_writable(file))
		buffer_scrub(buffer_of(file));
	return status;
}

int serve_recalled(struct task *task, const struct recalled_request *request,
                   struct recalled_reply *reply UNUSED)
{
	struct open_file *file;
	int status = granted_file(task, request->grant, &file);

	if (!status)
		open_file_give_up_grant(file);
	return status;
}

static int allocate(struct task *task, struct node *node, const struct allocate_request *request)
{
	struct buffer *buffer = node_buffer(node);
	uint64_t end = request->offset + request->size;
	struct buffer_change change = { .resize = !request->keep_length &&
		                                  end > buffer_length(buffer),
		                        .only_grow = true,
		                        .length = end };
	bool reserves = request->reserve || change.resize, dense = task_is_version_1(task);
	int status;

	if (change.resize && buffer_traits(buffer)->fixed)
		return refuse_fixed(task, node);
	status = reserve(task, node, dense ? 0 : request->offset, reserves ? end : 0);
	if (status)
		return status;
	if (reserves)
		node_changed(node);
	if (request->zero) {
		change.zero_from = request->offset;
		change.punch = !reserves && !dense && !buffer_backing(buffer);
		change.zero_to = change.punch ? end : MIN(end, buffer_length(buffer));
	}
	return request->zero || change.resize
	               ? make_change(task, node, change) ?: refuse_shrunk(task, node)
	               : 0;
}

int serve_allocate(struct task *task, const struct allocate_request *request,
                   struct allocate_reply *reply UNUSED)
{
	struct open_file *file;
	int status = task_file(task, &file);

	if (status)
		return status;
	if (request->size > OFFSET_MAX - request->offset)
		return -EPROTO;
	if (!open_file_is_writable(file))
		return -EBADF;
	if (task_await_idle(task, buffer_of(file)))
		return TASK_PARKED;
	return task->changed ? refuse_shrunk(task, open_file_node(file)) : custody_check_change(task, open_file_node(file)) ?: allocate(task, open_file_node(file), request);
}
