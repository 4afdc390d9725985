/* The engine runs on its caller's stack, which may be a small one. */
#pragma once

#include <stdbool.h>

/* With signals held. A handler's own stack, or a coroutine's, has no room that we know of. */
bool stack_has_room(void);
