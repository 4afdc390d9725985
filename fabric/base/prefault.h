/* Faulting pages in on other threads, because clearing a new page costs more than filling it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

/* The threads that work on one mapping. Start with PREFAULTER_INITIALIZER. */
struct prefaulter {
	pthread_mutex_t mutex; /* of `running` */
	pthread_cond_t ended;
	unsigned running;
	atomic_bool stopping;
};

#define PREFAULTER_INITIALIZER                                                                     \
	((struct prefaulter){ .mutex = PTHREAD_MUTEX_INITIALIZER,                                  \
	                      .ended = PTHREAD_COND_INITIALIZER })

/*
 * Starts to fault the pages in. It changes no byte, so the memory may be used or zeroed meanwhile.
 * It is only a hint, and does nothing before Linux 5.14.
 */
void prefaulter_start(struct prefaulter *prefaulter, char *memory, size_t size);

/* Returns once no thread touches the memory. Due before that is unmapped. */
void prefaulter_stop(struct prefaulter *prefaulter);
