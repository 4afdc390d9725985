/* All of one peer's buffers, with its pool. */
#include "fabric/server/buffer_set.h"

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

static void on_member_away(void *buffers)
{
	buffers_recall_all(buffers);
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
		volume_set_events(pool_volume(pool),
		                  (struct volume_events){ on_member_away, on_progress, buffers });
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
