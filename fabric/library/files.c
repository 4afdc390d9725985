/* The public calls about an open file's length and memory. */
#include "fabric/library/client.h"

#include <fcntl.h>
#include <unistd.h>

int dmafs_file_get_length(struct dmafs_file *file, uint64_t *length)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	int status = dmafs_file_stat(file, &attributes);

	if (!status)
		*length = attributes.length;
	return status;
}

/* Whether this thread may change that range of the file. */
static int check_change(const struct dmafs_file *file, uint64_t offset, uint64_t size)
{
	REFUSE_INHERITED(&file->peer->client->shared);
	if (!file->writable)
		return report_failure(-EBADF, "%s is not open for writing", file->path);
	if (offset > OFFSET_MAX || size > OFFSET_MAX - offset)
		return report_failure(-EFBIG, "%s cannot be longer than 2^63 - 1 bytes",
		                      file->path);
	return 0;
}

int dmafs_file_set_length(struct dmafs_file *file, uint64_t length)
{
	struct new_attributes wanted = { .length = &length, .through = file->handle };
	int status = check_change(file, 0, length);
	struct answer answer;

	if (status)
		return status;
	shared_loop_enter(&file->peer->client->shared);
	peer_set(file->peer->peer, file->node, &wanted, answer_expect(&answer));
	return file_conclude(file, "set the length of", &answer);
}

int dmafs_allocate(struct dmafs_file *file, int mode, uint64_t offset, uint64_t size)
{
	int status = check_change(file, offset, size);
	struct answer answer;

	if (status)
		return status;
	if (!size)
		return report_failure(-EINVAL, "dmafs_allocate needs a size");
	if ((mode & FALLOC_FL_PUNCH_HOLE) && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
		return report_failure(
			-EOPNOTSUPP, "FALLOC_FL_PUNCH_HOLE needs FALLOC_FL_KEEP_SIZE, and no more");
	shared_loop_enter(&file->peer->client->shared);
	handle_allocate(file->handle, mode, offset, size, answer_expect(&answer));
	return file_conclude(file, mode & FALLOC_FL_PUNCH_HOLE ? "punch" : "reserve room for",
	                     &answer);
}

int dmafs_seek(struct dmafs_file *file, int whence, uint64_t *offset)
{
	struct answer answer;
	int status;

	REFUSE_INHERITED(&file->peer->client->shared);
	if (whence != SEEK_DATA && whence != SEEK_HOLE)
		return report_failure(-EINVAL, "dmafs_seek takes SEEK_DATA or SEEK_HOLE");
	shared_loop_enter(&file->peer->client->shared);
	handle_seek(file->handle, *offset, whence == SEEK_HOLE, answer_expect(&answer));
	status = file_conclude(file, "seek in", &answer);
	if (!status)
		*offset = answer.result.offset;
	return status;
}

int dmafs_sync(struct dmafs_file *file)
{
	struct answer answer;

	REFUSE_INHERITED(&file->peer->client->shared);
	shared_loop_enter(&file->peer->client->shared);
	handle_sync(file->handle, answer_expect(&answer));
	return file_conclude(file, "sync", &answer);
}

bool library_is_fixed(struct dmafs_file *file)
{
	struct shared_loop *shared = &file->peer->client->shared;
	bool fixed;

	shared_loop_enter(shared);
	fixed = handle_is_fixed(file->handle);
	shared_loop_leave(shared);
	return fixed;
}
