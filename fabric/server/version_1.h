/* Making a reply fit for a client of protocol 1, which ends its session on what it does not know.
 */
#pragma once

#include "fabric/server/task.h"

/* Takes the handler's status. Returns it, or an error if the reply cannot be made fit. */
int version_1_reply(struct task *task, int status);
