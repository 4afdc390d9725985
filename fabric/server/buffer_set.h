/* What the files behind buffer.h share. */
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
	void (*changed)(void *owner); /* or NULL */
};

enum buffer_state {
	BUFFER_IDLE,
	BUFFER_RECALLING,
	BUFFER_ZEROING,
	BUFFER_SETTLING,
	BUFFER_RETIRED,
};

struct buffer {
	struct buffers *all;
	void *owner;             /* NULL once it is discarded */
	struct backing *backing; /* NULL if it is in the pool */
	struct extents extents;
	uint64_t length;
	uint64_t reach; /* no byte past this and the length has been open to writes */

	enum buffer_state state;
	struct buffer_change change;
	bool discarded;  /* it only waits to be zeroed */
	bool tail_dirty; /* a failed write may have left bytes past the length */
	bool shrunk;     /* so all memory past the length goes back */
	uint64_t tail_from, preallocated_from; /* what is still to be zeroed starts here */
	struct wait_queue waiters;
	struct buffer_user *users, *appender;
	struct generation generation;
	struct backlog_job zeroing;
	struct wait_entry settling;
	uint64_t mark;                        /* of the volume, which that waits for */
	struct buffer *open_prev, *open_next; /* in all->open */
};

/* The rest is in buffer.c. */
void buffer_zero_step(struct backlog_job *job);
void buffers_free_zeroing(struct buffers *buffers);
