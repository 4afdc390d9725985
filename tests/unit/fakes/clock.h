/* A clock that moves only when a test says so, for the product and for libevent's timers. */
#pragma once

#include "fabric/base/loop.h"

#include <setjmp.h>
#include <stdarg.h>

/* cmocka has a fail() of its own. */
#undef fail
#include <cmocka.h>

/* Lets `time` pass at once, and runs the loop until it has nothing more to do at that moment. */
void time_passes(struct loop *loop, uint64_t time);
