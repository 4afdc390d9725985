/* The handlers by which a peer is a volume's head, or one of its members. */
#include "fabric/server/custody.h"
#include "fabric/server/task.h"
#include "fabric/volume/volume.h"

#include <errno.h>
#include <string.h>

#define MEMBERS_PER_REPLY 128

int serve_visit(struct task *task, const struct visit_request *request, struct visit_reply *reply)
{
	int status = open_files_visit(task->caller->files, request->number, reply,
	                              &task->outcome->advice);

	return status == -EAGAIN
	               ? task_park(task, buffers_volume_waiters(task->caller->store->buffers))
	               : status;
}

/* How much of the file's data each member has, by its number. */
static uint64_t *tally(const struct volume *volume, const struct buffer *buffer)
{
	uint64_t *bytes = calloc(VOLUME_MEMBERS_MAX + 1, sizeof(*bytes));
	struct piece piece = { 0 };

	while (bytes && buffer &&
	       (piece = extents_next(buffer_extents(buffer), piece.offset + piece.span.size))
	               .span.size)
		if (!piece.preallocated)
			volume_tally(volume, (uintptr_t)piece.span.memory, piece.span.size, bytes);
	return bytes;
}

int serve_members(struct task *task, const struct members_request *request,
                  struct members_reply *reply)
{
	const struct volume *volume = task_volume(task);
	struct member_list *list = &reply->members;
	uint64_t *bytes = NULL;
	struct node *node = NULL;

	if (request->node && task_node(task, &node))
		return -ESTALE;
	if (!volume)
		return 0;
	list->items = calloc(MEMBERS_PER_REPLY, sizeof(*list->items));
	if (!list->items || (node && !(bytes = tally(volume, node_buffer(node)))))
		return -ENOMEM;
	for (uint64_t number = request->after + 1;
	     list->count < MEMBERS_PER_REPLY &&
	     volume_describe(volume, number, &list->items[list->count]);
	     number++) {
		number = list->items[list->count].number;
		if (bytes)
			list->items[list->count].used = bytes[number];
		list->count += !bytes || bytes[number];
	}
	free(bytes);
	return 0;
}

int serve_doubt(struct task *task, const struct doubt_request *request,
                struct doubt_reply *reply UNUSED)
{
	struct open_file *file;
	int status = task_file(task, &file);

	if (!status)
		buffer_doubt(node_buffer(open_file_node(file)), request->offset,
		             request->offset + request->size);
	return status;
}

/* There is no recall, because the head has seen to it that no client is using the range. */
static int treat(struct task *task, uint64_t from, uint64_t size,
                 void (*action)(struct pool *, struct span))
{
	struct pool *pool = buffers_pool(task->caller->store->buffers);
	const struct buffer *buffer;
	struct open_file *file;
	int status = task_file(task, &file);

	if (status)
		return status;
	buffer = node_buffer(open_file_node(file));
	if (!open_file_is_writable(file) || buffer_backing(buffer) || pool_volume(pool))
		return -EBADF;
	if (from > buffer_length(buffer) || size > buffer_length(buffer) - from)
		return -ESTALE;
	for (uint64_t to = from + size; from < to;) {
		struct piece piece = extents_next(buffer_extents(buffer), from);

		if (piece.offset != from)
			return -ESTALE;
		piece.span.size = MIN(piece.span.size, to - from);
		action(pool, piece.span);
		from += piece.span.size;
	}
	return 0;
}

int serve_wipe(struct task *task, const struct wipe_request *request,
               struct wipe_reply *reply UNUSED)
{
	struct wipe_range range;
	int status = custody_check_head(task);

	if (request->ranges.size % sizeof(range) ||
	    request->ranges.size > WIPE_RANGES_MAX * sizeof(range))
		return -EPROTO;
	for (size_t at = 0; at < request->ranges.size && !status; at += sizeof(range)) {
		memcpy(&range, request->ranges.data + at, sizeof(range));
		status = treat(task, le64toh(range.offset), le64toh(range.size), pool_zero);
	}
	return status;
}

int serve_warm(struct task *task, const struct warm_request *request,
               struct warm_reply *reply UNUSED)
{
	return custody_check_head(task)
	               ?: treat(task, request->offset, request->size, pool_prefault);
}
