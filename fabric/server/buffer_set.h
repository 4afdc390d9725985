/* What the two files behind buffer.h share. */
#pragma once

#include "fabric/server/buffer.h"

struct buffers {
	struct scheduler *scheduler;
	struct pool *pool;
	bool pinned;
	struct buffer *open;    /* those that have users */
	struct backlog zeroing; /* those that need more than one step */
	struct wait_queue volume_waiters;
	struct timer tidy;
};

/* The rest is in buffer.c. */
void buffer_zero_step(struct backlog_job *job);
void buffers_free_zeroing(struct buffers *buffers);
void buffers_recall_all(struct buffers *buffers);
