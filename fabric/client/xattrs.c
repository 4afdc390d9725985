#include "fabric/client/xattrs.h"

#include "fabric/client/lease.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

/*
 * ACLs and labels are left out: one that is stored but not enforced would mislead, and ls -l stops
 * asking a filesystem that has refused once.
 */
int xattr_check_namespace(const char *name)
{
	static const char *const prefixes[] = { "user.", "trusted.", "security." };

	if (!strcmp(name, "security.selinux"))
		return -EOPNOTSUPP;
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return name[strlen(prefixes[i])] ? 0 : -EINVAL;
	return -EOPNOTSUPP;
}

/* Most nodes have none, and their attributes say so. */
static bool has_none(struct peer *peer, uint64_t node)
{
	const struct lease *known = lease_find(peer->leases, node, calls_use_leases(peer));

	return known && !known->attributes.xattrs;
}

static int finish_read(void *context UNUSED, const struct call_end *end, struct result *result)
{
	bool lists = end->request->operation == OP_LISTXATTR;
	struct byte_string bytes;

	if (result->status)
		return 0;
	bytes = lists ? end->reply->listxattr.names : end->reply->getxattr.value;
	result->data = bytes.data;
	result->size = bytes.size;
	return bytes.size > XATTR_SIZE_MAX || (lists && bytes.size && bytes.data[bytes.size - 1])
	               ? -EPROTO
	               : 0;
}

void peer_get_xattr(struct peer *peer, uint64_t node, const char *name, struct waiter *waiter)
{
	if (has_none(peer, node))
		waiter_fail(waiter, -ENODATA);
	else
		call_start(peer, &(struct request){ OP_GETXATTR, .getxattr = { node, name } },
		           &(struct call_options){ .waiter = waiter, .finish = finish_read });
}

void peer_list_xattrs(struct peer *peer, uint64_t node, struct waiter *waiter)
{
	if (has_none(peer, node))
		waiter_finish(waiter, &(struct result){ .data = "" });
	else
		call_start(peer, &(struct request){ OP_LISTXATTR, .listxattr = { node } },
		           &(struct call_options){ .waiter = waiter, .finish = finish_read });
}

void peer_set_xattr(struct peer *peer, uint64_t node, const char *name, struct byte_string value,
                    int flags, struct waiter *waiter)
{
	struct setxattr_request set = { node, name, value, flags & XATTR_CREATE,
		                        flags & XATTR_REPLACE };

	if (value.size > XATTR_SIZE_MAX)
		waiter_fail(waiter, -E2BIG);
	else
		call_start(peer, &(struct request){ OP_SETXATTR, .setxattr = set },
		           &(struct call_options){ .waiter = waiter });
}

void peer_remove_xattr(struct peer *peer, uint64_t node, const char *name, struct waiter *waiter)
{
	call_start(peer, &(struct request){ OP_REMOVEXATTR, .removexattr = { node, name } },
	           &(struct call_options){ .waiter = waiter });
}
