/* The exerciser's model of where a file's holes are. Ranges are in bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>
#include <unistd.h>

/* Reserving, zeroing or mapping a page leaves it to the filesystem whether that is a hole. */
enum {
	EITHER = 0,
	HOLE = 1,
	DATA = 2,
};

static inline size_t page_of(size_t offset)
{
	return offset / (size_t)getpagesize();
}

/* How many pages hold the first `size` bytes. */
static inline size_t pages_for(size_t size)
{
	return size ? page_of(size - 1) + 1 : 0;
}

/* The pages that the range touches need no longer be of that kind. */
static inline void pages_doubt(uint8_t *pages, uint8_t kind, size_t from, size_t to)
{
	for (size_t i = page_of(from); from < to && i < pages_for(to); i++)
		pages[i] &= ~kind;
}

static inline void pages_write(uint8_t *pages, size_t from, size_t to)
{
	for (size_t i = page_of(from); from < to && i < pages_for(to); i++)
		pages[i] = DATA;
}

static inline void pages_punch(uint8_t *pages, size_t from, size_t to)
{
	for (size_t i = pages_for(from); i < page_of(to); i++)
		pages[i] = HOLE;
}

static inline bool pages_have(const uint8_t *pages, uint8_t kinds, size_t from, size_t to)
{
	for (size_t i = page_of(from); from < to && i < pages_for(to); i++)
		if (pages[i] & kinds)
			return true;
	return false;
}

/* Whether seeking `kind` may give `found`, or -1 for ENXIO. Only the `binding` kinds are certain.
 */
static inline bool pages_allow_seek(const uint8_t *pages, size_t length, uint8_t binding,
                                    uint8_t kind, size_t offset, off_t found)
{
	size_t end = found < 0 ? length : (size_t)found;

	if (offset >= length)
		return found < 0;
	if (end < offset || end > length || (found < 0) != (kind == DATA && end == length))
		return false;
	return !pages_have(pages, kind & binding, offset, end) &&
	       !pages_have(pages, ~kind & binding, end, MIN(end + 1, length));
}
