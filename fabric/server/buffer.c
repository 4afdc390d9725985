/*
 * Changing a buffer's memory while clients may be using it.
 *
 * Transfers bypass the peer's code, so before memory is zeroed or given back, every client that
 * was told of it gives its layout up or loses its connection:
 *
 *   idle -> recalling -> zeroing -> idle
 */
#include "fabric/server/internal.h"

/* As much as one turn of the loop zeroes. */
#define ZERO_STEP (16 * MIB)
/* Small buffers are taken one after another, for this long. */
#define ZERO_TIME (200 * MICROSECOND)

struct buffer *buffer_create(struct server *server, struct node *node)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer));

	if (buffer) {
		buffer->server = server;
		buffer->node = node;
		buffer->writable = true;
		buffer->generation = 1;
	}
	return buffer;
}

static void leave_zeroing_queue(struct buffer *buffer)
{
	struct server *server = buffer->server;

	if (!buffer->prev)
		return;
	DL_DELETE(server->zeroing, buffer);
	buffer->prev = NULL;
	server->zeroings_ended++;
	requests_wake(server, &server->space_waiters);
}

void buffer_free(struct buffer *buffer)
{
	leave_zeroing_queue(buffer);
	backing_free(buffer);
	free(buffer->extents);
	free(buffer);
}

/* Zeroes up to `*budget` bytes of the range, and moves its start. */
static void zero_some(const struct buffer *buffer, uint64_t *from, uint64_t to, uint64_t *budget)
{
	uint64_t size = *from < to ? MIN(to - *from, *budget) : 0;

	extents_zero(buffer, *from, *from + size);
	*from += size;
	*budget -= size;
}

static void zero_later(struct buffer *buffer)
{
	struct server *server = buffer->server;

	if (!buffer->prev) {
		DL_APPEND(server->zeroing, buffer);
		server->zeroings_begun++;
	}
	timer_ensure(&server->zero_step, 0);
}

static void zero_step(struct buffer *buffer)
{
	struct server *server = buffer->server;
	uint64_t budget = ZERO_STEP;

	zero_some(buffer, &buffer->change.zero_from, buffer->change.zero_to, &budget);
	zero_some(buffer, &buffer->tail_from, buffer->reach, &budget);
	if (!budget) {
		zero_later(buffer);
		return;
	}

	if (buffer->change.by_client)
		buffer_tell(buffer, BUFFER_WRITTEN);
	buffer->state = BUFFER_IDLE;
	buffer->tail_dirty = false;
	buffer->reach = 0;
	extents_trim(buffer);
	leave_zeroing_queue(buffer);
	requests_wake(server, &buffer->waiters);
	if (!buffer->node)
		buffer_free(buffer);
}

void buffers_zero_step(void *context)
{
	struct server *server = context;
	uint64_t until = clock_now() + ZERO_TIME;

	while (server->zeroing && clock_now() < until)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		zero_step(server->zeroing);
	if (server->zeroing)
		timer_ensure(&server->zero_step, 0);
}

static void start_zeroing(struct buffer *buffer)
{
	uint64_t before = buffer->length;

	/* Clients that gave way in good order have left nothing past the length. */
	if (!buffer->tail_dirty && buffer->state != BUFFER_ZEROING)
		buffer->reach = 0;
	buffer->state = BUFFER_ZEROING;
	if (buffer->change.resize &&
	    !(buffer->change.only_grow && before >= buffer->change.length)) {
		buffer->length = buffer->change.length;
		if (buffer->length <= before)
			buffer->allocated = 0;
	}
	/* Where no client can raise the length, what lies past it is the owner's business. */
	buffer->reach = buffer->writable ? MAX(buffer->reach, before) : 0;
	buffer->tail_from = MIN(buffer->length, before);
	/* The reply to a removal need not wait for it. */
	if (buffer->node)
		zero_step(buffer);
	else
		zero_later(buffer);
}

bool buffer_is_granted(const struct buffer *buffer)
{
	const struct hold *hold;

	DL_FOREACH(buffer->holds, hold)
		if (hold->granted)
			return true;
	return false;
}

void buffer_advance(struct buffer *buffer)
{
	if (buffer->state != BUFFER_RECALLING || buffer_is_granted(buffer))
		return;
	if (buffer->backing && buffer->backing->withdrawn)
		timer_ensure(&buffer->server->withdrawal, 0);
	else
		start_zeroing(buffer);
}

void buffer_settle(struct buffer *buffer, struct change change)
{
	struct hold *hold;

	buffer->state = BUFFER_RECALLING;
	buffer->change = change;
	DL_FOREACH(buffer->holds, hold)
		if (hold->granted && !hold->recalled)
			hold_recall(hold);
	buffer_advance(buffer);
}

void buffer_retire(struct buffer *buffer)
{
	leave_zeroing_queue(buffer);
	buffer_settle(buffer, (struct change){ 0 });
}

uint64_t buffer_length(const struct buffer *buffer)
{
	return buffer->length;
}

bool buffer_is_idle(const struct buffer *buffer)
{
	return buffer->state == BUFFER_IDLE;
}

/* Clients take a length as a lower bound, so it can rise with no recall. */
void buffer_set_length(struct buffer *buffer, uint64_t length)
{
	if (length >= buffer->length)
		buffer->length = length;
	else
		buffer_settle(buffer, (struct change){ .resize = true, .length = length });
}

/* Any change zeroes the tail, so one that is under way will do. */
void buffer_scrub(struct buffer *buffer)
{
	buffer->tail_dirty = true;
	if (buffer->state == BUFFER_IDLE)
		buffer_settle(buffer, (struct change){ 0 });
}

void buffer_discard(struct buffer *buffer)
{
	requests_wake(buffer->server, &buffer->waiters);
	requests_wake(buffer->server, &buffer->lock_waiters);
	requests_wake(buffer->server, &buffer->watchers);
	if (buffer->kind != BUFFER_POOLED) {
		buffer_free(buffer);
		return;
	}
	buffer->node = NULL;
	buffer->change = (struct change){ .resize = true };
	start_zeroing(buffer);
}
