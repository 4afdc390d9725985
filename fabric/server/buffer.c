#include "fabric/server/buffer.h"

#include "fabric/base/hash.h"
#include "fabric/base/memory.h"
#include "fabric/server/buffer_set.h"
#include "fabric/volume/volume.h"

#include <errno.h>

/* As much as one iteration of the loop zeroes. */
#define ZERO_STEP (16 * MIB)
#define ZERO_COST_MIN (32 * KIB) /* what a smaller piece counts for */

static void wake(const struct buffer *buffer, struct wait_queue *queue)
{
	scheduler_wake_all(buffer->all->scheduler, queue);
}

static void note_change(const struct buffer *buffer)
{
	if (buffer->all->changed && buffer->owner)
		buffer->all->changed(buffer->owner);
}

struct buffer *buffer_create(struct buffers *buffers, struct backing *backing, void *owner)
{
	struct areas areas = backing ? backing_areas(backing) : (struct areas){ 0 };
	struct buffer *buffer = malloc(sizeof(*buffer));

	if (!buffer)
		return NULL;
	*buffer = (struct buffer){ .all = buffers,
		                   .owner = owner,
		                   .backing = backing,
		                   .generation = { buffers->scheduler, .value = 1 } };
	if (extents_init(&buffer->extents, areas.items, areas.count)) {
		free(buffer);
		return NULL;
	}
	buffer->length = buffer->extents.all.bytes;
	return buffer;
}

static void buffer_free(struct buffer *buffer)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): this takes it off the list */
	backlog_remove(&buffer->all->zeroing, &buffer->zeroing);
	wait_cancel(&buffer->settling);
	backing_free(buffer->backing);
	extents_free(&buffer->extents);
	free(buffer);
}

struct backing *buffer_backing(const struct buffer *buffer)
{
	return buffer->backing;
}

const struct buffer_traits *buffer_traits(const struct buffer *buffer)
{
	static const struct buffer_traits pooled = { .writable = true };

	return buffer->backing ? backing_traits(buffer->backing) : &pooled;
}

uint64_t buffer_length(const struct buffer *buffer)
{
	return buffer->length;
}

uint64_t buffer_capacity(const struct buffer *buffer)
{
	return buffer->backing ? buffer->extents.all.bytes : INT64_MAX;
}

uint64_t buffer_reserved(const struct buffer *buffer)
{
	return buffer->backing ? roundup(buffer->length, page_size())
	                       : buffer->extents.all.bytes - buffer->extents.preallocated.bytes;
}

const struct extents *buffer_extents(const struct buffer *buffer)
{
	return &buffer->extents;
}

bool buffer_can_fill(const struct buffer *buffer, uint64_t from, uint64_t to)
{
	if (buffer->backing)
		return to <= buffer_capacity(buffer);
	return extents_missing(&buffer->extents, from, to) <= pool_free(buffer->all->pool);
}

void buffer_fill(struct buffer *buffer, uint64_t from, uint64_t to)
{
	if (!buffer->backing)
		extents_fill(&buffer->extents, buffer->all->pool, from, to);
}

void buffer_prepare_write(struct buffer *buffer, uint64_t from, uint64_t to)
{
	if (buffer->backing)
		return;
	extents_fill_for_write(&buffer->extents, buffer->all->pool, from, to, buffer->length);
	/* If this fails, the writer is told that they are preallocated, and commits them itself. */
	extents_commit(&buffer->extents, from, MIN(to, buffer->length));
	if (buffer->extents.changed_to)
		note_change(buffer);
}

int buffer_reserve(struct buffer *buffer, uint64_t from, uint64_t to)
{
	if (!buffer_can_fill(buffer, from, to))
		return -ENOSPC;
	if (buffer->backing)
		return 0;
	buffer_fill(buffer, from, to);
	if (extents_missing(&buffer->extents, from, to))
		return buffer_can_fill(buffer, from, to) ? -ENOMEM : -ENOSPC;
	if (from < to)
		note_change(buffer);
	return extents_commit(&buffer->extents, from, to);
}

/* Gives back the preallocated memory, if nobody can be using it. */
static void trim(struct buffer *buffer)
{
	const struct buffer_user *user;

	LL_SEARCH_SCALAR(buffer->users, user, pins, true);
	if (user || buffer->state != BUFFER_IDLE || !buffer->extents.preallocated.count)
		return;
	buffers_tidy_later(buffer->all);
	extents_release_preallocated(&buffer->extents, buffer->all->pool);
}

struct buffer *buffer_reclaim_for(const struct buffer *needy, uint64_t from, uint64_t to,
                                  bool recall)
{
	struct buffer *buffer, *awaited = NULL;

	DL_FOREACH2(needy->all->open, buffer, open_next) {
		const struct extent_map *preallocated = &buffer->extents.preallocated;
		uint64_t start = from - from % page_size(), end = roundup(to, page_size());

		if (preallocated->bytes ==
		    (buffer == needy ? extent_map_covered(preallocated, start, end) : 0))
			continue;
		if (recall && buffer->state == BUFFER_IDLE)
			buffer_change(buffer, (struct buffer_change){ 0 });
		if (buffer->state != BUFFER_IDLE)
			awaited = buffer;
	}
	return awaited;
}

/* Zeroes up to `*budget` bytes of the range, or also gives them back, and moves its start. */
static void zero_some(struct buffer *buffer, uint64_t *from, uint64_t to, bool release,
                      uint64_t *budget)
{
	struct piece piece;

	while (*budget && *from < to &&
	       (piece = extents_next(&buffer->extents, *from)).offset < to) {
		/* A step ends at a page's edge, so that no page falls between two. */
		uint64_t end = MIN(to, roundup(piece.offset + *budget, page_size()));

		piece.span.size = MIN(piece.span.size, end - piece.offset);
		if (buffer->backing)
			backing_zero(buffer->backing, piece.span.memory, piece.span.size,
			             buffer->all->pinned);
		else if (!piece.preallocated || buffer->tail_dirty)
			pool_zero(buffer->all->pool, piece.span);
		if (release && !buffer->backing) {
			buffers_tidy_later(buffer->all);
			extents_release(&buffer->extents, buffer->all->pool, piece);
		}
		*from = piece.offset + piece.span.size;
		*budget -= MIN(*budget, MAX(piece.span.size, ZERO_COST_MIN));
	}
}

/* A failed write may have left bytes in any preallocated page, even inside the length. */
static void zero_preallocated(struct buffer *buffer, uint64_t *budget)
{
	struct extent range;

	while (*budget &&
	       (range = extent_map_next(&buffer->extents.preallocated, buffer->preallocated_from))
	               .size) {
		buffer->preallocated_from = range.offset;
		zero_some(buffer, &buffer->preallocated_from, range.offset + range.size, true,
		          budget);
	}
}

static void become_idle(struct buffer *buffer)
{
	buffer->state = BUFFER_IDLE;
	buffer->tail_dirty = false;
	buffer->reach = 0;
	note_change(buffer);
	trim(buffer);
	wake(buffer, &buffer->waiters);
	if (buffer->discarded)
		buffer_free(buffer);
}

static void settle(struct wait_entry *entry)
{
	struct buffer *buffer = CONTAINER_OF(entry, struct buffer, settling);

	if (!buffer->mark || volume_has_passed(pool_volume(buffer->all->pool), buffer->mark))
		become_idle(buffer);
	else
		wait_on(&buffer->all->volume_waiters, entry);
}

void buffer_zero_step(struct backlog_job *job)
{
	struct buffer *buffer = CONTAINER_OF(job, struct buffer, zeroing);
	struct volume *volume = pool_volume(buffer->all->pool);
	uint64_t budget = ZERO_STEP;

	note_change(buffer);
	zero_some(buffer, &buffer->change.zero_from, buffer->change.zero_to, buffer->change.punch,
	          &budget);
	zero_some(buffer, &buffer->tail_from, buffer->reach, buffer->shrunk, &budget);
	if (buffer->tail_dirty)
		zero_preallocated(buffer, &budget);
	if (!budget) {
		backlog_add(&buffer->all->zeroing, &buffer->zeroing);
		return;
	}

	if (buffer->change.by_client)
		buffer_notify(buffer, BUFFER_WRITTEN);
	backlog_remove(&buffer->all->zeroing, &buffer->zeroing);
	buffer->state = BUFFER_SETTLING;
	buffer->mark = volume && !buffer->discarded ? volume_mark(volume) : 0;
	buffer->settling.resume = settle;
	settle(&buffer->settling);
}

static void start_zeroing(struct buffer *buffer)
{
	uint64_t before = buffer->length;

	/* Clients that gave way in good order have left nothing past the length. */
	if (!buffer->tail_dirty && buffer->state != BUFFER_ZEROING)
		buffer->reach = 0;
	wait_cancel(&buffer->settling);
	buffer->state = BUFFER_ZEROING;
	buffer->shrunk = false;
	if (buffer->change.resize &&
	    !(buffer->change.only_grow && before >= buffer->change.length)) {
		buffer->length = buffer->change.length;
		buffer->shrunk = buffer->length <= before && !buffer->backing;
	}
	/* Where no client can raise the length, what lies past it is the owner's business. */
	buffer->reach = buffer_traits(buffer)->writable ? MAX(buffer->reach, before) : 0;
	if (buffer->shrunk)
		buffer->reach = UINT64_MAX;
	buffer->tail_from = MIN(buffer->length, before);
	buffer->preallocated_from = 0;
	/* The reply to a removal need not wait for it. */
	if (buffer->discarded)
		backlog_add(&buffer->all->zeroing, &buffer->zeroing);
	else
		buffer_zero_step(&buffer->zeroing);
}

bool buffer_is_granted(const struct buffer *buffer)
{
	const struct buffer_user *user;

	DL_FOREACH(buffer->users, user)
		if (user->granted)
			return true;
	return false;
}

/* Goes on if a recall has ended. */
static void advance(struct buffer *buffer)
{
	if (buffer->state == BUFFER_RECALLING && !buffer_is_granted(buffer))
		start_zeroing(buffer);
	else if (buffer->state == BUFFER_RETIRED && !buffer_is_granted(buffer))
		wake(buffer, &buffer->waiters);
}

static void recall(struct buffer *buffer, enum buffer_state state)
{
	buffer->state = state;
	for (struct buffer_user *user = buffer->users; user; user = user->next)
		if (user->granted)
			user->recall(user);
	advance(buffer);
}

bool buffer_is_idle(const struct buffer *buffer)
{
	return buffer->state == BUFFER_IDLE;
}

struct wait_queue *buffer_waiters(struct buffer *buffer)
{
	return &buffer->waiters;
}

void buffer_change(struct buffer *buffer, struct buffer_change change)
{
	buffer->change = change;
	recall(buffer, BUFFER_RECALLING);
}

int buffer_extend(struct buffer *buffer, uint64_t offset, uint64_t length)
{
	int status =
		buffer->tail_dirty && length > buffer->length
			? -EAGAIN
			: extents_commit_write(&buffer->extents, offset, length, buffer->length);

	if (!status)
		buffer->length = MAX(buffer->length, length);
	note_change(buffer);
	return status;
}

/* Any change zeroes the tail, so one that is under way will do. */
void buffer_scrub(struct buffer *buffer)
{
	buffer->tail_dirty = true;
	if (buffer->state == BUFFER_IDLE)
		buffer_change(buffer, (struct buffer_change){ 0 });
}

void buffer_retire(struct buffer *buffer)
{
	backlog_remove(&buffer->all->zeroing, &buffer->zeroing);
	recall(buffer, BUFFER_RETIRED);
}

void buffer_discard(struct buffer *buffer)
{
	buffer->owner = NULL;
	wake(buffer, &buffer->waiters);
	wake(buffer, &buffer->generation.watchers);
	if (buffer->backing) {
		buffer_free(buffer);
		return;
	}
	buffer->discarded = true;
	buffer->change = (struct buffer_change){ .resize = true };
	start_zeroing(buffer);
}

void buffer_add_user(struct buffer *buffer, struct buffer_user *user)
{
	if (!buffer->users)
		DL_APPEND2(buffer->all->open, buffer, open_prev, open_next);
	DL_APPEND(buffer->users, user);
}

void buffer_remove_user(struct buffer *buffer, struct buffer_user *user)
{
	if (user->writes)
		note_change(buffer);
	DL_DELETE(buffer->users, user);
	if (!buffer->users)
		DL_DELETE2(buffer->all->open, buffer, open_prev, open_next);
	trim(buffer);
}

struct buffer_user *buffer_users(const struct buffer *buffer)
{
	return buffer->users;
}

void buffer_grant(struct buffer *buffer, struct buffer_user *user, uint64_t reach, bool pins)
{
	if (reach && !user->writes)
		note_change(buffer);
	user->writes |= reach != 0;
	user->granted = true;
	user->pins |= pins;
	user->reach = MAX(user->reach, reach);
	buffer->reach = MAX(buffer->reach, reach);
}

void buffer_end_writing(struct buffer *buffer, struct buffer_user *user)
{
	user->reach = 0;
	user->pins = user->writes = false;
	note_change(buffer);
	trim(buffer);
}

void buffer_revoke(struct buffer *buffer, struct buffer_user *user, bool clean)
{
	bool dirty = !clean && (user->reach > buffer->length ||
	                        extents_are_preallocated(&buffer->extents, 0, user->reach));

	user->granted = user->pins = false;
	user->reach = 0;
	if (dirty)
		buffer_scrub(buffer);
	trim(buffer);
	advance(buffer);
}

struct buffer_user *buffer_appender(const struct buffer *buffer)
{
	return buffer->appender;
}

void buffer_set_appender(struct buffer *buffer, struct buffer_user *user)
{
	buffer->appender = user;
	if (!user)
		wake(buffer, &buffer->waiters);
}

struct generation *buffer_generation(struct buffer *buffer)
{
	return &buffer->generation;
}

void buffer_notify(struct buffer *buffer, enum buffer_event event)
{
	if (event == BUFFER_SYNCED || event == BUFFER_CLOSED) {
		generation_next(&buffer->generation);
		note_change(buffer);
	}
	if (buffer->backing)
		backing_notify(buffer->backing, event);
}

void buffers_free_zeroing(struct buffers *buffers)
{
	while (buffers->zeroing.jobs)
		buffer_free(CONTAINER_OF(buffers->zeroing.jobs, struct buffer, zeroing));
}
