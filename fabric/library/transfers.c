/* The public client's reads and writes. */
#include "fabric/library/client.h"

_Static_assert(DMAFS_APPEND_MAX <= BOUNCE_SIZE, "an append is one chunk");

/* What a caller has asked for. */
struct wanted {
	struct dmafs_queue *queue; /* NULL if it waits */
	struct dmafs_file *file;
	bool write;
	const struct iovec *pieces;
	size_t count;
	uint64_t offset;
	uint64_t *appended_at; /* NULL unless it appends */
	void *tag;
};

struct moving {
	struct submission submission;
	uint64_t offset, *appended_at;
	size_t count;
	struct io_vector vectors[];
};

static void count_users(const struct moving *moving, int change)
{
	for (size_t i = 0; i < moving->count; i++)
		if (moving->vectors[i].area)
			CONTAINER_OF(moving->vectors[i].area, struct registered, area)->users +=
				change;
}

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct moving *moving = CONTAINER_OF(waiter, struct moving, submission.waiter);

	moving->submission.completion.size = result->size;
	moving->offset = result->offset;
	count_users(moving, -1);
	submission_complete(&moving->submission, result);
}

static void cancel(struct submission *submission)
{
	waiter_interrupt_transfer(&submission->waiter);
}

static void deliver(struct submission *submission, bool taken)
{
	const struct moving *moving = CONTAINER_OF(submission, struct moving, submission);

	if (taken && moving->appended_at)
		*moving->appended_at = moving->offset;
}

/* Sets `*size` to how many bytes it is for. */
static int check(const struct wanted *wanted, size_t *size)
{
	const struct dmafs_file *file = wanted->file;
	uint64_t room = MIN(OFFSET_MAX - wanted->offset, SIZE_MAX);

	if (!(wanted->write ? file->writable : file->readable))
		return report_failure(-EBADF, "%s is not open for %s", file->path,
		                      wanted->write ? "writing" : "reading");
	if (wanted->offset > OFFSET_MAX || wanted->count > INT32_MAX / sizeof(struct io_vector))
		return report_failure(-EINVAL, "the offset or the number of pieces is too large");
	for (size_t i = 0; i < wanted->count; i++) {
		if (wanted->pieces[i].iov_len > room - *size)
			return report_failure(-EINVAL, "a transfer must end below 2^63");
		*size += wanted->pieces[i].iov_len;
	}
	if (wanted->appended_at)
		*size = MIN(*size, DMAFS_APPEND_MAX);
	return 0;
}

static void take_pieces(struct moving *moving, const struct wanted *wanted)
{
	struct dmafs_client *client = wanted->file->peer->client;

	for (size_t i = 0; i < wanted->count; i++) {
		const struct iovec *piece = &wanted->pieces[i];
		struct registered *found;

		if (!piece->iov_len)
			continue;
		found = registered_find(client, piece->iov_base, piece->iov_len);
		moving->vectors[moving->count++] =
			(struct io_vector){ found ? &found->area : NULL, piece->iov_base,
			                    piece->iov_len };
	}
	count_users(moving, 1);
}

/* Waits and sets `*size`, unless it has a queue. */
static int submit(const struct wanted *wanted, size_t *size)
{
	static const struct submission_kind reading = { "read", cancel, NULL },
					    writing = { "write", cancel, deliver };
	struct dmafs_file *file = wanted->file;
	struct direct direct = { wanted->write, wanted->offset, .append = wanted->appended_at };
	int status = queue_check(wanted->queue, file->peer) ?: check(wanted, &direct.size);
	struct moving *moving;

	if (status)
		return status;
	moving = malloc(sizeof(*moving) + wanted->count * sizeof(struct io_vector));
	if (!moving)
		return report_failure(-ENOMEM, "out of memory");
	*moving = (struct moving){ .submission = { .waiter.done = on_done,
		                                   .kind = wanted->write ? &writing : &reading,
		                                   .queue = wanted->queue,
		                                   .file = file,
		                                   .completion.tag = wanted->tag },
		                   .appended_at = wanted->appended_at };
	direct.vectors = moving->vectors;
	shared_loop_enter(&file->peer->client->shared);
	take_pieces(moving, wanted);
	submission_begin(&moving->submission);
	if (direct.size)
		handle_transfer(file->handle, &direct, &moving->submission.waiter);
	else
		on_done(&moving->submission.waiter, &(struct result){ 0 });
	return submission_leave(file->peer->client, &moving->submission, size);
}

int dmafs_read(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
               size_t *size)
{
	return submit(&(struct wanted){ NULL, file, false, pieces, count, .offset = offset }, size);
}

int dmafs_write(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
                size_t *size)
{
	return submit(&(struct wanted){ NULL, file, true, pieces, count, .offset = offset }, size);
}

int dmafs_append(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                 uint64_t *offset, size_t *size)
{
	uint64_t at = 0;
	size_t done = 0;
	int status = submit(&(struct wanted){ NULL, file, true, pieces, count, .appended_at = &at },
	                    &done);

	/* An empty one has not gone to the peer. */
	if (!status && !done)
		status = dmafs_file_get_length(file, &at);
	if (!status) {
		*offset = at;
		*size = done;
	}
	return status;
}

int dmafs_queue_read(struct dmafs_queue *queue, struct dmafs_file *file, const struct iovec *pieces,
                     size_t count, uint64_t offset, void *tag)
{
	return submit(&(struct wanted){ queue, file, false, pieces, count, offset, .tag = tag },
	              NULL);
}

int dmafs_queue_write(struct dmafs_queue *queue, struct dmafs_file *file,
                      const struct iovec *pieces, size_t count, uint64_t offset, void *tag)
{
	return submit(&(struct wanted){ queue, file, true, pieces, count, offset, .tag = tag },
	              NULL);
}

int dmafs_start_read(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                     uint64_t offset, void *tag)
{
	return dmafs_queue_read(&file->peer->client->common, file, pieces, count, offset, tag);
}

int dmafs_start_write(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                      uint64_t offset, void *tag)
{
	return dmafs_queue_write(&file->peer->client->common, file, pieces, count, offset, tag);
}
