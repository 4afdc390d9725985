/* The leases that go with a reply. */
#pragma once

#include "fabric/server/task.h"

/* Due once the handler has ended, for a task that gets a reply. */
void lease_reply(struct task *task);
