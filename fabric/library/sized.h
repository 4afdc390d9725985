/* The public structs that begin with their size, so that they can grow. None has yet. */
#pragma once

#include "fabric/library/report.h"

#include <errno.h>
#include <string.h>

/* No struct will grow to this, so a caller that says more has not set the size. */
#define STRUCT_SIZE_MAX 1024

#define CHECK_SIZE(pointer) sized_check((pointer)->struct_size, sizeof(*(pointer)))

static inline int sized_check(size_t given, size_t least)
{
	if (given >= least && given <= STRUCT_SIZE_MAX)
		return 0;
	return report_failure(-EINVAL, "struct_size is %zu: set it to the sizeof of its struct",
	                      given);
}

/* Fills a struct that has been checked. It keeps its size, and members newer than ours are zero. */
static inline void sized_store(void *theirs, const void *ours, size_t size)
{
	size_t given = *(size_t *)theirs;

	memset(theirs, 0, given);
	memcpy(theirs, ours, size);
	*(size_t *)theirs = given;
}
