/* The public client's open files. */
#include "fabric/library/client.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* Another client may make or remove the name between our lookup and our open. */
#define OPEN_ATTEMPTS 8
#define LAST_ASK_MS 100

/* Gives -EAGAIN if the name came or went meanwhile. */
static int open_once(struct dmafs_file *file, const struct place *place, int flags, unsigned mode,
                     struct answer *answer)
{
	struct dmafs_peer *peer = file->peer;
	bool exclusive = (flags & O_CREAT) && (flags & O_EXCL);
	int status = place_look_up(peer, place, answer);

	if (!status && !exclusive) {
		file->node = answer->result.attributes.node;
		peer_open(peer->peer, file->node, flags, answer_expect(answer));
		status = answer_await(peer, answer);
		return status == -ESTALE ? -EAGAIN : status;
	}
	if (status != -ENOENT || !(flags & O_CREAT))
		return status ? status : -EEXIST;
	peer_create(peer->peer,
	            &(struct new_node){ place->parent, place->name, S_IFREG | (mode & ALLPERMS),
	                                geteuid(), .gid = getegid() },
	            flags, answer_expect(answer));
	status = answer_await(peer, answer);
	file->node = answer->result.attributes.node;
	return status == -EEXIST && !exclusive ? -EAGAIN : status;
}

int dmafs_open(struct dmafs_peer *peer, const char *path, int flags, unsigned mode,
               struct dmafs_file **file)
{
	int access = flags & O_ACCMODE, status;
	struct dmafs_file *made;
	struct answer answer;
	struct place place;

	REFUSE_INHERITED(&peer->client->shared);
	if (!path || access == O_ACCMODE || (flags & ~(O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC)))
		return report_failure(-EINVAL,
		                      "dmafs_open takes a path, and no flags but O_RDONLY, "
		                      "O_WRONLY or O_RDWR, O_CREAT, O_EXCL and O_TRUNC");
	made = malloc(sizeof(*made) + strlen(path) + 1);
	if (!made)
		return report_failure(-ENOMEM, "out of memory");
	*made = (struct dmafs_file){ .peer = peer,
		                     .readable = access != O_WRONLY,
		                     .writable = access != O_RDONLY };
	memcpy(made->path, path, strlen(path) + 1);

	status = place_find(peer, path, &place, &answer);
	if (!status)
		status = -EAGAIN;
	for (unsigned i = 0; i < OPEN_ATTEMPTS && status == -EAGAIN; i++)
		status = open_once(made, &place, flags, mode, &answer);
	if (status) {
		free(made);
	} else {
		made->handle = answer.result.handle;
		DL_APPEND(peer->files, made);
		*file = made;
	}
	return leave_with(peer, "open", path, status == -EAGAIN ? -ESTALE : status, &answer);
}

void file_discard(struct dmafs_file *file)
{
	if (file->handle)
		handle_close(file->handle);
	DL_DELETE(file->peer->files, file);
	free(file);
}

static bool has_no_transfers(const void *file)
{
	return !((const struct dmafs_file *)file)->transfers;
}

int dmafs_close(struct dmafs_file *file)
{
	struct dmafs_peer *peer = file->peer;
	struct shared_loop *shared = &peer->client->shared;
	struct answer answer;
	struct error error;
	int status = 0;

	REFUSE_INHERITED(shared);
	shared_loop_enter(shared);
	shared_loop_wait(shared, has_no_transfers, file);
	handle_close(file->handle);
	file->handle = NULL;
	/* A close has no reply, but the next call's shows that the owner has been told. */
	if (file->writable) {
		peer_barrier(peer->peer, answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	if (status)
		peer_explain(peer, "close", file->path, status, "", &error);
	file_discard(file);
	shared_loop_leave(shared);
	return report_status(status, &error);
}

/* Leaves the loop once the call on `file` is answered. */
static int conclude(struct dmafs_file *file, const char *action, struct answer *answer)
{
	return leave_with(file->peer, action, file->path, answer_await(file->peer, answer), answer);
}

int dmafs_file_get_length(struct dmafs_file *file, uint64_t *length)
{
	struct answer answer;
	int status;

	REFUSE_INHERITED(&file->peer->client->shared);
	shared_loop_enter(&file->peer->client->shared);
	peer_stat(file->peer->peer, file->node, answer_expect(&answer));
	status = conclude(file, "get the length of", &answer);
	if (!status)
		*length = answer.result.attributes.length;
	return status;
}

int dmafs_file_set_length(struct dmafs_file *file, uint64_t length)
{
	struct new_attributes wanted = { .length = &length, .through = file->handle };
	struct answer answer;

	REFUSE_INHERITED(&file->peer->client->shared);
	if (!file->writable)
		return report_failure(-EBADF, "%s is not open for writing", file->path);
	if (length > OFFSET_MAX)
		return report_failure(-EFBIG, "%s cannot be longer than 2^63 - 1 bytes",
		                      file->path);
	shared_loop_enter(&file->peer->client->shared);
	peer_set(file->peer->peer, file->node, &wanted, answer_expect(&answer));
	return conclude(file, "set the length of", &answer);
}

int dmafs_sync(struct dmafs_file *file)
{
	struct answer answer;

	REFUSE_INHERITED(&file->peer->client->shared);
	shared_loop_enter(&file->peer->client->shared);
	handle_sync(file->handle, answer_expect(&answer));
	return conclude(file, "sync", &answer);
}

int dmafs_wait(struct dmafs_file *file, int timeout_ms, uint64_t *generation)
{
	struct shared_loop *shared = &file->peer->client->shared;
	struct answer answer;
	int status = 0;

	REFUSE_INHERITED(shared);
	shared_loop_enter(shared);
	handle_watch(file->handle, *generation, answer_expect(&answer));
	/* A wait shorter than a round trip must not miss an earlier rise, so we ask once more. */
	if (!shared_loop_wait_for(shared, is_set, &answer.given, timeout_ms)) {
		waiter_abandon(&answer.waiter);
		handle_watch(file->handle, 0, answer_expect(&answer));
	}
	if (shared_loop_wait_for(shared, is_set, &answer.given, LAST_ASK_MS))
		status = answer.result.status;
	else
		waiter_abandon(&answer.waiter);
	if (leave_with(file->peer, "wait for", file->path, status, &answer))
		return status;
	if (!answer.given || answer.result.generation <= *generation)
		return report_failure(-EAGAIN, "%s has not changed in %d ms", file->path,
		                      timeout_ms);
	*generation = answer.result.generation;
	return 0;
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

int library_reserve(struct dmafs_file *file, uint64_t size)
{
	struct answer answer;

	shared_loop_enter(&file->peer->client->shared);
	handle_allocate(file->handle, FALLOC_FL_KEEP_SIZE, 0, size, answer_expect(&answer));
	return conclude(file, "reserve room for", &answer);
}
