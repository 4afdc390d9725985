#include "tools/bench/bench.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

/* More than a processor's cache, and little of a pool. */
#define SIZE_WANTED (64 * MIB)
#define ENTRIES_MAX 1000

/* The peer's free space counts that in declared buffers too, so the pool may have less. */
static int take_room(struct subject *subject)
{
	for (; subject->size >= SMALL_REQUEST; subject->size /= 4) {
		int status = dmafs_file_set_length(subject->file, subject->size);

		if (status != -ENOSPC && status != -EFBIG)
			return status;
	}
	return -ENOSPC;
}

/* Returns with `subject->is_own` or `subject->why` set, unless the peer has failed. */
static int create_own(struct dmafs_peer *peer, struct subject *subject)
{
	sigset_t all, before;
	struct space space;
	uint64_t unique = clock_now();
	char name[64];
	int status = library_space(peer, &space);

	if (status)
		return status;
	getrandom(&unique, sizeof(unique), 0);
	snprintf(name, sizeof(name), ".dmafs-bench-%016" PRIx64, unique);
	/* No signal that can be held off falls between the two calls. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	status = dmafs_open(peer, name, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR,
	                    &subject->file);
	if (!status)
		status = library_remove(peer, name);
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	/* The pool's users keep half of what is free. */
	subject->size = MIN(SIZE_WANTED, space.free_bytes / 2);
	if (!status)
		status = take_room(subject);
	if (status == -EPERM)
		subject->why = "the peer has no pool";
	else if (status == -EACCES)
		subject->why = "the key allows only reading";
	else if (status == -ENOSPC)
		subject->why = "the peer's pool is full";
	else
		subject->is_own = !status;
	return subject->why ? 0 : status;
}

static int consider(struct dmafs_peer *peer, const struct directory_entry *entry,
                    struct subject *subject)
{
	struct attributes attributes;
	int status;

	if (entry->type != S_IFREG)
		return 0;
	status = library_stat(peer, entry->name, &attributes);
	if (!status && attributes.length > subject->size) {
		subject->size = MIN(attributes.length, SIZE_WANTED);
		snprintf(subject->name, sizeof(subject->name), "%s", entry->name);
	}
	return status == -ENOENT ? 0 : status;
}

static int find_largest(struct dmafs_peer *peer, struct subject *subject)
{
	uint64_t after = 0;
	size_t seen = 0;
	bool more = true;
	int status = 0;

	subject->size = 0;
	while (!status && more && seen < ENTRIES_MAX && subject->size < SIZE_WANTED) {
		struct listing *listing;

		status = library_list(peer, "", after, &listing);
		if (status)
			break;
		for (size_t i = 0; !status && i < listing->count && subject->size < SIZE_WANTED;
		     i++) {
			status = consider(peer, &listing->entries[i], subject);
			after = listing->entries[i].cookie;
		}
		seen += listing->count;
		more = listing->more && listing->count;
		free(listing);
	}
	return status;
}

int subject_open(struct dmafs_peer *peer, const char *peer_name, struct subject *subject,
                 struct error *error)
{
	int status;

	*subject = (struct subject){ 0 };
	status = create_own(peer, subject);
	if (!status && !subject->is_own)
		status = find_largest(peer, subject);
	if (!status && subject->size < SMALL_REQUEST)
		return fail(
			error, -ENOENT,
			"there is nothing to read: %s has no file of 4 KiB or more at its top, and "
			"none can be made, as %s; serve a --buffer there",
			peer_name, subject->why);
	if (!status && !subject->is_own)
		status = dmafs_open(peer, subject->name, O_RDONLY, 0, &subject->file);
	return status ? fail(error, status, "cannot measure %s: %s", peer_name, dmafs_last_error())
	              : 0;
}
