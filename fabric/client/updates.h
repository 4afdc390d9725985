/* Asking about the updates that a buffer's owner marks. An older peer has none. */
#pragma once

#include "fabric/client/file.h"

/* Gives `updates` and `updating`. With `wait` it has no deadline, and ends only between updates. */
void handle_count_updates(struct handle *handle, bool wait, struct waiter *waiter);
