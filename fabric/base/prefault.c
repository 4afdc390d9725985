#include "fabric/base/prefault.h"

#include "fabric/base/memory.h"
#include "fabric/base/thread.h"

#include <stdlib.h>
#include <sys/mman.h>

struct range {
	struct prefaulter *prefaulter;
	char *memory;
	size_t size;
};

static void *populate(void *argument)
{
	struct range range = *(struct range *)argument;
	struct prefaulter *prefaulter = range.prefaulter;

	free(argument);
	/* In steps, since each holds the address space's lock. */
	for (size_t at = 0; at < range.size && !prefaulter->stopping; at += HUGE_PAGE)
		madvise(range.memory + at, MIN(HUGE_PAGE, range.size - at), MADV_POPULATE_WRITE);
	pthread_mutex_lock(&prefaulter->mutex);
	prefaulter->running--;
	pthread_cond_signal(&prefaulter->ended);
	pthread_mutex_unlock(&prefaulter->mutex);
	return NULL;
}

void prefaulter_start(struct prefaulter *prefaulter, char *memory, size_t size)
{
	struct range *range = malloc(sizeof(*range));
	pthread_t thread;

	if (!range)
		return;
	range->prefaulter = prefaulter;
	range->memory = memory;
	range->size = size;
	pthread_mutex_lock(&prefaulter->mutex);
	if (thread_start(&thread, populate, range)) {
		free(range);
	} else {
		pthread_detach(thread);
		prefaulter->running++;
	}
	pthread_mutex_unlock(&prefaulter->mutex);
}

void prefaulter_stop(struct prefaulter *prefaulter)
{
	prefaulter->stopping = true;
	pthread_mutex_lock(&prefaulter->mutex);
	while (prefaulter->running)
		pthread_cond_wait(&prefaulter->ended, &prefaulter->mutex);
	pthread_mutex_unlock(&prefaulter->mutex);
}
