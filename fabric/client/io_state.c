#include "fabric/client/io_state.h"

#include "fabric/base/hash.h"
#include "fabric/client/lease.h"

#include <errno.h>

/* Transfers that may fail, each costing a connection, before the I/O does. */
#define FAILURES_MAX 3

static struct link *link_of(const struct io *io)
{
	return handle_peer(io->handle)->link;
}

static const struct layout_state *known_of(const struct io *io)
{
	return layout_state(handle_layout(io->handle));
}

static struct router *router_of(const struct io *io)
{
	return handle_peer(io->handle)->router;
}

static bool may_extend(const struct io *io)
{
	return io->ticket.write && io->mode != WRITE_INSIDE;
}

static uint64_t chunk_start(const struct io *io)
{
	return io->offset + io->done;
}

static uint64_t chunk_end(const struct io *io)
{
	return chunk_start(io) + io->chunk;
}

/* The first offset of the chunk whose place is unknown, or its end. A read need not know a hole's.
 */
static uint64_t first_unknown(const struct io *io)
{
	const struct layout *layout = handle_layout(io->handle);
	const struct layout_state *known = layout_state(layout);
	bool write = io->ticket.write;
	uint64_t at;

	if (!known->grant || (write && !known->writable))
		return chunk_start(io);
	at = layout_first_gap(layout, chunk_start(io), chunk_end(io), write);
	if (io->listed_epoch == known->epoch && at >= io->listed_from && at < io->listed_to)
		at = layout_first_gap(layout, MIN(io->listed_to, chunk_end(io)), chunk_end(io),
		                      write);
	return at;
}

/* The file, or the room in it, ends at `end`. */
static void clip(struct io *io, uint64_t end)
{
	io->size = MAX(MIN(io->size, end > io->offset ? end - io->offset : 0), io->done);
}

/* The order of the writes that extend a file */

/* The one before it, or NULL. */
static struct io *predecessor(const struct io *io)
{
	return io->earlier && io != handle_writes(io->handle)->extending ? io->earlier : NULL;
}

/* Whether the one before it is in its last chunk, and has got at least that far. */
static bool predecessor_reached(const struct io *io, enum io_state state)
{
	const struct io *before = predecessor(io);

	return !before || (before->state >= state && before->done + before->chunk == before->size);
}

void io_begin(struct io *io)
{
	const struct layout_state *known = known_of(io);

	io->state = IO_BLOCKED;
	/* Appends need no order here, since the peer lets only one go at a time. */
	if (io->ticket.write && io->mode == WRITE_AT &&
	    (!known->grant || known->grant == GRANT_OF_LEASE ||
	     io->offset + io->size > known->length))
		DL_APPEND2(handle_writes(io->handle)->extending, io, earlier, later);
}

/* Calls */

static int finish_call(void *context, const struct call_end *end, struct result *result)
{
	struct io *io = context;

	io->calling = false;
	io->replied = end->reply;
	io->call_status = result->status;
	io->context->wake(io);
	return 0;
}

/* A gap in the range that a sparse layout lists is a hole, or to a write a lack of room. */
static void take_gaps(struct io *io, const struct wire_layout *wire)
{
	const struct layout *layout = handle_layout(io->handle);
	uint64_t epoch = layout_state(layout)->epoch, gap;

	if (!io->ticket.write) {
		if (io->listed_epoch != epoch || wire->from < io->listed_to)
			io->listed_from = wire->from;
		io->listed_to = wire->to;
		io->listed_epoch = epoch;
		return;
	}
	gap = layout_first_gap(layout, chunk_start(io), chunk_end(io), true);
	if (gap < wire->from || gap >= MIN(wire->to, MIN(chunk_end(io), io->offset + io->size)))
		return;
	clip(io, gap);
	if (!io->size || io->mode == WRITE_INSIDE)
		io->status = -ENOSPC;
}

static int finish_map(void *context, const struct call_end *end, struct result *result)
{
	const struct wire_layout *layout = result->status ? NULL : &end->reply->map.layout;
	struct io *io = context;
	int verdict = layout ? handle_accept_layout(io->handle, end, layout) : 0;

	if (layout && end->request->map.append) {
		io->append_grant = layout->grant;
		io->offset = layout->length;
	}
	if (layout && chunk_end(io) > (may_extend(io) ? layout->capacity : layout->length))
		clip(io, may_extend(io) ? layout->capacity : layout->length);
	io->status = verdict ? -EIO : result->status ?: may_extend(io) && !io->size ? -ENOSPC : 0;
	if (!io->status && layout && layout->sparse && end->same_connection && layout->grant)
		take_gaps(io, layout);
	finish_call(io, end, result);
	return verdict;
}

/* The I/O has a deadline of its own. */
static void call(struct io *io, const struct request *request)
{
	io->calling = true;
	call_start(handle_peer(io->handle), request,
	           &(struct call_options){
			   .flags = CALL_NO_DEADLINE | (io->abandoned ? 0 : CALL_FOR_IO),
			   .finish = request->operation == OP_MAP ? finish_map : finish_call,
			   .context = io });
}

static void call_map(struct io *io)
{
	const struct layout_state *known = known_of(io);
	struct map_request map = {
		.node = handle_node(io->handle),
		.from = MIN(first_unknown(io), OFFSET_MAX),
		.to = MIN(chunk_end(io), OFFSET_MAX),
		.offset = MIN(chunk_start(io), OFFSET_MAX),
		.size = io->ticket.write ? io->chunk : 0,
		.append = io->mode == WRITE_APPEND && !io->append_grant,
	};

	if (map.append)
		map.from = known->grant && known->writable
		                   ? layout_first_gap(handle_layout(io->handle), known->length,
		                                      OFFSET_MAX, true)
		                   : 0;
	call(io, &(struct request){ OP_MAP, .map = map });
}

/* Has the peer zero what the chunk may have left outside the data. */
static void scrub(const struct io *io)
{
	if (io->extends)
		link_send(link_of(io),
		          &(struct request){ OP_SCRUB,
		                             .scrub = { handle_node(io->handle), io->grant } });
}

void io_report_uneven(const struct io *io)
{
	if (io->uneven)
		link_send(
			link_of(io),
			&(struct request){ OP_DOUBT, .doubt = { handle_node(io->handle), io->offset,
		                                                MIN(io->size, OFFSET_MAX) } });
}

/* Where each state leads. Each of these returns the same state while it has to wait. */

static bool must_end(struct io *io)
{
	if (io->abandoned && !io->status)
		io->status = -EINTR;
	return io->status;
}

static bool is_mapped(const struct io *io)
{
	const struct layout_state *known = known_of(io);

	if (io->mode == WRITE_APPEND && !io->append_grant)
		return false;
	return first_unknown(io) == chunk_end(io) &&
	       (may_extend(io) || chunk_end(io) <= known->length);
}

/* Under a lease, a read knows where the file ends, and where a small one lies. */
static void use_lease(struct io *io)
{
	struct layout *layout = handle_layout(io->handle);
	const struct lease *lease = io->ticket.write ? NULL : handle_lease(io->handle);
	uint64_t stamp = lease && lease->placed ? handle_placed_stamp(io->handle) : 0;

	if (lease)
		clip(io, lease->attributes.length);
	if (layout_state(layout)->stamp != stamp)
		layout_end_borrowing(layout);
	if (stamp)
		layout_borrow(layout, lease);
	io->stamp = stamp;
}

/* Returns false if it has to wait for a volume's members, or fails for want of one. */
static bool has_reached(struct io *io)
{
	struct router *router = router_of(io);
	int status = router ? batch_reach(router, handle_layout(io->handle), chunk_start(io),
	                                  chunk_end(io), io->ticket.write)
	                    : 0;

	if (status == -EAGAIN)
		io->router_stamp = router->stamp;
	else
		io->status = status;
	return !status;
}

static enum io_state after_ready(struct io *io)
{
	const struct layout_state *known = known_of(io);

	if (must_end(io))
		return IO_DONE;
	if (!predecessor_reached(io, IO_COPYING))
		return IO_BLOCKED;
	if (io->ticket.state != TICKET_ADMITTED)
		return IO_QUEUED;
	use_lease(io);
	if (known->grant && io->append_grant != known->grant)
		io->append_grant = 0;
	if (known->grant && known->fixed && !may_extend(io))
		clip(io, known->length);
	io->status = handle_check(io->handle);
	io->chunk = MIN(io->size - io->done, known->bounced ? BOUNCE_SIZE : IO_CHUNK_MAX);
	if (io->status || !io->chunk)
		return IO_DONE;
	if (!is_mapped(io))
		return IO_MAPPING;
	if (!has_reached(io))
		return io->status ? IO_DONE : IO_REACHING;
	if (known->bounced && io->context->bounce_user)
		return IO_AWAITING_BOUNCE;
	io->grant = known->grant;
	io->extends = io->ticket.write &&
	              (io->append_grant || layout_needs_extend(handle_layout(io->handle),
	                                                       chunk_start(io), chunk_end(io)));
	io->interrupted = false;
	io->batch.bounced = known->bounced;
	return known->bounced && !io->ticket.write ? IO_COPYING : IO_TRANSFERRING;
}

static enum io_state restart_chunk(struct io *io)
{
	scrub(io);
	/* The append lock ends with its connection, and a new session may reuse the grant's number.
	 */
	if (io->interrupted)
		io->append_grant = 0;
	if (io->failures > FAILURES_MAX)
		io->status = -EIO;
	return IO_READY;
}

/* The next chunk goes to the end of the queue, so that a long I/O does not keep others waiting. */
static enum io_state finish_chunk(struct io *io)
{
	io->done += io->chunk;
	io->chunk = 0;
	if (io->done == io->size)
		return IO_DONE;
	io->cursor = io->batch.cursor;
	io->deadline = 0;
	io->failures = 0;
	io->listed_epoch = 0;
	ticket_enqueue(&io->ticket);
	return IO_QUEUED;
}

static enum io_state after_landing(struct io *io)
{
	io->uneven = false;
	if (batch_needs_wrote(&io->batch))
		link_send(link_of(io),
		          &(struct request){ OP_WROTE, .wrote = { handle_node(io->handle) } });
	if (io->extends)
		return IO_LANDED;
	if (io->modified)
		*io->modified = io->grant;
	else
		handle_note_modified(io->handle, io->grant);
	return finish_chunk(io);
}

static enum io_state after_transferring(struct io *io)
{
	io->post_status = io->interrupted ? 0 : batch_post(&io->batch);
	io->uneven |= io->batch.mirrored;
	if (!io->interrupted && (io->post_status || io->batch.in_flight))
		return IO_TRANSFERRING;
	if (io->batch.faulted)
		io->status = -EFAULT;
	if (io->interrupted || io->batch.posted < io->chunk ||
	    (io->grant == GRANT_OF_LEASE && io->stamp != handle_placed_stamp(io->handle)))
		return restart_chunk(io);
	if (!io->ticket.write)
		return finish_chunk(io);
	return io->batch.bounced ? IO_COPYING : after_landing(io);
}

/* What was read under a lease is good only if the lease has lasted. */
bool io_only_transfers(const struct io *io)
{
	return io->state == IO_TRANSFERRING && batch_is_posted(&io->batch) && !io->status &&
	       io->done + io->chunk == io->size && !io->extends && !io->batch.bounced &&
	       io->grant != GRANT_OF_LEASE && !(io->ticket.write && batch_needs_wrote(&io->batch));
}

static enum io_state after_copying(struct io *io)
{
	if (io->calling)
		return IO_COPYING;
	/* Its memory may have been given back. */
	if (io->abandoned && !io->ticket.write)
		return IO_READY;
	if (!io->interrupted && !io->call_status)
		return io->ticket.write ? after_landing(io) : IO_TRANSFERRING;
	if (io->call_status != -EAGAIN && (io->replied || io->call_status != -EIO))
		io->status = io->call_status;
	return restart_chunk(io);
}

static enum io_state after_landed(struct io *io)
{
	if (io->interrupted || !predecessor_reached(io, IO_COPYING))
		return restart_chunk(io);
	return predecessor_reached(io, IO_EXTENDING) ? IO_EXTENDING : IO_LANDED;
}

static enum io_state after_extending(struct io *io)
{
	if (io->calling)
		return IO_EXTENDING;
	io->append_grant = 0;
	if (!io->call_status) {
		layout_extend(handle_layout(io->handle), io->grant, chunk_start(io), chunk_end(io));
		return finish_chunk(io);
	}
	/* With the session gone, nobody knows whether an append took place. */
	if (io->replied ? io->call_status == -EAGAIN
	                : io->call_status == -EIO && io->mode != WRITE_APPEND)
		return IO_READY;
	scrub(io);
	io->status = io->call_status;
	return IO_DONE;
}

static enum io_state next_state(struct io *io)
{
	switch (io->state) {
	case IO_BLOCKED:
		return must_end(io) || predecessor_reached(io, IO_COPYING) ? IO_READY : IO_BLOCKED;
	case IO_QUEUED:
		return must_end(io) || io->ticket.state == TICKET_ADMITTED ? IO_READY : IO_QUEUED;
	case IO_READY:
		return after_ready(io);
	case IO_MAPPING:
		return io->calling ? IO_MAPPING : IO_READY;
	case IO_REACHING:
		return must_end(io) || io->router_stamp != router_of(io)->stamp ? IO_READY
		                                                                : IO_REACHING;
	case IO_AWAITING_BOUNCE:
		return must_end(io) || io->ticket.state != TICKET_ADMITTED ||
		                       !io->context->bounce_user
		               ? IO_READY
		               : IO_AWAITING_BOUNCE;
	case IO_COPYING:
		return after_copying(io);
	case IO_TRANSFERRING:
		return after_transferring(io);
	case IO_LANDED:
		return after_landed(io);
	case IO_EXTENDING:
		return after_extending(io);
	default:
		return IO_DONE;
	}
}

/* What happens on entering a state */

static void start_batch(struct io *io)
{
	struct batch *batch = &io->batch;

	if (io->ticket.staged) {
		io->staged = (struct io_vector){ io->context->staging, io->ticket.data, io->chunk };
		io->cursor = (struct io_cursor){ &io->staged, 0 };
	}
	*batch = (struct batch){ link_of(io),
		                 handle_layout(io->handle),
		                 io->ticket.write,
		                 batch->bounced,
		                 chunk_start(io),
		                 io->chunk,
		                 io->cursor,
		                 batch->transfers,
		                 batch->transfer_count,
		                 io->listed_epoch,
		                 .completed = io->context->completed,
		                 .router = router_of(io),
		                 .sequel = io->sequel };
	for (unsigned i = 0; i < batch->transfer_count; i++)
		batch->transfers[i].batch = NULL;
	link_begin_transfers(batch->link);
}

static void leave_order(struct io *io)
{
	if (io->append_grant)
		link_send(link_of(io),
		          &(struct request){ OP_EXTEND,
		                             .extend = { handle_node(io->handle), io->append_grant,
		                                         .append = true } });
	if (io->earlier)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
		DL_DELETE2(handle_writes(io->handle)->extending, io, earlier, later);
}

static void enter(struct io *io)
{
	uint64_t node = handle_node(io->handle);

	switch (io->state) {
	case IO_BLOCKED:
	case IO_REACHING:
		ticket_suspend(&io->ticket);
		shares_admit(io->context->shares);
		break;
	case IO_QUEUED:
		if (io->ticket.state == TICKET_SUSPENDED)
			ticket_enqueue(&io->ticket);
		shares_admit(io->context->shares);
		break;
	case IO_MAPPING:
		call_map(io);
		break;
	case IO_COPYING:
		call(io, &(struct request){ OP_COPY, .copy = { node, io->grant, chunk_start(io),
		                                               io->chunk, io->ticket.write } });
		break;
	case IO_TRANSFERRING:
		start_batch(io);
		break;
	case IO_EXTENDING:
		call(io, &(struct request){ OP_EXTEND,
		                            .extend = { node, io->grant, chunk_end(io),
		                                        io->append_grant, chunk_start(io) } });
		break;
	case IO_DONE:
		io_report_uneven(io);
		leave_order(io);
		break;
	default:
		break;
	}
}

/* What it has while it is in a state */

static bool uses_layout(enum io_state state)
{
	return state == IO_COPYING || state == IO_TRANSFERRING || state == IO_LANDED;
}

static void update_bounce_user(struct io *io)
{
	struct io_context *context = io->context;

	if (io->batch.bounced && (io->state == IO_COPYING || io->state == IO_TRANSFERRING)) {
		context->bounce_user = io;
	} else if (context->bounce_user == io) {
		context->bounce_user = NULL;
		for (struct ticket *at = share_admitted(io->ticket.share); at; at = at->next)
			if (CONTAINER_OF(at, struct io, ticket)->state == IO_AWAITING_BOUNCE)
				context->wake(CONTAINER_OF(at, struct io, ticket));
	}
}

void io_advance(struct io *io)
{
	for (enum io_state next; (next = next_state(io)) != io->state;) {
		enum io_state last = io->state;

		io->state = next;
		if (last == IO_TRANSFERRING)
			link_end_transfers(link_of(io));
		if (uses_layout(next) && !uses_layout(last))
			layout_begin_use(handle_layout(io->handle));
		if (io->later)
			io->context->wake(io->later);
		update_bounce_user(io);
		enter(io);
		/* This comes last: once it has our answer, the peer refuses `extend` and `scrub`.
		 */
		if (uses_layout(last) && !uses_layout(next)) {
			layout_end_use(handle_layout(io->handle));
			handle_answer_recall(io->handle);
		}
		/* Its admission wakes it, behind those that have waited for the bounce buffer. */
		if (next == IO_QUEUED && io->batch.bounced)
			return;
	}
}
