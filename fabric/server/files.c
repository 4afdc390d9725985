/* The requests about a file's memory and length. */
#include "fabric/server/internal.h"

#include "fabric/base/memory.h"

#include <fcntl.h>
#include <unistd.h>

/* A file that is being written takes room ahead, so that it seldom has to ask for more. */
#define AHEAD_MIN (64 * KIB)
#define AHEAD_MAX (64 * MIB)
#define AHEAD_SHARE 16 /* of what is free, at most */
#define TAKE_BACK_ROUNDS 8

static int await_idle(struct request *request, struct buffer *buffer)
{
	return buffer->state == BUFFER_IDLE ? 0 : request_park(request, &buffer->waiters);
}

/* Makes the change to an idle buffer. If that has to wait, the next run finds `changed` set. */
static int make_change(struct request *request, struct buffer *buffer, struct change change)
{
	request->changed = buffer->node->id;
	change.by_client = true;
	node_modified(buffer->node);
	buffer_settle(buffer, change);
	return await_idle(request, buffer);
}

/* Takes back the room that other files took ahead. Returns one that has yet to give it up. */
static struct buffer *take_back_room(const struct buffer *needy, bool recall)
{
	struct buffer *awaited = NULL;

	for (struct session *session = needy->server->sessions; session;
	     session = session->hh.next) {
		for (struct hold *hold = session->holds; hold; hold = hold->hh.next) {
			struct buffer *buffer = hold->buffer;

			if (buffer == needy || buffer->kind != BUFFER_POOLED ||
			    buffer->capacity < MAX(buffer->length, buffer->allocated) + page_size())
				continue;
			if (recall && buffer->state == BUFFER_IDLE)
				buffer_settle(buffer, (struct change){ 0 });
			if (buffer->state != BUFFER_IDLE)
				awaited = buffer;
		}
	}
	return awaited;
}

static bool pool_has_room(const struct buffer *buffer, uint64_t size)
{
	return size <= buffer->capacity + pool_free(buffer->server->pool);
}

/* Parks the request if the pool is short of `size` for this buffer, and waiting may help. */
static int await_room(struct request *request, struct buffer *buffer, uint64_t size)
{
	struct buffer *awaited;

	if (!pool_has_room(buffer, size) && request_await_space(request))
		return PARKED;
	if (pool_has_room(buffer, size))
		return 0;
	awaited = take_back_room(buffer, request->rounds++ < TAKE_BACK_ROUNDS);
	if (!awaited)
		return 0;
	/* What is removed meanwhile is worth waiting for too. */
	request->ticket = 0;
	request->swept = false;
	return request_park(request, &awaited->waiters);
}

/* All or nothing. */
static int make_room(struct request *request, struct buffer *buffer, uint64_t size)
{
	if (size <= buffer->capacity)
		return 0;
	if (buffer->kind != BUFFER_POOLED)
		return -ENOSPC;
	if (await_room(request, buffer, size))
		return PARKED;
	if (!pool_has_room(buffer, size))
		return -ENOSPC;
	extents_grow(buffer, size);
	return size <= buffer->capacity ? 0 : -ENOMEM;
}

static int refuse_fixed(struct request *request, const struct node *node)
{
	return request_refuse(request, -EPERM,
	                      "the length of %s is fixed: write to it with dd conv=notrunc",
	                      node->name);
}

int file_resize(struct request *request, struct node *node, uint64_t length)
{
	struct buffer *buffer = node->buffer;
	uint64_t limit = buffer->backing ? buffer->capacity : pool_size(buffer->server->pool);
	int status;

	if (request->changed == node->id)
		return await_idle(request, buffer);
	if (buffer->fixed)
		return length == buffer->length ? 0 : refuse_fixed(request, node);
	if (length > limit)
		return -EFBIG;
	status = await_idle(request, buffer);
	if (!status)
		status = make_room(request, buffer, length);
	if (status)
		return status;
	return make_change(request, buffer, (struct change){ .resize = true, .length = length });
}

static void take_room_ahead(struct buffer *buffer, uint64_t end)
{
	uint64_t ahead = MIN(MAX(end, AHEAD_MIN), AHEAD_MAX);
	uint64_t needed;

	extents_grow(buffer, end);
	needed = buffer->capacity;
	extents_grow(buffer, end + MIN(ahead, pool_free(buffer->server->pool) / AHEAD_SHARE));
	extents_prefault(buffer, needed);
}

static int put_layout(struct request *request, struct hold *hold, uint64_t from)
{
	return request_put(request, "layout", hold_grant(hold, from));
}

static int refuse_shrunk(struct request *request, struct buffer *buffer)
{
	if (!backing_check(buffer))
		return 0;
	return request_refuse(request, -EIO, "the file behind %s has shrunk", buffer->node->name);
}

int file_open(struct request *request, struct node *node)
{
	struct session *session = request->session;
	bool write = request_flag(request, "write"), truncate = request_flag(request, "truncate");
	struct hold *hold;
	int status;

	if (!S_ISREG(node->mode))
		return S_ISDIR(node->mode) ? -EISDIR : -ELOOP;
	if ((write || truncate) && (!session->may_write || !node->buffer->writable))
		return -EACCES;
	if (session->open_count >= OPENS_MAX)
		return request_refuse(request, -ENFILE, "a mount may have %d files of a peer open",
		                      OPENS_MAX);
	/* A new session takes its client's open files over, and the next request relies on it. */
	if (request_flag(request, "again"))
		return hold_open(session, node->buffer, write, &hold);
	status = refuse_shrunk(request, node->buffer);
	if (!status && truncate)
		status = file_resize(request, node, 0);
	if (!status)
		status = await_idle(request, node->buffer);
	if (!status)
		status = hold_open(session, node->buffer, write, &hold);
	if (status)
		return status;

	if (write && !node->buffer->capacity)
		take_room_ahead(node->buffer, 0);
	status = put_layout(request, hold, 0);
	/* Most files never leave their first generation. */
	if (!status && node->buffer->generation > 1)
		status = request_put(request, "generation",
		                     json_integer((json_int_t)node->buffer->generation));
	if (status)
		hold_close(hold, write);
	return status;
}

int serve_open(struct request *request)
{
	struct node *node;
	int status = request_node(request, "node", &node);

	return status ? status : file_open(request, node);
}

int serve_close(struct request *request)
{
	bool write = request_flag(request, "write");
	struct hold *hold;
	int status = request_hold(request, &hold);

	if (status)
		return status;
	if (!(write ? hold->writers : hold->readers))
		return -EBADF;
	if (write)
		buffer_tell(hold->buffer, BUFFER_CLOSED);
	hold_close(hold, write);
	return 0;
}

/* Takes as much room as there is for a write, unless none of the write would fit. */
static int reserve(struct request *request, struct buffer *buffer, uint64_t offset, uint64_t size)
{
	if (buffer->kind != BUFFER_POOLED || offset + size <= buffer->capacity)
		return 0;
	if (await_room(request, buffer, offset + size))
		return PARKED;
	if (pool_has_room(buffer, offset + 1))
		take_room_ahead(buffer, offset + size);
	return 0;
}

int serve_map(struct request *request)
{
	bool append = request_flag(request, "append");
	uint64_t from, offset = 0, size = 0;
	struct buffer *buffer;
	struct hold *hold;
	int status = request_hold(request, &hold);

	if (status)
		return status;
	buffer = hold->buffer;
	if (wire_member_decode(request->message, "from", OFFSET_MAX, &from))
		return -EPROTO;
	wire_member_decode(request->message, "offset", OFFSET_MAX, &offset);
	wire_member_decode(request->message, "size", OFFSET_MAX, &size);
	if ((size || append) && !hold->writers)
		return -EBADF;

	if (await_idle(request, buffer))
		return PARKED;
	if (append && buffer->appender) {
		hold_hurry(buffer->appender);
		return request_park(request, &buffer->waiters);
	}
	status = refuse_shrunk(request, buffer);
	if (!status && size)
		status = reserve(request, buffer, append ? buffer->length : offset, size);
	if (!status)
		status = put_layout(request, hold, from);
	if (!status && append && hold->granted)
		buffer->appender = hold;
	return status;
}

/* Finds the request's hold, or gives -EAGAIN if the layout that it names is void. */
static int granted_hold(const struct request *request, struct hold **hold)
{
	uint64_t grant;
	int status = request_hold(request, hold);

	if (status)
		return status;
	if (wire_member_decode(request->message, "grant", OFFSET_MAX, &grant))
		return -EPROTO;
	return (*hold)->granted && (*hold)->grant == grant ? 0 : -EAGAIN;
}

int serve_extend(struct request *request)
{
	struct buffer *buffer;
	struct hold *hold;
	uint64_t length;
	int status = granted_hold(request, &hold);

	if (status)
		return status;
	buffer = hold->buffer;
	if (wire_member_decode(request->message, "length", OFFSET_MAX, &length))
		return -EPROTO;
	if (!hold->writers)
		return -EBADF;
	if (request_flag(request, "append"))
		hold_end_turn(hold);
	if (length > MAX(hold->reach, buffer->length))
		return -EINVAL;
	/* The write is made again once the tail is clean. */
	if (buffer->tail_dirty && length > buffer->length)
		return -EAGAIN;
	if (length)
		node_modified(buffer->node);
	/* The write's own tag came before its bytes were inside the length. */
	if (length > buffer->length)
		buffer_tell(buffer, BUFFER_WRITTEN);
	buffer->length = MAX(buffer->length, length);
	request->subject = (struct subject){ .complete = true, .node = buffer->node };
	return 0;
}

int serve_scrub(struct request *request)
{
	struct hold *hold;
	int status = granted_hold(request, &hold);

	if (!status && hold->writers)
		buffer_scrub(hold->buffer);
	return status;
}

int serve_recalled(struct request *request)
{
	struct hold *hold;
	int status = granted_hold(request, &hold);

	if (!status && hold->recalled)
		hold_revoke(hold, true);
	return status;
}

int serve_allocate(struct request *request)
{
	bool zero = request_flag(request, "zero"),
	     keep_length = request_flag(request, "keep_length");
	struct change change = { .only_grow = true };
	uint64_t offset, size;
	struct buffer *buffer;
	struct hold *hold;
	int status = request_hold(request, &hold);

	if (status)
		return status;
	buffer = hold->buffer;
	if (wire_member_decode(request->message, "offset", OFFSET_MAX, &offset) ||
	    wire_member_decode(request->message, "size", OFFSET_MAX - offset, &size))
		return -EPROTO;
	if (!hold->writers)
		return -EBADF;
	if (await_idle(request, buffer))
		return PARKED;
	if (request->changed)
		return refuse_shrunk(request, buffer);
	change.resize = !keep_length && offset + size > buffer->length;
	if (change.resize && buffer->fixed)
		return refuse_fixed(request, buffer->node);

	if (request_flag(request, "reserve") || change.resize) {
		status = make_room(request, buffer, offset + size);
		if (status)
			return status;
		buffer->allocated = MAX(buffer->allocated, offset + size);
		node_changed(buffer->node);
	}
	if (!zero && !change.resize)
		return 0;
	change.length = offset + size;
	if (zero) {
		change.zero_from = offset;
		change.zero_to = MIN(offset + size, buffer->length);
	}
	status = make_change(request, buffer, change);
	return status ? status : refuse_shrunk(request, buffer);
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
	struct request *request = context;
	struct server *server = request->session->server;

	request->job = NULL;
	request->job_status = *(const int *)data;
	request_park(request, &server->ready);
	requests_run_ready(server);
}

int serve_sync(struct request *request)
{
	struct hold *hold;
	int fd, status = request_hold(request, &hold);

	if (status)
		return status;
	if (request->changed)
		return request->job_status;
	if (hold->writers)
		buffer_tell(hold->buffer, BUFFER_SYNCED);
	if (hold->buffer->kind != BUFFER_FILE || !hold->buffer->writable ||
	    !request->session->may_write)
		return 0;
	fd = fcntl(hold->buffer->backing->fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -ENFILE;
	request->job = job_start(request->session->server->loop, write_back, &fd, sizeof(fd),
	                         on_written_back, request);
	if (!request->job) {
		close(fd);
		return -ENOMEM;
	}
	request->changed = hold->buffer->node->id;
	return PARKED;
}
