/* Large pieces of anonymous memory. */
#pragma once

#include "fabric/base/util.h"

#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#define HUGE_PAGE (2 * MIB)

static inline size_t page_size(void)
{
	return (size_t)getpagesize();
}

/*
 * Maps zeroed memory that starts at a huge page's edge, and that a child does not inherit.
 * Huge pages are asked for past the first `small` bytes. Returns NULL with errno set.
 */
char *memory_map(uint64_t size, uint64_t small);
void memory_unmap(char *memory, uint64_t size);

/*
 * Zeroes memory from memory_map(). Whole pages go back to the system unless `pinned` is set: a
 * network card would go on using the old ones.
 */
void memory_zero(char *memory, uint64_t size, bool pinned);

/*
 * Whether the memory can be read or, with `write`, written without a fault that is fatal. It brings
 * the pages in, and changes no byte.
 */
bool memory_is_usable(const void *memory, size_t size, bool write);

/* How much more this process could touch, given the machine and its control groups. */
uint64_t memory_available(void);

/* The memlock limit in bytes, or UINT64_MAX if none binds this process. */
uint64_t memory_lock_limit(void);
