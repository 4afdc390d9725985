#include "fabric/server/buffer.h"

#include "fabric/base/hash.h"
#include "fabric/base/memory.h"
#include "fabric/server/extents.h"

#include <errno.h>
#include <malloc.h>

/* As much as one iteration of the loop zeroes. */
#define ZERO_STEP (16 * MIB)
/* Small buffers are taken one after another, for this long. */
#define ZERO_TIME (200 * MICROSECOND)
/* Memory goes back to the system this long after the last was freed. */
#define TIDY_DELAY (500 * MILLISECOND)

struct buffers {
	struct scheduler *scheduler;
	struct pool *pool; /* or NULL */
	bool pinned;
	struct buffer *open;    /* those that have users */
	struct buffer *zeroing; /* those that need more than one step, in order */
	uint64_t zeroings_begun, zeroings_ended;
	struct wait_queue zeroing_waiters;
	struct timer zero_step, tidy;
};

enum buffer_state {
	BUFFER_IDLE,
	BUFFER_RECALLING,
	BUFFER_ZEROING,
	BUFFER_RETIRED,
};

struct buffer {
	struct buffers *all;
	struct backing *backing; /* NULL if it is in the pool */
	struct extents extents;
	uint64_t length;
	uint64_t allocated; /* fallocate keeps this much, whatever the length */
	uint64_t reach;     /* no byte past this and the length has been open to writes */

	enum buffer_state state;
	struct buffer_change change;
	bool discarded;     /* it only waits to be zeroed */
	bool tail_dirty;    /* a failed write may have left bytes past the length */
	uint64_t tail_from; /* what of the tail is still to be zeroed */
	struct wait_queue waiters;
	struct buffer_user *users, *appender;
	struct generation generation;
	struct buffer *prev, *next;           /* in all->zeroing */
	struct buffer *open_prev, *open_next; /* in all->open */
};

static void wake(const struct buffer *buffer, struct wait_queue *queue)
{
	scheduler_wake_all(buffer->all->scheduler, queue);
}

struct buffer *buffer_create(struct buffers *buffers, struct backing *backing)
{
	struct area *area = backing ? backing_area(backing) : NULL;
	struct buffer *buffer = malloc(sizeof(*buffer));

	if (!buffer)
		return NULL;
	*buffer = (struct buffer){ .all = buffers,
		                   .backing = backing,
		                   .generation = { buffers->scheduler, .value = 1 } };
	if (area && area->size &&
	    extents_add(&buffer->extents, (struct span){ area, area->memory, area->size })) {
		free(buffer);
		return NULL;
	}
	buffer->length = buffer->extents.size;
	return buffer;
}

static void leave_zeroing_queue(struct buffer *buffer)
{
	if (!buffer->prev)
		return;
	DL_DELETE(buffer->all->zeroing, buffer);
	buffer->prev = NULL;
	buffer->all->zeroings_ended++;
	wake(buffer, &buffer->all->zeroing_waiters);
}

static void buffer_free(struct buffer *buffer)
{
	leave_zeroing_queue(buffer);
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
	return buffer->extents.size;
}

uint64_t buffer_reserved(const struct buffer *buffer)
{
	return roundup(MAX(buffer->length, buffer->allocated), page_size());
}

struct span buffer_find(const struct buffer *buffer, uint64_t offset)
{
	return extents_find(&buffer->extents, offset);
}

bool buffer_can_grow(const struct buffer *buffer, uint64_t size)
{
	return size <= buffer->extents.size + (buffer->backing ? 0 : pool_free(buffer->all->pool));
}

void buffer_grow(struct buffer *buffer, uint64_t size)
{
	struct extents *extents = &buffer->extents;
	struct pool *pool = buffer->all->pool;

	while (!buffer->backing && extents->size < size) {
		struct span span = pool_take(pool, size - extents->size, extents_end(extents));

		if (!span.size)
			return;
		if (extents_add(extents, span)) {
			pool_give(pool, span);
			return;
		}
	}
}

void buffer_preallocate(struct buffer *buffer, uint64_t size)
{
	struct pool *pool = buffer->all->pool;
	uint64_t from;

	buffer_grow(buffer, size);
	from = buffer->extents.size;
	buffer_grow(buffer, size + pool_preallocation(pool, size));
	while (from < buffer->extents.size) {
		struct span span = buffer_find(buffer, from);

		pool_prefault(pool, span);
		from += span.size;
	}
}

void buffer_reserve(struct buffer *buffer, uint64_t size)
{
	buffer->allocated = MAX(buffer->allocated, size);
}

/* Gives back the pool memory that nothing needs. It must be zero. */
static void trim(struct buffer *buffer)
{
	uint64_t keep = buffer_reserved(buffer);
	struct buffer_user *user;

	if (buffer->backing)
		return;
	DL_FOREACH(buffer->users, user)
		keep = MAX(keep, roundup(user->reach, page_size()));
	while (buffer->extents.size > keep) {
		pool_give(buffer->all->pool,
		          extents_cut(&buffer->extents, buffer->extents.size - keep));
		buffers_tidy_later(buffer->all);
	}
	buffer->reach = MIN(buffer->reach, buffer->extents.size);
}

struct buffer *buffer_reclaim_for(const struct buffer *needy, bool recall)
{
	struct buffer *buffer, *awaited = NULL;

	DL_FOREACH2(needy->all->open, buffer, open_next) {
		if (buffer == needy || buffer->backing ||
		    buffer->extents.size <= buffer_reserved(buffer))
			continue;
		if (recall && buffer->state == BUFFER_IDLE)
			buffer_change(buffer, (struct buffer_change){ 0 });
		if (buffer->state != BUFFER_IDLE)
			awaited = buffer;
	}
	return awaited;
}

/* Zeroes up to `*budget` bytes of the range, and moves its start. */
static void zero_some(const struct buffer *buffer, uint64_t *from, uint64_t to, uint64_t *budget)
{
	while (*budget && *from < MIN(to, buffer->extents.size)) {
		struct span span = buffer_find(buffer, *from);
		uint64_t size = MIN(MIN(span.size, to - *from), *budget);

		if (buffer->backing)
			backing_zero(buffer->backing, span.memory, size, buffer->all->pinned);
		else
			memory_zero(span.memory, size, buffer->all->pinned);
		*from += size;
		*budget -= size;
	}
}

static void zero_later(struct buffer *buffer)
{
	if (!buffer->prev) {
		DL_APPEND(buffer->all->zeroing, buffer);
		buffer->all->zeroings_begun++;
	}
	timer_ensure(&buffer->all->zero_step, 0);
}

static void zero_step(struct buffer *buffer)
{
	uint64_t budget = ZERO_STEP;

	zero_some(buffer, &buffer->change.zero_from, buffer->change.zero_to, &budget);
	zero_some(buffer, &buffer->tail_from, buffer->reach, &budget);
	if (!budget) {
		zero_later(buffer);
		return;
	}

	if (buffer->change.by_client)
		buffer_notify(buffer, BUFFER_WRITTEN);
	buffer->state = BUFFER_IDLE;
	buffer->tail_dirty = false;
	buffer->reach = 0;
	trim(buffer);
	leave_zeroing_queue(buffer);
	wake(buffer, &buffer->waiters);
	if (buffer->discarded)
		buffer_free(buffer);
}

static void on_zero_step(void *context)
{
	struct buffers *buffers = context;
	uint64_t until = clock_now() + ZERO_TIME;

	while (buffers->zeroing && clock_now() < until)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		zero_step(buffers->zeroing);
	if (buffers->zeroing)
		timer_ensure(&buffers->zero_step, 0);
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
	buffer->reach = buffer_traits(buffer)->writable ? MAX(buffer->reach, before) : 0;
	buffer->tail_from = MIN(buffer->length, before);
	/* The reply to a removal need not wait for it. */
	if (buffer->discarded)
		zero_later(buffer);
	else
		zero_step(buffer);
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

int buffer_extend(struct buffer *buffer, uint64_t length)
{
	if (buffer->tail_dirty && length > buffer->length)
		return -EAGAIN;
	buffer->length = MAX(buffer->length, length);
	return 0;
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
	leave_zeroing_queue(buffer);
	recall(buffer, BUFFER_RETIRED);
}

void buffer_discard(struct buffer *buffer)
{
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
	DL_DELETE(buffer->users, user);
	if (!buffer->users)
		DL_DELETE2(buffer->all->open, buffer, open_prev, open_next);
}

struct buffer_user *buffer_users(const struct buffer *buffer)
{
	return buffer->users;
}

void buffer_grant(struct buffer *buffer, struct buffer_user *user, uint64_t reach)
{
	user->granted = true;
	user->reach = MAX(user->reach, reach);
	buffer->reach = MAX(buffer->reach, reach);
}

void buffer_end_writing(struct buffer *buffer, struct buffer_user *user)
{
	user->reach = 0;
	if (buffer->state == BUFFER_IDLE)
		trim(buffer);
}

void buffer_revoke(struct buffer *buffer, struct buffer_user *user, bool clean)
{
	bool dirty = !clean && user->reach > buffer->length;

	user->granted = false;
	user->reach = 0;
	if (dirty)
		buffer_scrub(buffer);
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
	if (event == BUFFER_SYNCED || event == BUFFER_CLOSED)
		generation_next(&buffer->generation);
	if (buffer->backing)
		backing_notify(buffer->backing, event);
}

static void on_tidy(void *context)
{
	const struct buffers *buffers = context;

	pool_tidy(buffers->pool);
	malloc_trim(0);
}

/* Without a pool there is little to give back, and the heap may be another program's. */
void buffers_tidy_later(struct buffers *buffers)
{
	if (buffers->pool)
		timer_start(&buffers->tidy, TIDY_DELAY);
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
	timer_init(&buffers->zero_step, loop, on_zero_step, buffers);
	timer_init(&buffers->tidy, loop, on_tidy, buffers);
	return buffers;
}

void buffers_destroy(struct buffers *buffers)
{
	if (!buffers)
		return;
	while (buffers->zeroing)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		buffer_free(buffers->zeroing);
	pool_destroy(buffers->pool);
	timer_stop(&buffers->zero_step);
	timer_stop(&buffers->tidy);
	free(buffers);
}

const struct pool *buffers_pool(const struct buffers *buffers)
{
	return buffers->pool;
}

bool buffers_are_pinned(const struct buffers *buffers)
{
	return buffers->pinned;
}

uint64_t buffers_zeroing_mark(const struct buffers *buffers)
{
	return buffers->zeroings_begun;
}

struct wait_queue *buffers_zeroing_queue(struct buffers *buffers, uint64_t mark)
{
	return buffers->zeroings_ended < mark ? &buffers->zeroing_waiters : NULL;
}
