/*
 * The public client's reads and writes.
 *
 * An errand is one of them, of any size. It goes out in parts, a few at a time, and each part has
 * a deadline of its own. So a long transfer fails only if it stops making progress.
 */
#include "fabric/library/client.h"

#define PARTS 8

struct part {
	struct waiter waiter;
	struct errand *errand; /* NULL when it is not under way */
	size_t start, size;    /* in the errand */
};

struct stretch {
	struct registered *registered;
	char *memory;
	size_t size;
};

struct errand {
	struct dmafs_file *file; /* NULL once it is done */
	bool write, queues;      /* its completion goes to the client's queue */
	uint64_t offset;
	struct dmafs_completion completion; /* `size` falls when a part comes back short */
	struct error *failure;              /* or NULL */

	size_t issued, stretch_index, stretch_used;
	bool issuing, full;
	unsigned under_way;
	struct part parts[PARTS];
	struct errand *prev, *next; /* in client->completed */
	size_t count;
	struct stretch stretches[];
};

static void advance(struct errand *errand);

static void complete(struct errand *errand)
{
	struct dmafs_completion *completion = &errand->completion;
	struct dmafs_peer *peer = errand->file->peer;

	if (!completion->status && errand->full && !completion->size)
		completion->status = -ENOSPC;
	if (completion->status == -ESTALE && peer_status(peer->peer)->dropped)
		completion->status = -ESHUTDOWN;
	if (completion->status) {
		completion->size = 0;
		errand->failure = malloc(sizeof(*errand->failure));
	}
	if (errand->failure)
		peer_explain(peer, errand->write ? "write" : "read", errand->file->path,
		             completion->status, "", errand->failure);
	for (size_t i = 0; i < errand->count; i++)
		errand->stretches[i].registered->users--;
	errand->file->errands--;
	errand->file = NULL;
	if (errand->queues)
		DL_APPEND(peer->client->completed, errand);
}

static void on_part_done(struct waiter *waiter, const struct result *result)
{
	struct part *part = CONTAINER_OF(waiter, struct part, waiter);
	struct errand *errand = part->errand;
	struct dmafs_completion *completion = &errand->completion;
	size_t size = result->status ? 0 : result->size;

	if (result->status == -ENOSPC)
		errand->full = true;
	else if (!completion->status)
		completion->status = result->status;
	if (size < part->size)
		completion->size = MIN(completion->size, part->start + size);
	part->errand = NULL;
	errand->under_way--;
	advance(errand);
}

static void issue(struct errand *errand)
{
	const struct stretch *stretch = &errand->stretches[errand->stretch_index];
	struct direct direct = { .write = errand->write,
		                 .offset = errand->offset + errand->issued,
		                 .region = &stretch->registered->region,
		                 .memory = stretch->memory + errand->stretch_used,
		                 .size = MIN(stretch->size - errand->stretch_used, SLOT_PAYLOAD) };
	struct part *part = errand->parts;

	while (part->errand)
		part++;
	*part = (struct part){ { .done = on_part_done }, errand, errand->issued, direct.size };
	errand->under_way++;
	errand->issued += direct.size;
	errand->stretch_used += direct.size;
	if (errand->stretch_used == stretch->size) {
		errand->stretch_index++;
		errand->stretch_used = 0;
	}
	handle_transfer(errand->file->handle, &direct, &part->waiter);
}

static void advance(struct errand *errand)
{
	/* A part that ends at once comes back here. */
	if (errand->issuing)
		return;
	errand->issuing = true;
	while (errand->under_way < PARTS && errand->issued < errand->completion.size)
		issue(errand);
	errand->issuing = false;
	if (!errand->under_way)
		complete(errand);
}

static int take_pieces(struct errand *errand, const struct iovec *pieces, size_t count)
{
	struct dmafs_client *client = errand->file->peer->client;
	uint64_t room = MIN(OFFSET_MAX - errand->offset, SIZE_MAX);

	for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
		struct registered *found = registered_find(client, piece->iov_base, piece->iov_len);

		if (!piece->iov_len)
			continue;
		if (!found)
			return guest_fail(-EFAULT,
			                  "the %zu bytes at %p are not inside one dmafs_register()",
			                  piece->iov_len, piece->iov_base);
		if (piece->iov_len > room - errand->completion.size)
			return guest_fail(-EINVAL, "a transfer must end below 2^63");
		errand->completion.size += piece->iov_len;
		errand->stretches[errand->count++] =
			(struct stretch){ found, piece->iov_base, piece->iov_len };
	}
	return 0;
}

/* Starts a copy of `wanted`. From inside the runner. */
static int start(const struct errand *wanted, const struct iovec *pieces, size_t count,
                 struct errand **started)
{
	struct dmafs_file *file = wanted->file;
	struct errand *errand;
	int status;

	if (!(wanted->write ? file->writable : file->readable))
		return guest_fail(-EBADF, "%s is not open for %s", file->path,
		                  wanted->write ? "writing" : "reading");
	if (wanted->offset > OFFSET_MAX || count > INT32_MAX / sizeof(struct stretch))
		return guest_fail(-EINVAL, "the offset or the number of pieces is too large");
	errand = malloc(sizeof(*errand) + count * sizeof(struct stretch));
	if (!errand)
		return guest_fail(-ENOMEM, "out of memory");
	*errand = *wanted;
	status = take_pieces(errand, pieces, count);
	if (status) {
		free(errand);
		return status;
	}
	for (size_t i = 0; i < errand->count; i++)
		errand->stretches[i].registered->users++;
	file->errands++;
	file->peer->client->started += errand->queues;
	*started = errand;
	advance(errand);
	return 0;
}

/* Frees the errand, and makes its failure this thread's last. */
static struct dmafs_completion collect(struct errand *errand)
{
	struct dmafs_completion completion = errand->completion;

	if (completion.status)
		guest_fail(completion.status, "%s",
		           errand->failure ? errand->failure->text : strerror(-completion.status));
	free(errand->failure);
	free(errand);
	return completion;
}

static bool is_done(const void *errand)
{
	return !((const struct errand *)errand)->file;
}

/* Waits and sets `*size`, unless the errand queues. */
static int submit(const struct errand *wanted, const struct iovec *pieces, size_t count,
                  size_t *size)
{
	struct runner *runner = &wanted->file->peer->client->runner;
	struct dmafs_completion completion;
	struct errand *errand = NULL;
	int status;

	runner_enter(runner);
	status = start(wanted, pieces, count, &errand);
	if (errand && !wanted->queues)
		runner_wait(runner, is_done, errand);
	runner_leave(runner);
	if (!errand || wanted->queues)
		return status;
	completion = collect(errand);
	if (!completion.status)
		*size = completion.size;
	return completion.status;
}

int dmafs_read(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
               size_t *size)
{
	return submit(&(struct errand){ .file = file, .offset = offset }, pieces, count, size);
}

int dmafs_write(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
                size_t *size)
{
	return submit(&(struct errand){ .file = file, .write = true, .offset = offset }, pieces,
	              count, size);
}

int dmafs_start_read(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                     uint64_t offset, void *tag)
{
	struct errand wanted = { file, false, true, offset, .completion.tag = tag };

	return submit(&wanted, pieces, count, NULL);
}

int dmafs_start_write(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                      uint64_t offset, void *tag)
{
	struct errand wanted = { file, true, true, offset, .completion.tag = tag };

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
	struct errand *errand;
	bool expired;

	runner_enter(&client->runner);
	expired = !runner_wait_for(&client->runner, timeout_ms < 0 ? has_news : has_completion,
	                           client, timeout_ms);
	errand = client->completed;
	if (errand) {
		DL_DELETE(client->completed, errand);
		client->started--;
	}
	runner_leave(&client->runner);
	if (expired)
		return guest_fail(-EAGAIN, "no transfer has completed in %d ms", timeout_ms);
	if (!errand)
		return guest_fail(-ENOENT, "no transfer is started");
	*completion = collect(errand);
	return 0;
}

void completions_free(struct dmafs_client *client)
{
	struct errand *errand, *next;

	DL_FOREACH_SAFE(client->completed, errand, next) {
		free(errand->failure);
		free(errand);
	}
}
