/*
 * Which descriptors are worth a look. Looking takes system calls, which most of a program's reads
 * and writes must not pay for. So we add up what each descriptor moves, and look once it is warm.
 *
 * A hint may be wrong, shared or lost in a race. That costs speed, and nothing else.
 */
#pragma once

#include "fabric/base/util.h"

#include <stdatomic.h>
#include <sys/types.h>

#define HINT_COUNT 1024
#define HINT_WARM ((int64_t)(2 * MIB))
/* A call takes as long as moving this much. */
#define HINT_PER_CALL ((int64_t)(8 * KIB))
#define HINT_SHORT (32 * KIB)

extern struct hint {
	_Alignas(64) _Atomic int64_t heat;
	_Atomic bool lent; /* the engine may have the file open */
} hints[HINT_COUNT];

/* HINT_WARM, or INT64_MIN if every call is to be looked at. */
extern int64_t hint_threshold;

static inline struct hint *hint_of(int fd)
{
	return &hints[(unsigned)fd % HINT_COUNT];
}

/* With that of a call of this size. */
static inline int64_t hint_heat(int fd, size_t size)
{
	return atomic_load_explicit(&hint_of(fd)->heat, memory_order_relaxed) +
	       (int64_t)MIN(size, GIB);
}

static inline void hint_set(int fd, int64_t heat)
{
	atomic_store_explicit(&hint_of(fd)->heat, heat, memory_order_relaxed);
}

/* Counts a short call ahead, as if it moved all that it asks for, unless it is to be looked at. */
static inline bool hint_passes(int fd, size_t size)
{
	int64_t heat = hint_heat(fd, size);

	if (size > HINT_SHORT || heat >= hint_threshold)
		return false;
	hint_set(fd, heat + HINT_PER_CALL);
	return true;
}

static inline void hint_add(int fd, ssize_t moved)
{
	hint_set(fd, hint_heat(fd, 0) + MAX(moved, HINT_PER_CALL));
}
