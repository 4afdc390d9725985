/*
 * Letting the holders of locks catch up before a lock is refused.
 *
 * A flock or an OFD lock ends at its last close, but the kernel only queues that news for the
 * mount, and close() returns at once. So each mount whose lock is in the way is asked to work
 * through its kernel's queue, and to say when it has.
 */
#pragma once

#include "fabric/server/task.h"

void catch_up_init(struct caller *caller);
void catch_up_end(struct caller *caller);

/* Returns 0 once every such holder has answered or fallen silent, and else parks the task. */
int catch_up_await(struct task *task, const struct lock_range *wanted);
