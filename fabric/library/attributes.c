/* The public calls about attributes, and a peer's space. */
#include "fabric/library/client.h"

#include "fabric/library/sized.h"

#define SET_ALL                                                                                    \
	(DMAFS_SET_LENGTH | DMAFS_SET_MODE | DMAFS_SET_UID | DMAFS_SET_GID | DMAFS_SET_ATIME |     \
	 DMAFS_SET_MTIME)

_Static_assert(DMAFS_NO_OWNER == OWNER_UNSET, "owners are passed on as they are");

static struct dmafs_time public_time(struct timespec time)
{
	return (struct dmafs_time){ time.tv_sec, time.tv_nsec };
}

void attributes_store(struct dmafs_attributes *theirs, const struct attributes *ours)
{
	struct dmafs_attributes attributes = {
		.node = ours->node,
		.length = ours->length,
		.reserved = ours->reserved,
		.atime = public_time(ours->atime),
		.mtime = public_time(ours->mtime),
		.ctime = public_time(ours->ctime),
		.mode = ours->mode,
		.links = ours->links,
		.uid = ours->uid,
		.gid = ours->gid,
		.device = ours->device,
	};

	sized_store(theirs, &attributes, sizeof(attributes));
}

int library_look_up(struct dmafs_peer *peer, const char *path, struct attributes *attributes,
                    bool *bounced)
{
	struct answer answer;
	int status = enter_with_path(peer, path, &answer);

	if (status)
		return status;
	status = node_find(peer, path, &answer);
	*attributes = answer.result.attributes;
	*bounced = answer.result.bounced;
	return leave_with_path(peer, "find", path, status, &answer);
}

int dmafs_stat(struct dmafs_peer *peer, const char *path, struct dmafs_attributes *attributes)
{
	struct attributes found = { 0 };
	int status =
		CHECK_SIZE(attributes) ?: library_look_up(peer, path, &found, &(bool){ false });

	if (!status)
		attributes_store(attributes, &found);
	return status;
}

int dmafs_file_stat(struct dmafs_file *file, struct dmafs_attributes *attributes)
{
	struct answer answer;
	int status;

	REFUSE_INHERITED(&file->peer->client->shared);
	if (CHECK_SIZE(attributes))
		return -EINVAL;
	shared_loop_enter(&file->peer->client->shared);
	peer_stat(file->peer->peer, file->node, answer_expect(&answer));
	status = file_conclude(file, "get the attributes of", &answer);
	if (!status)
		attributes_store(attributes, &answer.result.attributes);
	return status;
}

static bool is_valid_time(struct dmafs_time time)
{
	return time.nanoseconds == DMAFS_TIME_NOW ||
	       (time.nanoseconds >= 0 && time.nanoseconds < (int64_t)SECOND);
}

static struct timespec private_time(struct dmafs_time time)
{
	return (struct timespec){ (time_t)time.seconds, time.nanoseconds == DMAFS_TIME_NOW
		                                                ? UTIME_NOW
		                                                : (long)time.nanoseconds };
}

static int check_wanted(const struct dmafs_attributes *wanted, unsigned which)
{
	if (which & ~SET_ALL)
		return report_failure(-EINVAL, "the attributes %#x are not all known to %s", which,
		                      "libdmafs " DMAFS_VERSION);
	if ((which & DMAFS_SET_LENGTH) && wanted->length > OFFSET_MAX)
		return report_failure(-EFBIG, "a file cannot be longer than 2^63 - 1 bytes");
	if (((which & DMAFS_SET_ATIME) && !is_valid_time(wanted->atime)) ||
	    ((which & DMAFS_SET_MTIME) && !is_valid_time(wanted->mtime)))
		return report_failure(-EINVAL,
		                      "nanoseconds must be 0 to 999999999, or DMAFS_TIME_NOW");
	return 0;
}

/* On a mount, the kernel refuses these. */
static int check_type(uint32_t mode, unsigned which)
{
	if ((which & DMAFS_SET_LENGTH) && S_ISDIR(mode))
		return -EISDIR;
	return (which & DMAFS_SET_MODE) && S_ISLNK(mode) ? -EOPNOTSUPP : 0;
}

static int set(struct dmafs_peer *peer, uint64_t node, const struct dmafs_attributes *wanted,
               unsigned which, struct answer *answer)
{
	struct timespec atime = private_time(wanted->atime), mtime = private_time(wanted->mtime);
	uint32_t permissions = wanted->mode & ALLPERMS;

	peer_set(peer->peer, node,
	         &(struct new_attributes){
			 .length = which & DMAFS_SET_LENGTH ? &wanted->length : NULL,
			 .permissions = which & DMAFS_SET_MODE ? &permissions : NULL,
			 .uid = which & DMAFS_SET_UID ? &wanted->uid : NULL,
			 .gid = which & DMAFS_SET_GID ? &wanted->gid : NULL,
			 .atime = which & DMAFS_SET_ATIME ? &atime : NULL,
			 .mtime = which & DMAFS_SET_MTIME ? &mtime : NULL,
		 },
	         answer_expect(answer));
	return answer_await(peer, answer);
}

int dmafs_set_attributes(struct dmafs_peer *peer, const char *path,
                         const struct dmafs_attributes *attributes, unsigned which)
{
	int status = CHECK_SIZE(attributes) ?: check_wanted(attributes, which);
	struct answer answer;

	if (!status)
		status = enter_with_path(peer, path, &answer);
	if (status)
		return status;
	status = node_find(peer, path, &answer)
	                 ?: check_type(answer.result.attributes.mode, which) ?: set(peer, answer.result.attributes.node, attributes, which, &answer);
	return leave_with_path(peer, "change", path, status, &answer);
}

int library_space(struct dmafs_peer *peer, struct space *space)
{
	struct answer answer;
	int status;

	REFUSE_INHERITED(&peer->client->shared);
	shared_loop_enter(&peer->client->shared);
	peer_space(peer->peer, answer_expect(&answer));
	status = answer_await(peer, &answer);
	if (!status)
		*space = answer.result.space;
	return leave_with(peer, "get", "the free space", status, &answer);
}

int dmafs_get_space(struct dmafs_peer *peer, struct dmafs_space *space)
{
	struct space found = { 0 };
	int status = CHECK_SIZE(space) ?: library_space(peer, &found);

	if (!status)
		sized_store(space,
		            &(struct dmafs_space){ 0, found.bytes, found.free_bytes, found.files,
		                                   found.free_files },
		            sizeof(*space));
	return status;
}
