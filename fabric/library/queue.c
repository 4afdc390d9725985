#include "fabric/library/client.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void move_to(struct submission *submission, struct submission **list)
{
	if (submission->list)
		DL_DELETE(*submission->list, submission);
	submission->list = list;
	if (list)
		DL_APPEND(*list, submission);
}

static void count_running(struct dmafs_queue *queue, int change)
{
	queue->running_count += change;
	if (queue->fd >= 0)
		queue->client->shared.unattended += change;
}

void submission_begin(struct submission *submission)
{
	submission->file->started++;
	if (!submission->queue)
		return;
	move_to(submission, &submission->queue->running);
	count_running(submission->queue, 1);
}

void submission_fail(struct submission *submission, int status, const char *advice)
{
	const struct dmafs_file *file = submission->file;

	submission->completion.status = status;
	submission->completion.size = 0;
	submission->failure = malloc(sizeof(*submission->failure));
	if (submission->failure)
		peer_explain(file->peer, submission->kind->action, file->path, status, advice,
		             submission->failure);
}

void submission_complete(struct submission *submission, const struct result *result)
{
	struct dmafs_queue *queue = submission->queue;
	struct dmafs_file *file = submission->file;
	int status = result->status;

	if (status == -ESTALE && peer_status(file->peer->peer)->dropped)
		status = -ESHUTDOWN;
	else if (status == -EINTR && submission->cancelled)
		status = -ECANCELED;
	if (status)
		submission_fail(submission, status, result->advice ?: "");
	submission->completed = true;
	if (!--file->started && file->is_unwanted)
		file_discard(file);
	if (!queue)
		return;
	if (!queue->completed && queue->fd >= 0)
		eventfd_write(queue->fd, 1);
	move_to(submission, &queue->completed);
	count_running(queue, -1);
}

void submission_cancel(struct submission *submission)
{
	if (submission->cancelled || submission->completed)
		return;
	submission->cancelled = true;
	submission->kind->cancel(submission);
}

/* Frees one that has completed. If it is `taken`, its failure becomes this thread's last. */
static struct dmafs_completion collect(struct submission *submission, bool taken)
{
	struct dmafs_completion completion = submission->completion;

	if (completion.status && taken)
		report_failure(completion.status, "%s",
		               submission->failure ? submission->failure->text
		                                   : strerror(-completion.status));
	if (!completion.status && submission->kind->deliver)
		submission->kind->deliver(submission, taken);
	move_to(submission, NULL);
	free(submission->failure);
	free(submission);
	return completion;
}

/* Returns -EINTR, once it has been cancelled and freed. */
static int give_up(struct dmafs_client *client, struct submission *submission)
{
	const char *action = submission->kind->action;

	submission_cancel(submission);
	shared_loop_wait(&client->shared, is_set, &submission->completed);
	collect(submission, false);
	return report_failure(-EINTR, "cannot %s a file: %s", action, strerror(EINTR));
}

int submission_leave(struct dmafs_client *client, struct submission *submission, size_t *size)
{
	struct dmafs_completion completion = { 0 };

	if (!submission->queue && client_wait(client, is_set, &submission->completed, -1))
		completion.status = give_up(client, submission);
	else if (!submission->queue)
		completion = collect(submission, true);
	shared_loop_leave(&client->shared);
	if (size && !completion.status)
		*size = completion.size;
	return completion.status;
}

void queue_init(struct dmafs_queue *queue, struct dmafs_client *client)
{
	*queue = (struct dmafs_queue){ .client = client, .fd = -1 };
}

int queue_check(const struct dmafs_queue *queue, const struct dmafs_peer *peer)
{
	REFUSE_INHERITED(&peer->client->shared);
	if (queue && queue->client != peer->client)
		return report_failure(-EINVAL, "the queue belongs to another client than the peer");
	return 0;
}

int dmafs_queue_create(struct dmafs_client *client, struct dmafs_queue **queue)
{
	struct dmafs_queue *made;

	REFUSE_INHERITED(&client->shared);
	made = malloc(sizeof(*made));
	if (!made)
		return report_failure(-ENOMEM, "out of memory");
	queue_init(made, client);
	shared_loop_enter(&client->shared);
	DL_APPEND(client->queues, made);
	shared_loop_leave(&client->shared);
	*queue = made;
	return 0;
}

static void drop_completions(struct dmafs_queue *queue)
{
	struct submission *submission, *next;

	DL_FOREACH_SAFE(queue->completed, submission, next)
		collect(submission, false);
}

/* Nothing may be running on it. */
static void queue_free(struct dmafs_queue *queue)
{
	drop_completions(queue);
	if (queue->fd >= 0)
		close(queue->fd);
	DL_DELETE(queue->client->queues, queue);
	free(queue);
}

void queues_free(struct dmafs_client *client)
{
	struct dmafs_queue *queue, *next;

	drop_completions(&client->common);
	DL_FOREACH_SAFE(client->queues, queue, next)
		queue_free(queue);
}

/* Cancels those with `*tag`, or with NULL all. Returns whether there were any. */
static bool cancel_tagged(struct dmafs_queue *queue, void *const *tag)
{
	struct submission *chosen = NULL, *submission, *next;
	bool found;

	/* Cancelling one can complete others, so they are picked out first. */
	DL_FOREACH_SAFE(queue->running, submission, next)
		if (!tag || submission->completion.tag == *tag)
			move_to(submission, &chosen);
	found = chosen;
	/* The newest goes first, so that none starts in the place of an older one. */
	while (chosen) {
		submission = chosen->prev;
		move_to(submission, &queue->running);
		submission_cancel(submission);
	}
	return found;
}

int dmafs_queue_cancel(struct dmafs_queue *queue, void *tag)
{
	bool found;

	REFUSE_INHERITED(&queue->client->shared);
	shared_loop_enter(&queue->client->shared);
	found = cancel_tagged(queue, &tag);
	shared_loop_leave(&queue->client->shared);
	return found ? 0 : report_failure(-ENOENT, "nothing with that tag is under way");
}

static bool is_still(const void *queue)
{
	return !((const struct dmafs_queue *)queue)->running;
}

void dmafs_queue_destroy(struct dmafs_queue *queue)
{
	struct shared_loop *shared = queue ? &queue->client->shared : NULL;

	if (!shared || shared->inherited)
		return;
	shared_loop_enter(shared);
	cancel_tagged(queue, NULL);
	shared_loop_wait(shared, is_still, queue);
	queue_free(queue);
	shared_loop_leave(shared);
}

static int make_descriptor(struct dmafs_queue *queue)
{
	queue->fd = eventfd(queue->completed ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (queue->fd < 0)
		return report_failure(-errno, "cannot make a descriptor for the queue: %m");
	queue->client->shared.unattended += queue->running_count;
	return 0;
}

int dmafs_queue_fd(struct dmafs_queue *queue, int *fd)
{
	int status;

	REFUSE_INHERITED(&queue->client->shared);
	shared_loop_enter(&queue->client->shared);
	status = queue->fd < 0 ? make_descriptor(queue) : 0;
	if (!status)
		*fd = queue->fd;
	shared_loop_leave(&queue->client->shared);
	return status;
}

static bool has_completion(const void *queue)
{
	return ((const struct dmafs_queue *)queue)->completed;
}

static bool has_news(const void *queue)
{
	return has_completion(queue) || is_still(queue);
}

/* Stops after a failure, since a thread has only one last error. Returns how many it took. */
static size_t take(struct dmafs_queue *queue, struct dmafs_completion *completions, size_t capacity)
{
	size_t count = 0;

	do
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		completions[count] = collect(queue->completed, true);
	while (!completions[count++].status && count < capacity && queue->completed);
	if (!queue->completed && queue->fd >= 0)
		eventfd_read(queue->fd, &(eventfd_t){ 0 });
	return count;
}

int dmafs_queue_reap(struct dmafs_queue *queue, int timeout_ms,
                     struct dmafs_completion *completions, size_t capacity, size_t *count)
{
	struct dmafs_client *client = queue->client;
	int status;

	REFUSE_INHERITED(&client->shared);
	if (!capacity)
		return report_failure(-EINVAL, "there must be room for a completion");
	shared_loop_enter(&client->shared);
	status = client_wait(client, timeout_ms < 0 ? has_news : has_completion, queue, timeout_ms);
	if (status == -EINTR)
		report_failure(status, "the wait for a completion was interrupted");
	else if (status)
		report_failure(status, "nothing has completed in %d ms", timeout_ms);
	else if (!queue->completed)
		status = report_failure(-ENOENT, "nothing is started");
	else
		*count = take(queue, completions, capacity);
	shared_loop_leave(&client->shared);
	return status;
}

int dmafs_next_completion(struct dmafs_client *client, int timeout_ms,
                          struct dmafs_completion *completion)
{
	return dmafs_queue_reap(&client->common, timeout_ms, completion, 1, &(size_t){ 0 });
}
