/*
 * The life of one read or write.
 *
 *   queued -> admitted -> [ask for the layout] -> transfer -> [raise the length] -> done
 *
 * The steps in brackets are skipped inside the known length. An io that loses its connection or
 * its grant starts again, which is safe because its caller has not yet been answered, and because
 * the peer zeroes whatever it left past the length.
 */
#include "fabric/client/internal.h"

/* Transfers that may fail, each costing a connection, before the io does. */
#define FAILURES_MAX 3

static struct peer *peer_of(const struct io *io)
{
	return io->handle->file->peer;
}

static bool may_extend(const struct io *io)
{
	return io->write && io->mode != WRITE_INSIDE;
}

static json_t *extend_request(const struct io *io, uint64_t grant, uint64_t length)
{
	return json_pack("{sssIsIsIso*}", "op", "extend", NODE(io->handle->file->node), "grant",
	                 (json_int_t)grant, "length", (json_int_t)length, "append",
	                 wire_flag(io->turn));
}

/* Has the peer zero what the io may have left past the length. */
static void ask_for_scrub(const struct io *io)
{
	peer_notify(peer_of(io), json_pack("{sssIsI}", "op", "scrub", NODE(io->handle->file->node),
	                                   "grant", (json_int_t)io->grant));
}

static void count(const struct io *io, int status)
{
	struct peer_status *counters = &peer_of(io)->status;

	if (status) {
		counters->errors++;
	} else if (io->write) {
		counters->writes++;
		counters->written_bytes += io->size;
		histogram_add(&counters->write_latency, clock_now() - io->started);
	} else {
		counters->reads++;
		counters->read_bytes += io->size;
		histogram_add(&counters->read_latency, clock_now() - io->started);
	}
}

void io_finish(struct io *io, int status)
{
	struct client *client = peer_of(io)->client;
	struct result result = {
		.status = status,
		.size = io->write && io->mode == WRITE_INSIDE ? io->asked : io->size,
		.data = io->data,
	};

	if (io->turn)
		peer_notify(peer_of(io), extend_request(io, io->turn, 0));
	count(io, status);
	if (io->waiter) {
		waiter_finish(io->waiter, &result);
	} else if (io->write) {
		io->handle->file->orphans--;
		peer_of(io)->orphans--;
		timer_ensure(&peer_of(io)->unblock, 0);
	}
	share_leave(io);
	handle_put(io->handle);
	free(io);
	share_admit(client);
}

void io_abandon(struct io *io)
{
	io->waiter = NULL;
	io->handle->file->orphans += io->write;
	peer_of(io)->orphans += io->write;
	if (!io->asking && !io->transferring)
		io_finish(io, -EINTR);
}

static void ask(struct io *io, json_t *message, unsigned flags, typeof(decode_attributes) *decode)
{
	io->asking = true;
	call_start((struct call){ .peer = peer_of(io),
	                          .flags = flags | CALL_PATIENT,
	                          .message = message,
	                          .node = io->handle->file->node,
	                          .decode = decode,
	                          .context = io });
}

/* An io may have lost its admission while it waited for a reply. */
static void resume(struct io *io, int status)
{
	io->asking = false;
	if (status || !io->waiter)
		io_finish(io, status ? status : -EINTR);
	else if (io->admitted)
		io_advance(io);
	else
		share_admit(peer_of(io)->client);
}

static void clip(struct io *io, uint64_t end)
{
	io->size = end > io->offset ? MIN(io->size, end - io->offset) : 0;
}

static int on_mapped(struct call *call, const json_t *reply, struct result *result)
{
	struct io *io = call->context;
	struct layout layout;
	int verdict = 0;

	if (!result->status)
		verdict = wire_layout_decode(json_object_get(reply, "layout"), &layout);
	if (!result->status && !verdict) {
		verdict = layout_accept(io->handle->file, call, &layout);
		if (io->asks_turn) {
			io->turn = layout.grant;
			io->offset = layout.length;
		}
		clip(io, may_extend(io) ? layout.capacity : layout.length);
		if (may_extend(io) && !io->size)
			result->status = -ENOSPC;
	}
	resume(io, verdict ? -EIO : result->status);
	return verdict;
}

static void ask_for_layout(struct io *io)
{
	const struct file *file = io->handle->file;
	bool continues = file->grant && (file->writable || !file->writers);

	io->asks_turn = io->mode == WRITE_APPEND && !io->turn;
	ask(io,
	    json_pack("{sssIsIsIsIso*}", "op", "map", NODE(file->node), "from",
	              (json_int_t)(continues ? file->mapped : 0), "offset", (json_int_t)io->offset,
	              "size", (json_int_t)(may_extend(io) ? io->size : 0), "append",
	              wire_flag(io->asks_turn)),
	    CALL_REPEATABLE, on_mapped);
}

static bool can_transfer(const struct io *io)
{
	const struct file *file = io->handle->file;

	if (!file->grant || (io->write && !file->writable) ||
	    (io->mode == WRITE_APPEND && !io->turn))
		return false;
	return io->offset + io->size <=
	       (may_extend(io) ? file->mapped : MIN(file->mapped, file->length));
}

void io_advance(struct io *io)
{
	const struct file *file = io->handle->file;
	int status = handle_check(io->handle);

	if (file->grant && io->turn != file->grant)
		io->turn = 0;
	if (file->grant && file->fixed && !may_extend(io))
		clip(io, file->length);

	if (status || !io->size)
		io_finish(io, status);
	else if (can_transfer(io))
		io_transfer(io);
	else
		ask_for_layout(io);
}

static int on_extended(struct call *call, const json_t *reply, struct result *result)
{
	struct io *io = call->context;
	struct file *file = io->handle->file;
	/* With the session gone, nobody knows whether an append took place. */
	bool again = reply ? result->status == -EAGAIN
	                   : result->status == -EIO && io->mode != WRITE_APPEND;

	io->turn = 0;
	if (!result->status && file->grant == io->grant)
		file->length = MAX(file->length, io->offset + io->size);
	if (result->status && !again)
		ask_for_scrub(io);
	if (again)
		resume(io, 0);
	else
		io_finish(io, result->status);
	return 0;
}

void io_end_transfer(struct io *io, bool landed)
{
	struct handle *handle = io->handle;
	struct file *file = handle->file;
	uint64_t end = io->offset + io->size;
	bool extends = may_extend(io) && (io->turn || end > file->length);

	io->transferring = false;
	file->transferring--;
	handle->references++;
	if (landed && io->write && file->watched && !file_tag(file)) {
		file->peer->status.messages++;
		peer_notify(file->peer, json_pack("{sssI}", "op", "wrote", NODE(file->node)));
	}
	if (landed && extends) {
		ask(io, extend_request(io, io->grant, end), 0, on_extended);
	} else if (landed) {
		if (io->write)
			file_mark_modified(file);
		io_finish(io, 0);
	} else {
		if (extends)
			ask_for_scrub(io);
		resume(io, io->failures > FAILURES_MAX ? -EIO : 0);
	}
	/* After the request above, which the peer takes only until it has our answer. */
	layout_answer_recall(file);
	handle_put(handle);
}

static void start(struct io wanted)
{
	struct client *client = peer_of(&wanted)->client;
	int status = wanted.size > SLOT_PAYLOAD || wanted.offset > OFFSET_MAX
	                     ? -EINVAL
	                     : handle_check(wanted.handle);
	struct io *io = status ? NULL : malloc(sizeof(*io));

	if (!io) {
		peer_of(&wanted)->status.errors++;
		if (wanted.slot)
			client_return_slot(client, wanted.slot);
		waiter_fail(wanted.waiter, status ? status : -ENOMEM);
		return;
	}
	*io = wanted;
	io->asked = io->size;
	io->started = clock_now();
	io->waiter->io = io;
	io->handle->references++;
	share_enqueue(io);
}

void handle_read(struct handle *handle, uint64_t offset, size_t size, struct waiter *waiter)
{
	handle_catch_up(handle);
	start((struct io){ .handle = handle, .waiter = waiter, .offset = offset, .size = size });
}

void handle_transfer(struct handle *handle, const struct direct *direct, struct waiter *waiter)
{
	start((struct io){ .handle = handle,
	                   .waiter = waiter,
	                   .write = direct->write,
	                   .offset = direct->offset,
	                   .size = direct->size,
	                   .region = direct->region,
	                   .data = direct->memory });
}

void handle_write(struct handle *handle, enum write_mode mode, uint64_t offset, struct slot *slot,
                  size_t size, struct waiter *waiter)
{
	start((struct io){ .handle = handle,
	                   .waiter = waiter,
	                   .write = true,
	                   .mode = mode,
	                   .offset = offset,
	                   .size = size,
	                   .slot = slot,
	                   .data = slot->payload });
}
