/* The extended attributes of one node, in the order they were made. */
#pragma once

#include "fabric/control/types.h"

/* Starts out zeroed. Read it freely; change it only through these functions. */
struct xattrs {
	struct xattr *first;
	uint32_t count;
	uint32_t names_size; /* with a NUL after each */
	uint64_t bytes;      /* that they take in all */
};

struct xattr {
	struct xattr *next;
	struct byte_string value;
	char name[];
};

/* Or NULL. */
const struct xattr *xattrs_find(const struct xattrs *xattrs, const char *name);
/*
 * Adds or replaces one, if `bytes` then grows by no more than `room`. The limits are Linux's: it
 * gives -ERANGE for the name, -E2BIG for the value, and -ENOSPC if the names could not be listed.
 */
int xattrs_set(struct xattrs *xattrs, const char *name, struct byte_string value, uint64_t room);
/* Gives -ENODATA if there is none. */
int xattrs_remove(struct xattrs *xattrs, const char *name);
/* Writes `names_size` bytes. */
void xattrs_list(const struct xattrs *xattrs, char *names);
void xattrs_free(struct xattrs *xattrs);
