/*
 * The way back from a fallback provider, or from a connection that could not open all of its paths.
 * Now and then it tries for better on a connection of its own, under another identity, so that a
 * failure disturbs nothing that is running.
 */
#pragma once

#include "fabric/client/connection.h"

struct failback;

/* `works` is called from the loop with the choice of a better connection. NULL: out of memory.
 */
struct failback *failback_start(const struct destination *destination, size_t present_choice,
                                size_t paths_missing, void (*works)(void *context, size_t choice),
                                void *context);
/* Takes NULL. */
void failback_stop(struct failback *failback);
