/* The public calls that make, remove and move names. */
#include "fabric/library/client.h"

#include <stdio.h>
#include <unistd.h>

_Static_assert(DMAFS_RENAME_NOREPLACE == RENAME_NOREPLACE &&
                       DMAFS_RENAME_EXCHANGE == RENAME_EXCHANGE,
               "the flags are passed on as they are");

/* As place_find(), for a name that is to be made. */
static int find_new(struct dmafs_peer *peer, const char *path, struct place *place,
                    struct answer *answer)
{
	return place_find(peer, path, place, answer) ?: *place->name ? 0 : -EEXIST;
}

/* Takes the mode, target and device of `node`. */
static int make(struct dmafs_peer *peer, const char *path, struct new_node node)
{
	struct answer answer;
	struct place place;
	int status = enter_with_path(peer, path, &answer);

	if (status)
		return status;
	status = find_new(peer, path, &place, &answer);
	if (!status) {
		node.parent = place.parent;
		node.name = place.name;
		node.uid = geteuid();
		node.gid = getegid();
		peer_make(peer->peer, &node, answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with_path(peer, "make", path, status, &answer);
}

int dmafs_mkdir(struct dmafs_peer *peer, const char *path, unsigned mode)
{
	return make(peer, path, (struct new_node){ .mode = S_IFDIR | (mode & ALLPERMS) });
}

int dmafs_mknod(struct dmafs_peer *peer, const char *path, unsigned mode, uint64_t device)
{
	uint32_t type = mode & S_IFMT ?: S_IFREG;

	if (!S_ISREG(type) && !is_special_type(type))
		return report_failure(-EINVAL,
		                      "the mode %#o is not that of a file, FIFO, socket or device",
		                      mode);
	if (!S_ISCHR(type) && !S_ISBLK(type))
		device = 0;
	if (device > UINT32_MAX)
		return report_failure(-EINVAL, "a device's number must fit in 32 bits");
	return make(
		peer, path,
		(struct new_node){ .mode = type | (mode & ALLPERMS), .device = (uint32_t)device });
}

int dmafs_symlink(struct dmafs_peer *peer, const char *target, const char *path)
{
	if (!target || !*target)
		return report_failure(target ? -ENOENT : -EINVAL, "a symbolic link needs a target");
	if (strlen(target) >= PATH_MAX)
		return report_failure(-ENAMETOOLONG, "a link's target may have %d bytes",
		                      PATH_MAX - 1);
	return make(peer, path,
	            (struct new_node){ .mode = S_IFLNK | ACCESSPERMS, .target = target });
}

int dmafs_readlink(struct dmafs_peer *peer, const char *path, char *target, size_t capacity)
{
	struct answer answer;
	int status = enter_with_path(peer, path, &answer);

	if (status)
		return status;
	status = node_find(peer, path, &answer);
	if (!status) {
		uint64_t node = answer.result.attributes.node;

		peer_readlink(peer->peer, node,
		              answer_expect_data(&answer, target, capacity ? capacity - 1 : 0));
		status = answer_await(peer, &answer) ?: answer.result.size < capacity ? 0 : -ERANGE;
	}
	if (!status)
		target[answer.result.size] = '\0';
	return leave_with_path(peer, "read the link", path, status, &answer);
}

static int remove_name(struct dmafs_peer *peer, const char *path, bool directory)
{
	struct answer answer;
	struct place place;
	int status = enter_with_path(peer, path, &answer);

	if (status)
		return status;
	status = place_find(peer, path, &place, &answer);
	if (!status) {
		peer_remove(peer->peer, place.parent, place.name, directory,
		            answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with_path(peer, "remove", path, status, &answer);
}

int dmafs_rmdir(struct dmafs_peer *peer, const char *path)
{
	return remove_name(peer, path, true);
}

int dmafs_unlink(struct dmafs_peer *peer, const char *path)
{
	return remove_name(peer, path, false);
}

/* For a message about two paths. */
static const char *name_both(const char *from, const char *to, struct error *both)
{
	error_format(both, "%.190s to %.190s", from, to);
	return both->text;
}

int dmafs_link(struct dmafs_peer *peer, const char *existing, const char *path)
{
	struct answer answer;
	struct place place;
	struct error both;
	int status = enter_with_path(peer, existing ? path : NULL, &answer);

	if (status)
		return status;
	status = find_new(peer, path, &place, &answer) ?: node_find(peer, existing, &answer);
	if (!status) {
		uint64_t node = answer.result.attributes.node;

		peer_link(peer->peer, node, place.parent, place.name, answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with_path(peer, "link", name_both(existing, path, &both), status, &answer);
}

int dmafs_rename(struct dmafs_peer *peer, const char *from, const char *to, unsigned flags)
{
	struct place source, target;
	struct answer answer;
	struct error both;
	int status;

	if (flags && flags != DMAFS_RENAME_NOREPLACE && flags != DMAFS_RENAME_EXCHANGE)
		return report_failure(-EINVAL, "dmafs_rename takes one of its flags, or none");
	status = enter_with_path(peer, from ? to : NULL, &answer);
	if (status)
		return status;
	status = place_find(peer, from, &source, &answer) ?: place_find(peer, to, &target, &answer);
	if (!status) {
		peer_rename(peer->peer, source.parent, source.name, target.parent, target.name,
		            flags, answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with_path(peer, "rename", name_both(from, to, &both), status, &answer);
}
