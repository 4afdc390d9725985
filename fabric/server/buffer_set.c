/* All of one peer's buffers, with its pool, and what they need of a volume. */
#include "fabric/server/buffer_set.h"

#include "fabric/base/hash.h"
#include "fabric/volume/volume.h"

#include <malloc.h>

/* Memory goes back to the system this long after the last was freed. */
#define TIDY_DELAY (500 * MILLISECOND)

static void on_tidy(void *context)
{
	const struct buffers *buffers = context;

	pool_tidy(buffers->pool);
	malloc_trim(0);
}

/* Without a pool there is little to give back, and the heap may be another program's. */
void buffers_tidy_later(struct buffers *buffers)
{
	if (pool_mapped(buffers->pool) || pool_volume(buffers->pool))
		timer_start(&buffers->tidy, TIDY_DELAY);
}

static void recall_all(void *context)
{
	struct buffer *buffer;

	DL_FOREACH2(((struct buffers *)context)->open, buffer, open_next)
		if (buffer_is_idle(buffer) && buffer_is_granted(buffer))
			buffer_change(buffer, (struct buffer_change){ 0 });
}

static struct volume *volume_of(const struct buffer *buffer)
{
	return buffer->backing ? NULL : pool_volume(buffer->all->pool);
}

bool buffer_is_frozen(const struct buffer *buffer, bool write)
{
	const struct volume *volume = volume_of(buffer);

	if (!volume || !volume_freezes(volume, write))
		return false;
	for (struct extent at = { 0 };
	     (at = extent_map_next(&buffer->extents.all, at.offset + at.size)).size;)
		if (volume_is_frozen(volume, at.address, at.size))
			return true;
	return false;
}

static bool recall_frozen(void *context)
{
	struct buffer *buffer;
	bool done = true;

	DL_FOREACH2(((struct buffers *)context)->open, buffer, open_next) {
		const struct buffer_user *user;
		bool written = false;

		DL_FOREACH(buffer->users, user)
			written |= user->granted && user->writes;
		if (!buffer_is_granted(buffer) || !buffer_is_frozen(buffer, written))
			continue;
		done = false;
		if (buffer_is_idle(buffer))
			buffer_change(buffer, (struct buffer_change){ 0 });
	}
	return done;
}

/* What is preallocated is zeroed after a write that fails. */
void buffer_doubt(const struct buffer *buffer, uint64_t from, uint64_t to)
{
	struct piece piece;

	if (!volume_journal(volume_of(buffer)))
		return;
	for (; from < to && (piece = extents_next(&buffer->extents, from)).offset < to;
	     from = piece.offset + piece.span.size)
		if (!piece.preallocated)
			volume_doubt(volume_of(buffer), (uintptr_t)piece.span.memory,
			             MIN(piece.span.size, to - piece.offset));
}

bool buffer_is_calm(const struct buffer *buffer)
{
	const struct buffer_user *user;

	LL_SEARCH_SCALAR(buffer->users, user, writes, true);
	return !user && buffer_is_idle(buffer) && !buffer->tail_dirty;
}

struct extents *buffer_change_extents(struct buffer *buffer)
{
	return &buffer->extents;
}

void buffer_restore(struct buffer *buffer, uint64_t length, bool calm)
{
	buffer->length = length;
	buffer->tail_dirty = !calm;
}

void buffer_recover(struct buffer *buffer)
{
	if (!buffer->tail_dirty)
		return;
	buffer_doubt(buffer, 0, buffer->length);
	buffer->reach = UINT64_MAX;
	buffer_scrub(buffer);
}

void buffers_watch(struct buffers *buffers, void (*changed)(void *owner))
{
	buffers->changed = changed;
}

static void on_progress(void *context)
{
	struct buffers *buffers = context;

	scheduler_wake_all(buffers->scheduler, &buffers->volume_waiters);
}

struct buffers *buffers_create(struct loop *loop, struct scheduler *scheduler, struct pool *pool,
                               bool pinned)
{
	struct buffers *buffers = malloc(sizeof(*buffers));

	if (!buffers) {
		pool_destroy(pool);
		return NULL;
	}
	*buffers = (struct buffers){ .scheduler = scheduler, .pool = pool, .pinned = pinned };
	backlog_init(&buffers->zeroing, loop, scheduler, buffer_zero_step);
	timer_init(&buffers->tidy, loop, on_tidy, buffers);
	if (pool_volume(pool))
		volume_set_events(
			pool_volume(pool),
			(struct volume_events){ recall_all, recall_frozen, on_progress, buffers });
	return buffers;
}

void buffers_destroy(struct buffers *buffers)
{
	if (!buffers)
		return;
	buffers_free_zeroing(buffers);
	pool_destroy(buffers->pool);
	timer_stop(&buffers->zeroing.timer);
	timer_stop(&buffers->tidy);
	free(buffers);
}

struct pool *buffers_pool(const struct buffers *buffers)
{
	return buffers->pool;
}

bool buffers_are_pinned(const struct buffers *buffers)
{
	return buffers->pinned;
}

struct wait_queue *buffers_volume_waiters(struct buffers *buffers)
{
	return &buffers->volume_waiters;
}

struct backlog *buffers_zeroing(struct buffers *buffers)
{
	return &buffers->zeroing;
}
