/*
 * The way back from a fallback provider. Now and then it tries the better ones on a connection of
 * its own, under another identity, so that a failure disturbs nothing that is running.
 */
#pragma once

#include "fabric/client/connection.h"

struct failback;

/* `works` is called from the loop with a better choice that has got through. NULL: out of memory.
 */
struct failback *failback_start(const struct destination *destination, size_t present_choice,
                                void (*works)(void *context, size_t choice), void *context);
/* Takes NULL. */
void failback_stop(struct failback *failback);
