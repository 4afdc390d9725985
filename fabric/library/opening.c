/* Opening and closing the public client's files. */
#include "fabric/library/client.h"

#include <fcntl.h>
#include <unistd.h>

/* Another client may make or remove the name between our lookup and our open. */
#define OPEN_ATTEMPTS 8

/* Each of its steps is a call, whose waiter starts the next. */
struct opening {
	struct submission submission;
	int flags;
	unsigned mode;
	struct dmafs_file **output;
	struct walk walk;
	unsigned attempts;
	uint64_t restarts; /* the peer's, at the start */
};

static struct opening *opening_of(struct waiter *waiter)
{
	return CONTAINER_OF(waiter, struct opening, submission.waiter);
}

static struct waiter *expect(struct opening *opening,
                             void (*done)(struct waiter *waiter, const struct result *result))
{
	opening->submission.waiter.done = done;
	return &opening->submission.waiter;
}

static bool is_exclusive(const struct opening *opening)
{
	return (opening->flags & O_CREAT) && (opening->flags & O_EXCL);
}

static void finish(struct opening *opening, const struct result *result)
{
	struct dmafs_file *file = opening->submission.file;

	if (result->status) {
		file->is_unwanted = true;
	} else {
		file->handle = result->handle;
		file->opening = &opening->submission;
	}
	submission_complete(&opening->submission, result);
}

/* For the result of a call that was made on a directory of the path. */
static void finish_in_directory(struct opening *opening, const struct result *result)
{
	struct result seen = *result;

	seen.status = path_status(opening->walk.peer, opening->restarts, result->status);
	finish(opening, &seen);
}

static void on_looked_up(struct waiter *waiter, const struct result *result);

static void attempt(struct opening *opening)
{
	if (opening->attempts++ == OPEN_ATTEMPTS)
		finish(opening, &(struct result){ .status = -ESTALE });
	else
		place_look_up(opening->walk.peer, &opening->walk.place,
		              expect(opening, on_looked_up));
}

static void on_opened(struct waiter *waiter, const struct result *result)
{
	if (result->status == -ESTALE)
		attempt(opening_of(waiter));
	else
		finish(opening_of(waiter), result);
}

static void take_attributes(struct opening *opening, const struct attributes *attributes)
{
	opening->submission.file->node = attributes->node;
	opening->submission.completion.size = opening->flags & O_TRUNC ? 0 : attributes->length;
}

static void on_created(struct waiter *waiter, const struct result *result)
{
	struct opening *opening = opening_of(waiter);

	take_attributes(opening, &result->attributes);
	if (result->status == -EEXIST && !is_exclusive(opening))
		attempt(opening);
	else
		finish_in_directory(opening, result);
}

static void on_looked_up(struct waiter *waiter, const struct result *result)
{
	struct opening *opening = opening_of(waiter);
	const struct place *place = &opening->walk.place;

	if (!result->status && is_exclusive(opening)) {
		finish(opening, &(struct result){ .status = -EEXIST });
	} else if (!result->status) {
		take_attributes(opening, &result->attributes);
		peer_open(opening->walk.peer, result->attributes.node, opening->flags,
		          expect(opening, on_opened));
	} else if (result->status == -ENOENT && (opening->flags & O_CREAT)) {
		peer_create(opening->walk.peer,
		            &(struct new_node){ place->parent, place->name,
		                                S_IFREG | (opening->mode & ALLPERMS), geteuid(),
		                                .gid = getegid() },
		            opening->flags, expect(opening, on_created));
	} else {
		finish_in_directory(opening, result);
	}
}

static void on_walked(struct waiter *waiter, const struct result *result)
{
	if (result->status)
		finish_in_directory(opening_of(waiter), result);
	else
		attempt(opening_of(waiter));
}

static void cancel(struct submission *submission)
{
	waiter_abandon(&submission->waiter);
	finish(opening_of(&submission->waiter), &(struct result){ .status = -EINTR });
}

static void deliver(struct submission *submission, bool taken)
{
	submission->file->opening = NULL;
	if (taken)
		*opening_of(&submission->waiter)->output = submission->file;
	else
		file_discard(submission->file);
}

/* NULL: out of memory. */
static struct dmafs_file *file_create(struct dmafs_peer *peer, const char *path, int access)
{
	struct dmafs_file *file = malloc(sizeof(*file) + strlen(path) + 1);

	if (!file)
		return NULL;
	*file = (struct dmafs_file){ .peer = peer,
		                     .readable = access != O_WRONLY,
		                     .writable = access != O_RDONLY };
	memcpy(file->path, path, strlen(path) + 1);
	return file;
}

int dmafs_queue_open(struct dmafs_queue *queue, struct dmafs_peer *peer, const char *path,
                     int flags, unsigned mode, struct dmafs_file **file, void *tag)
{
	static const struct submission_kind kind = { "open", cancel, deliver };
	int access = flags & O_ACCMODE, status = queue_check(queue, peer);
	struct opening *opening;
	struct dmafs_file *made;

	if (status)
		return status;
	if (!path || access == O_ACCMODE || (flags & ~(O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC)))
		return report_failure(-EINVAL,
		                      "dmafs_open takes a path, and no flags but O_RDONLY, "
		                      "O_WRONLY or O_RDWR, O_CREAT, O_EXCL and O_TRUNC");
	made = file_create(peer, path, access);
	opening = made ? malloc(sizeof(*opening)) : NULL;
	if (!opening) {
		free(made);
		return report_failure(-ENOMEM, "out of memory");
	}
	*opening = (struct opening){
		.submission = { .kind = &kind,
		                .queue = queue,
		                .file = made,
		                .completion.tag = tag },
		.flags = flags,
		.mode = mode,
		.output = file,
	};
	shared_loop_enter(&peer->client->shared);
	opening->restarts = peer_status(peer->peer)->restarts;
	made->lock_owner = ++peer->client->last_lock_owner;
	DL_APPEND(peer->files, made);
	submission_begin(&opening->submission);
	walk_start(&opening->walk, peer->peer, made->path, expect(opening, on_walked));
	return submission_leave(peer->client, &opening->submission, NULL);
}

int dmafs_open(struct dmafs_peer *peer, const char *path, int flags, unsigned mode,
               struct dmafs_file **file)
{
	return dmafs_queue_open(NULL, peer, path, flags, mode, file, NULL);
}

void file_discard(struct dmafs_file *file)
{
	if (file->opening)
		submission_fail(file->opening, -ESHUTDOWN, "");
	if (file->handle)
		handle_close(file->handle);
	DL_DELETE(file->peer->files, file);
	free(file);
}

static bool is_unused(const void *file)
{
	return !((const struct dmafs_file *)file)->started;
}

/* A close has no reply, but the next call's shows that the owner has been told. */
static int close_at_peer(struct dmafs_file *file)
{
	struct answer answer;

	handle_close(file->handle);
	file->handle = NULL;
	if (!file->writable)
		return 0;
	peer_barrier(file->peer->peer, answer_expect(&answer));
	return answer_await(file->peer, &answer);
}

int dmafs_close(struct dmafs_file *file)
{
	struct dmafs_client *client = file->peer->client;
	struct error error;
	int status;

	REFUSE_INHERITED(&client->shared);
	shared_loop_enter(&client->shared);
	file_cancel_waits(file);
	status = client_wait(client, is_unused, file, -1) ?: close_at_peer(file);
	if (status)
		peer_explain(file->peer, "close", file->path, status, "", &error);
	file->is_unwanted = true;
	if (!file->started)
		file_discard(file);
	shared_loop_leave(&client->shared);
	return report_status(status, &error);
}
