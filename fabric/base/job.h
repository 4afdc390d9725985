/* A call that blocks, made on a thread of its own so that the loop goes on. */
#pragma once

#include "fabric/base/loop.h"

#define JOB_DATA_MAX 1024

struct job;

/*
 * `run` works on a copy of `data`, and may touch nothing else: it goes on even if the job is
 * cancelled. `done` gets the copy from the loop, and the job is gone by then. Returns NULL, and
 * calls neither, when out of resources.
 */
struct job *job_start(struct loop *loop, void (*run)(void *data), const void *data, size_t size,
                      void (*done)(void *context, const void *data), void *context);
void job_cancel(struct job *job);
