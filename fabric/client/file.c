/* Open files. */
#include "fabric/client/internal.h"

#include <fcntl.h>

static void notify_closed(struct peer *peer, uint64_t node, bool write)
{
	peer_notify(peer,
	            json_pack("{sssIso*}", "op", "close", NODE(node), "write", wire_flag(write)));
}

static void file_free(struct file *file)
{
	struct locker *locker, *next;

	DL_FOREACH_SAFE(file->lockers, locker, next)
		free(locker);
	HASH_DEL(file->peer->files, file);
	peer_put(file->peer);
	free(file->extents);
	free(file);
}

static struct handle *handle_create(struct peer *peer, uint64_t node, bool write)
{
	struct handle *handle = calloc(1, sizeof(*handle));
	struct file *file;

	HASH_FIND(hh, peer->files, &node, sizeof(node), file);
	if (handle && !file) {
		file = malloc(sizeof(*file));
		if (file)
			*file = (struct file){ .peer = peer,
				               .node = node,
				               .restarts = peer->status.restarts };
		if (file && !hash_add(hh, peer->files, &file->node, sizeof(file->node), file)) {
			free(file);
			file = NULL;
		}
		if (file)
			peer_hold(peer);
	}
	if (!handle || !file) {
		free(handle);
		return NULL;
	}
	*handle = (struct handle){
		.file = file, .number = peer->next_handle++, .write = write, .references = 1
	};
	DL_APPEND(file->handles, handle);
	file->writers += write;
	return handle;
}

void handle_put(struct handle *handle)
{
	struct file *file = handle->file;

	if (--handle->references)
		return;
	files_report_modified(file->peer);
	notify_closed(file->peer, file->node, handle->write);
	if (handle->write && !--file->writers)
		layout_end_writing(file);
	DL_DELETE(file->handles, handle);
	free(handle);
	if (!file->handles)
		file_free(file);
}

void handle_close(struct handle *handle)
{
	lockers_close(handle);
	handle_put(handle);
}

struct peer *handle_peer(const struct handle *handle)
{
	return handle->file->peer;
}

int handle_check(const struct handle *handle)
{
	const struct file *file = handle->file;

	if (file->restarts != file->peer->status.restarts)
		return -ESTALE;
	if (file->peer->status.state == PEER_DOWN)
		return -EHOSTDOWN;
	return file->lost_locks && handle->number < file->lost_before ? -EIO : 0;
}

static int decode_opened(struct call *call, const json_t *reply, struct result *result)
{
	bool write = call->flags & CALL_WRITER;
	uint64_t node = call->node, generation = 1;
	struct layout layout;
	int status = 0;

	if (result->status)
		return 0;
	if (call->name) {
		if (decode_attributes(call, reply, result) || !S_ISREG(result->attributes.mode))
			return -EPROTO;
		node = result->attributes.node;
	}
	if (wire_layout_decode(json_object_get(reply, "layout"), &layout))
		return -EPROTO;
	result->handle = handle_create(call->peer, node, write);
	if (!result->handle) {
		notify_closed(call->peer, node, write);
		return -ENOMEM;
	}
	wire_member_decode(reply, "generation", OFFSET_MAX, &generation);
	result->handle->file->generation = MAX(result->handle->file->generation, generation);
	handle_catch_up(result->handle);
	status = layout_accept(result->handle->file, call, &layout);
	if (status || !call->waiter) {
		handle_put(result->handle);
		result->handle = NULL;
	}
	return status;
}

static void start_open(struct call call, int flags)
{
	bool write = (flags & O_ACCMODE) != O_RDONLY;

	if (json_object_set_new(call.message, "write", json_boolean(write)) ||
	    ((flags & O_TRUNC) && json_object_set_new(call.message, "truncate", json_true())) ||
	    ((flags & O_EXCL) && json_object_set_new(call.message, "exclusive", json_true())) ||
	    ((flags & O_CREAT) && json_object_set_new(call.message, "open", json_true()))) {
		json_decref(call.message);
		call.message = NULL;
	}
	call.flags = (flags & (O_CREAT | O_TRUNC) ? 0 : CALL_REPEATABLE) |
	             (flags & O_TRUNC ? CALL_ERASES : 0) | (write ? CALL_WRITER : 0);
	call.decode = decode_opened;
	call_start(call);
}

void peer_open(struct peer *peer, uint64_t node, int flags, struct waiter *waiter)
{
	start_open((struct call){ .peer = peer,
	                          .message = json_pack("{sssI}", "op", "open", NODE(node)),
	                          .node = node,
	                          .waiter = waiter },
	           flags & (O_ACCMODE | O_TRUNC));
}

void peer_create(struct peer *peer, const struct new_node *node, int flags, struct waiter *waiter)
{
	struct call call = { .peer = peer, .waiter = waiter };

	if (describe_making(&call, node))
		start_open(call, flags | O_CREAT);
}

void handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t size,
                     struct waiter *waiter)
{
	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) {
		waiter_fail(waiter, -EOPNOTSUPP);
		return;
	}
	call_start((struct call){
		.peer = handle->file->peer,
		.flags = CALL_ERASES,
		.message = json_pack("{sssIsIsIsbsbsb}", "op", "allocate", NODE(handle->file->node),
	                             "offset", (json_int_t)offset, "size", (json_int_t)size,
	                             "keep_length", mode & FALLOC_FL_KEEP_SIZE, "reserve",
	                             !(mode & FALLOC_FL_PUNCH_HOLE), "zero",
	                             mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)),
		.handle = handle,
		.waiter = waiter,
	});
}

void handle_sync(struct handle *handle, struct waiter *waiter)
{
	call_start((struct call){
		.peer = handle->file->peer,
		.flags = CALL_REPEATABLE | (handle->file->fixed ? CALL_SLOW : 0),
		.message = json_pack("{sssI}", "op", "sync", NODE(handle->file->node)),
		.handle = handle,
		.waiter = waiter,
	});
}

static int decode_generation(struct call *call, const json_t *reply, struct result *result)
{
	struct file *file = call->handle->file;

	if (result->status)
		return 0;
	if (wire_member_decode(reply, "generation", OFFSET_MAX, &result->generation))
		return -EPROTO;
	file->generation = MAX(file->generation, result->generation);
	return 0;
}

void handle_watch(struct handle *handle, uint64_t after, struct waiter *waiter)
{
	int status = handle_check(handle);

	if (status) {
		waiter_fail(waiter, status);
		return;
	}
	call_start((struct call){
		.peer = handle->file->peer,
		.flags = CALL_REPEATABLE | (after ? CALL_PATIENT : 0),
		.message = json_pack("{sssIsI}", "op", "watch", NODE(handle->file->node), "after",
	                             (json_int_t)MIN(after, OFFSET_MAX)),
		.handle = handle,
		.decode = decode_generation,
		.waiter = waiter,
	});
}

bool handle_is_fixed(const struct handle *handle)
{
	return handle->file->fixed;
}

uint64_t handle_seen(const struct handle *handle)
{
	return handle->seen;
}

void handle_catch_up(struct handle *handle)
{
	handle->seen = handle->file->generation;
}

/*
 * A write inside the length sends no message, so the peer does not see it. It is told before our
 * next call, and with the next heartbeat at the latest.
 */
void file_mark_modified(struct file *file)
{
	if (!file->prev)
		DL_APPEND(file->peer->modified, file);
}

void files_report_modified(struct peer *peer)
{
	while (peer->modified) {
		struct file *file = peer->modified;

		DL_DELETE(peer->modified, file);
		file->prev = NULL;
		lease_interrupt(&peer->lease);
		peer_notify(peer,
		            json_pack("{sssIsb}", "op", "set", NODE(file->node), "mtime", true));
	}
}

void files_open_again(struct peer *peer)
{
	for (struct file *file = peer->files; file; file = file->hh.next) {
		struct handle *handle;

		DL_FOREACH(file->handles, handle)
			if (file->restarts == peer->status.restarts)
				peer_notify(peer,
				            json_pack("{sssIsbsb}", "op", "open", NODE(file->node),
				                      "write", handle->write, "again", true));
	}
}

void files_free(struct peer *peer)
{
	while (peer->files) {
		struct handle *handle, *next;

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		DL_FOREACH_SAFE(peer->files->handles, handle, next)
			free(handle);
		file_free(peer->files);
	}
}
