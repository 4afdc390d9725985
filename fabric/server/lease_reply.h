/* Adding a lease to a reply, with the names and attributes that the client will want next. */
#pragma once

#include "fabric/server/task.h"

/* Does so if it may. `changes` counts those that this run of the task has made. */
void lease_reply(struct task *task, uint64_t changes);
