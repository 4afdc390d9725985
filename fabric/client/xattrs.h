/* The calls about extended attributes. */
#pragma once

#include "fabric/client/calls.h"

/* Gives -EOPNOTSUPP outside the namespaces that we keep, and as tmpfs -EINVAL for a bare prefix. */
int xattr_check_namespace(const char *name);

/* Both give `data` and `size`. In a list, each name ends with a NUL. */
void peer_get_xattr(struct peer *peer, uint64_t node, const char *name, struct waiter *waiter);
void peer_list_xattrs(struct peer *peer, uint64_t node, struct waiter *waiter);

/* `flags` are setxattr(2)'s. */
void peer_set_xattr(struct peer *peer, uint64_t node, const char *name, struct byte_string value,
                    int flags, struct waiter *waiter);
void peer_remove_xattr(struct peer *peer, uint64_t node, const char *name, struct waiter *waiter);
