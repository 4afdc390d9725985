/* The public calls about extended attributes. */
#include "fabric/library/client.h"

#include <linux/limits.h>
#include <sys/xattr.h>

_Static_assert(DMAFS_XATTR_CREATE == XATTR_CREATE && DMAFS_XATTR_REPLACE == XATTR_REPLACE,
               "the flags are passed on as they are");

static int check_name(const char *name)
{
	int status;

	if (!name)
		return report_failure(-EINVAL, "an extended attribute needs a name");
	if (!*name || strlen(name) > XATTR_NAME_MAX)
		return report_failure(-ERANGE, "an extended attribute's name has 1 to %d bytes",
		                      XATTR_NAME_MAX);
	status = xattr_check_namespace(name);
	if (status)
		return report_failure(status, "%s is not supported: try a name such as user.NAME",
		                      name);
	return 0;
}

/* Gets a value, or with no name the list of names. */
static int get(struct dmafs_peer *peer, const char *path, const char *name, void *data,
               size_t capacity, size_t *size)
{
	struct answer answer;
	int status = enter_with_path(peer, path, &answer);

	if (status)
		return status;
	status = node_find(peer, path, &answer);
	if (!status) {
		uint64_t node = answer.result.attributes.node;
		struct waiter *waiter = answer_expect_data(&answer, data, capacity);

		if (name)
			peer_get_xattr(peer->peer, node, name, waiter);
		else
			peer_list_xattrs(peer->peer, node, waiter);
		status = answer_await(peer, &answer);
	}
	if (!status && capacity && answer.result.size > capacity)
		status = -ERANGE;
	if (!status)
		*size = answer.result.size;
	return leave_with_path(peer, "read the extended attributes of", path, status, &answer);
}

int dmafs_getxattr(struct dmafs_peer *peer, const char *path, const char *name, void *value,
                   size_t capacity, size_t *size)
{
	return check_name(name) ?: get(peer, path, name, value, capacity, size);
}

int dmafs_listxattr(struct dmafs_peer *peer, const char *path, char *names, size_t capacity,
                    size_t *size)
{
	return get(peer, path, NULL, names, capacity, size);
}

/* On a mount, the kernel refuses this. */
static int check_type(uint32_t mode, const char *name)
{
	return strncmp(name, "user.", strlen("user.")) != 0 || S_ISREG(mode) || S_ISDIR(mode)
	               ? 0
	               : -EPERM;
}

/* Sets a value, or with none removes the attribute. */
static int change(struct dmafs_peer *peer, const char *path, const char *name,
                  const struct byte_string *value, unsigned flags)
{
	struct answer answer;
	int status = check_name(name) ?: enter_with_path(peer, path, &answer);

	if (status)
		return status;
	status = node_find(peer, path, &answer) ?: check_type(answer.result.attributes.mode, name);
	if (!status) {
		uint64_t node = answer.result.attributes.node;
		struct waiter *waiter = answer_expect(&answer);

		if (value)
			peer_set_xattr(peer->peer, node, name, *value, (int)flags, waiter);
		else
			peer_remove_xattr(peer->peer, node, name, waiter);
		status = answer_await(peer, &answer);
	}
	return leave_with_path(peer, "change the extended attributes of", path, status, &answer);
}

int dmafs_setxattr(struct dmafs_peer *peer, const char *path, const char *name, const void *value,
                   size_t size, unsigned flags)
{
	if (flags && flags != DMAFS_XATTR_CREATE && flags != DMAFS_XATTR_REPLACE)
		return report_failure(-EINVAL, "dmafs_setxattr takes one of its flags, or none");
	if (size && !value)
		return report_failure(-EINVAL, "the value is NULL");
	return change(peer, path, name, &(struct byte_string){ value ?: "", size }, flags);
}

int dmafs_removexattr(struct dmafs_peer *peer, const char *path, const char *name)
{
	return change(peer, path, name, NULL, 0);
}
