#include "preload/stack.h"

#include "fabric/base/util.h"
#include "preload/signals.h"

#include <pthread.h>

#define ROOM (192 * KIB)

static __thread bool asked;
static __thread void *bottom;
static __thread size_t size;

bool stack_has_room(void)
{
	pthread_attr_t attributes;
	uintptr_t room;

	/* It allocates, which a handler must not. */
	if (!asked && !signals_may_be_handling()) {
		asked = true;
		if (!pthread_getattr_np(pthread_self(), &attributes)) {
			pthread_attr_getstack(&attributes, &bottom, &size);
			pthread_attr_destroy(&attributes);
		}
	}
	room = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom;
	return room >= ROOM && room < size;
}
