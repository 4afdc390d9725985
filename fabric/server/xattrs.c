#include "fabric/server/xattrs.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>

static uint64_t bytes_of(const char *name, size_t value_size)
{
	return sizeof(struct xattr) + strlen(name) + 1 + value_size;
}

/* The pointer to the one of that name, or the NULL at the end of the list. */
static struct xattr **find(struct xattrs *xattrs, const char *name)
{
	struct xattr **link = &xattrs->first;

	while (*link && strcmp((*link)->name, name) != 0)
		link = &(*link)->next;
	return link;
}

const struct xattr *xattrs_find(const struct xattrs *xattrs, const char *name)
{
	return *find((struct xattrs *)xattrs, name);
}

static void drop(struct xattrs *xattrs, struct xattr **link)
{
	struct xattr *old = *link;

	*link = old->next;
	xattrs->count--;
	xattrs->names_size -= (uint32_t)strlen(old->name) + 1;
	xattrs->bytes -= bytes_of(old->name, old->value.size);
	free(old);
}

int xattrs_set(struct xattrs *xattrs, const char *name, struct byte_string value, uint64_t room)
{
	struct xattr **link = find(xattrs, name), *added;
	uint64_t bytes = bytes_of(name, value.size);
	size_t name_size = strlen(name) + 1;

	if (!*name || name_size > XATTR_NAME_MAX + 1)
		return -ERANGE;
	if (value.size > XATTR_SIZE_MAX)
		return -E2BIG;
	if (*link ? bytes > room + bytes_of(name, (*link)->value.size)
	          : bytes > room || xattrs->names_size + name_size > XATTR_LIST_MAX)
		return -ENOSPC;
	added = malloc(bytes);
	if (!added)
		return -ENOMEM;
	memcpy(added->name, name, name_size);
	added->value =
		(struct byte_string){ memcpy(added->name + name_size, value.data, value.size),
		                      value.size };
	if (*link)
		drop(xattrs, link);
	added->next = *link;
	*link = added;
	xattrs->count++;
	xattrs->names_size += (uint32_t)name_size;
	xattrs->bytes += bytes;
	return 0;
}

int xattrs_remove(struct xattrs *xattrs, const char *name)
{
	struct xattr **link = find(xattrs, name);

	if (!*link)
		return -ENODATA;
	drop(xattrs, link);
	return 0;
}

void xattrs_list(const struct xattrs *xattrs, char *names)
{
	for (const struct xattr *at = xattrs->first; at; at = at->next)
		names = stpcpy(names, at->name) + 1;
}

void xattrs_free(struct xattrs *xattrs)
{
	while (xattrs->first)
		drop(xattrs, &xattrs->first);
}
