#include "fabric/client/batch.h"

#include "fabric/base/memory.h"
#include "fabric/base/sequel.h"

#include <errno.h>
#include <string.h>

static void on_transferred(struct transfer *transfer, int status)
{
	struct batch_transfer *done = CONTAINER_OF(transfer, struct batch_transfer, transfer);
	struct batch *batch = done->batch;

	if (!status && transfer->guarded && transfer->guard != done->guard)
		status = -EFAULT;
	if (!status) {
		done->batch = NULL;
		batch->in_flight--;
		link_note_completion(batch->link);
		if (done->link != batch->link) {
			link_note_completion(done->link);
			link_end_transfers(done->link);
		}
	}
	batch->completed(batch, status);
}

static uint32_t tag_of(const struct batch *batch)
{
	return batch->write && endpoint_info(link_endpoint(batch->link))->carries_tags
	               ? layout_state(batch->layout)->tag
	               : 0;
}

bool batch_needs_wrote(const struct batch *batch)
{
	return layout_state(batch->layout)->watched && !tag_of(batch);
}

static bool is_routed(const struct router *router, const struct remote *remote)
{
	return router && remote->key == VOLUME_KEY;
}

/* Gives the peer's end of the next transfer, and how many bytes lie together there. */
static uint64_t find_remote(struct batch *batch, struct remote *remote, struct link **link)
{
	uint64_t size;

	*link = batch->link;
	if (batch->bounced) {
		*remote = layout_state(batch->layout)->bounce;
		remote->address += batch->posted;
		return BOUNCE_SIZE - batch->posted;
	}
	size = layout_find(batch->layout, batch->offset + batch->posted, batch->write, remote);
	if (size && is_routed(batch->router, remote)) {
		uint64_t together = batch->router->find(
			batch->router, batch->write ? batch->copy : COPY_TO_READ, remote, link);

		batch->mirrored = batch->write && batch->router->mirrors;
		size = MIN(size, together);
	}
	return size;
}

/* Describes the next transfer, whose size is 0 if its place is no longer known. */
static void prepare(struct batch *batch, struct batch_transfer *next)
{
	const struct io_vector *vector = batch->cursor.vector;
	struct transfer *transfer = &next->transfer;
	size_t size = MIN(batch->size - batch->posted, vector->size - batch->cursor.skip);
	const struct endpoint *endpoint;

	*transfer = (struct transfer){ .write = batch->write,
		                       .area = vector->area,
		                       .memory = vector->memory + batch->cursor.skip,
		                       .tag = tag_of(batch),
		                       .done = on_transferred,
		                       .sequel = batch->sequel };
	transfer->size = find_remote(batch, &transfer->remote, &next->link);
	endpoint = link_endpoint(next->link ?: batch->link);
	/* A member's connection drops its transfers' ends as it closes, and tells us only later. */
	if (batch->sequel && next->link && next->link != batch->link)
		batch->sequel->barred = true;
	/* Other memory is checked before each transfer, and the link would idle during a long
	 * check. */
	size = MIN(size, transfer->area && !batch->write
	                         ? endpoint_read_limit(endpoint, batch->size)
	                         : endpoint_size_limit(endpoint));
	size = MIN(size, endpoint_key_span(endpoint, transfer->area, transfer->memory));
	transfer->size = MIN(transfer->size, size);
	if (transfer->size && !batch->write && !batch->bounced &&
	    layout_state(batch->layout)->may_shrink && endpoint_info(endpoint)->needs_guard)
		next->guard = link_add_guard(next->link, transfer);
}

static void advance(struct batch *batch, size_t size)
{
	batch->posted += size;
	batch->cursor.skip += size;
	if (batch->cursor.skip == batch->cursor.vector->size)
		batch->cursor = (struct io_cursor){ batch->cursor.vector + 1, 0 };
}

/* A fault would end the program, or leave tcp's stream out of step. */
static bool may_touch(struct batch *batch, size_t size)
{
	const struct io_cursor *cursor = &batch->cursor;

	if (!cursor->vector->area &&
	    !memory_is_usable(cursor->vector->memory + cursor->skip, size, !batch->write))
		batch->faulted = true;
	return !batch->faulted;
}

/* Returns false if the gap that comes next is not known to be a hole. */
static bool read_hole(struct batch *batch)
{
	const struct io_cursor *cursor = &batch->cursor;
	size_t size = MIN(batch->size - batch->posted, cursor->vector->size - cursor->skip);

	if (batch->holes_epoch != layout_state(batch->layout)->epoch)
		return false;
	size = MIN(size, layout_gap_size(batch->layout, batch->offset + batch->posted));
	if (!size || !may_touch(batch, size))
		return false;
	memset(cursor->vector->memory + cursor->skip, 0, size);
	advance(batch, size);
	return true;
}

static bool has_more(struct batch *batch)
{
	if (!batch->posted && !batch->copy)
		batch->start = batch->cursor;
	if (batch->posted == batch->size && batch->mirrored && !batch->copy) {
		batch->copy = 1;
		batch->posted = 0;
		batch->cursor = batch->start;
	}
	return batch->posted < batch->size;
}

bool batch_is_posted(const struct batch *batch)
{
	return batch->posted == batch->size && batch->copy == batch->mirrored;
}

int batch_post(struct batch *batch)
{
	for (unsigned i = 0; has_more(batch) && i < batch->transfer_count;) {
		struct batch_transfer *next = &batch->transfers[i];
		int status;

		if (next->batch) {
			i++;
			continue;
		}
		prepare(batch, next);
		if (!next->transfer.size) {
			if (read_hole(batch))
				continue;
			break;
		}
		if (!next->link) {
			advance(batch, next->transfer.size);
			continue;
		}
		if (!may_touch(batch, next->transfer.size))
			break;
		status = link_post(next->link, &next->transfer);
		if (status)
			return status;
		if (next->link != batch->link)
			link_begin_transfers(next->link);
		next->batch = batch;
		batch->in_flight++;
		advance(batch, next->transfer.size);
	}
	return 0;
}

int batch_reach(struct router *router, const struct layout *layout, uint64_t from, uint64_t to,
                bool write)
{
	int result = 0;

	for (uint64_t size; from < to && (!result || result == -EAGAIN); from += size) {
		struct remote remote;

		size = layout_find(layout, from, write, &remote);
		if (size && !is_routed(router, &remote))
			break;
		if (size)
			result = router->reach(router, remote.address, MIN(size, to - from), write)
			                 ?: result;
		else
			size = MIN(layout_gap_size(layout, from), to - from);
	}
	return result;
}
