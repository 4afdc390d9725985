/* The public client's reads and writes. */
#include "fabric/library/client.h"

/* One of them, from the call that starts it until its completion is taken. */
struct submission {
	struct waiter waiter;
	struct dmafs_file *file; /* NULL once it is done */
	bool write, queues;      /* its completion goes to the client's queue */
	uint64_t offset;
	struct dmafs_completion completion;
	struct error *failure;          /* or NULL */
	struct submission *prev, *next; /* in client->completed */
	size_t count;
	struct io_vector vectors[];
};

static void count_users(const struct submission *submission, int change)
{
	for (size_t i = 0; i < submission->count; i++)
		if (submission->vectors[i].area)
			CONTAINER_OF(submission->vectors[i].area, struct registered, area)->users +=
				change;
}

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct submission *submission = CONTAINER_OF(waiter, struct submission, waiter);
	struct dmafs_completion *completion = &submission->completion;
	struct dmafs_peer *peer = submission->file->peer;

	completion->status = result->status == -ESTALE && peer_status(peer->peer)->dropped
	                             ? -ESHUTDOWN
	                             : result->status;
	completion->size = completion->status ? 0 : result->size;
	if (completion->status)
		submission->failure = malloc(sizeof(*submission->failure));
	if (submission->failure)
		peer_explain(peer, submission->write ? "write" : "read", submission->file->path,
		             completion->status, "", submission->failure);
	count_users(submission, -1);
	submission->file->transfers--;
	submission->file = NULL;
	if (submission->queues)
		DL_APPEND(peer->client->completed, submission);
}

/* Fills in the vectors, and sets `*size` to their sum. */
static int take_pieces(struct submission *submission, const struct iovec *pieces, size_t count,
                       size_t *size)
{
	struct dmafs_client *client = submission->file->peer->client;
	uint64_t room = MIN(OFFSET_MAX - submission->offset, SIZE_MAX);

	for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
		struct registered *found = registered_find(client, piece->iov_base, piece->iov_len);

		if (!piece->iov_len)
			continue;
		if (piece->iov_len > room - *size)
			return report_failure(-EINVAL, "a transfer must end below 2^63");
		*size += piece->iov_len;
		submission->vectors[submission->count++] =
			(struct io_vector){ found ? &found->area : NULL, piece->iov_base,
			                    piece->iov_len };
	}
	return 0;
}

/* Starts a copy of `wanted`. From inside the loop. */
static int start(const struct submission *wanted, const struct iovec *pieces, size_t count,
                 struct submission **started)
{
	struct direct direct = { .write = wanted->write, .offset = wanted->offset };
	struct dmafs_file *file = wanted->file;
	struct submission *submission;
	int status;

	if (!(wanted->write ? file->writable : file->readable))
		return report_failure(-EBADF, "%s is not open for %s", file->path,
		                      wanted->write ? "writing" : "reading");
	if (wanted->offset > OFFSET_MAX || count > INT32_MAX / sizeof(struct io_vector))
		return report_failure(-EINVAL, "the offset or the number of pieces is too large");
	submission = malloc(sizeof(*submission) + count * sizeof(struct io_vector));
	if (!submission)
		return report_failure(-ENOMEM, "out of memory");
	*submission = *wanted;
	submission->waiter.done = on_done;
	status = take_pieces(submission, pieces, count, &direct.size);
	if (status) {
		free(submission);
		return status;
	}
	count_users(submission, 1);
	file->transfers++;
	file->peer->client->started += submission->queues;
	*started = submission;
	direct.vectors = submission->vectors;
	if (direct.size)
		handle_transfer(file->handle, &direct, &submission->waiter);
	else
		on_done(&submission->waiter, &(struct result){ 0 });
	return 0;
}

/* Frees the submission, and makes its failure this thread's last. */
static struct dmafs_completion collect(struct submission *submission)
{
	struct dmafs_completion completion = submission->completion;

	if (completion.status)
		report_failure(completion.status, "%s",
		               submission->failure ? submission->failure->text
		                                   : strerror(-completion.status));
	free(submission->failure);
	free(submission);
	return completion;
}

static bool is_done(const void *submission)
{
	return !((const struct submission *)submission)->file;
}

/* Waits and sets `*size`, unless the submission queues. */
static int submit(const struct submission *wanted, const struct iovec *pieces, size_t count,
                  size_t *size)
{
	struct shared_loop *shared = &wanted->file->peer->client->shared;
	struct dmafs_completion completion;
	struct submission *submission = NULL;
	int status;

	REFUSE_INHERITED(shared);
	shared_loop_enter(shared);
	status = start(wanted, pieces, count, &submission);
	if (submission && !wanted->queues)
		shared_loop_wait(shared, is_done, submission);
	shared_loop_leave(shared);
	if (!submission || wanted->queues)
		return status;
	completion = collect(submission);
	if (!completion.status)
		*size = completion.size;
	return completion.status;
}

int dmafs_read(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
               size_t *size)
{
	return submit(&(struct submission){ .file = file, .offset = offset }, pieces, count, size);
}

int dmafs_write(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
                size_t *size)
{
	return submit(&(struct submission){ .file = file, .write = true, .offset = offset }, pieces,
	              count, size);
}

int dmafs_start_read(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                     uint64_t offset, void *tag)
{
	struct submission wanted = {
		.file = file, .queues = true, .offset = offset, .completion.tag = tag
	};

	return submit(&wanted, pieces, count, NULL);
}

int dmafs_start_write(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                      uint64_t offset, void *tag)
{
	struct submission wanted = {
		.file = file, .write = true, .queues = true, .offset = offset, .completion.tag = tag
	};

	return submit(&wanted, pieces, count, NULL);
}

static bool has_completion(const void *client)
{
	return ((const struct dmafs_client *)client)->completed;
}

static bool has_news(const void *context)
{
	const struct dmafs_client *client = context;

	return client->completed || !client->started;
}

int dmafs_next_completion(struct dmafs_client *client, int timeout_ms,
                          struct dmafs_completion *completion)
{
	struct submission *submission;
	bool expired;

	REFUSE_INHERITED(&client->shared);
	shared_loop_enter(&client->shared);
	expired = !shared_loop_wait_for(&client->shared, timeout_ms < 0 ? has_news : has_completion,
	                                client, timeout_ms);
	submission = client->completed;
	if (submission) {
		DL_DELETE(client->completed, submission);
		client->started--;
	}
	shared_loop_leave(&client->shared);
	if (expired)
		return report_failure(-EAGAIN, "no transfer has completed in %d ms", timeout_ms);
	if (!submission)
		return report_failure(-ENOENT, "no transfer is started");
	*completion = collect(submission);
	return 0;
}

void completions_free(struct dmafs_client *client)
{
	struct submission *submission, *next;

	DL_FOREACH_SAFE(client->completed, submission, next) {
		free(submission->failure);
		free(submission);
	}
}
