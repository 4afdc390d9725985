#pragma once

#include <stdlib.h>
#include <sys/param.h>

/*
 * Returns the array with room for one more after its `count`, or NULL and leaves it as it is. It
 * doubles whenever the count reaches a power of two, so nobody has to keep its capacity.
 */
static inline void *array_grow(void *array, size_t count, size_t size)
{
	return powerof2(count) ? reallocarray(array, MAX(2 * count, 1), size) : array;
}
