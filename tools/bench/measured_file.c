/* Making or finding the file that is measured. */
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
static int take_room(struct measured_file *measured)
{
	for (; measured->size >= SMALL_REQUEST; measured->size /= 4) {
		int status = dmafs_file_set_length(measured->file, measured->size);

		if (status != -ENOSPC && status != -EFBIG)
			return status;
	}
	return -ENOSPC;
}

/* Returns with `measured->is_own` or `measured->why` set, unless the peer has failed. */
static int create_own(struct dmafs_peer *peer, struct measured_file *measured)
{
	sigset_t all, before;
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	struct dmafs_space space = { .struct_size = sizeof(space) };
	uint64_t unique = clock_now();
	char name[64];
	int status = dmafs_get_space(peer, &space);

	if (status)
		return status;
	getrandom(&unique, sizeof(unique), 0);
	snprintf(name, sizeof(name), ".dmafs-bench-%016" PRIx64, unique);
	/* No signal that can be held off falls between creating and removing. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	status = dmafs_open(peer, name, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR,
	                    &measured->file);
	if (!status) {
		int found = dmafs_stat(peer, name, &attributes);

		status = dmafs_unlink(peer, name) ?: found;
	}
	measured->node = attributes.node;
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	/* The pool's users keep half of what is free. */
	measured->size = MIN(SIZE_WANTED, space.free_bytes / 2);
	if (!status)
		status = take_room(measured);
	if (status == -EPERM)
		measured->why = "the peer has no pool";
	else if (status == -EACCES)
		measured->why = "the key allows only reading";
	else if (status == -ENOSPC)
		measured->why = "the peer's pool is full";
	else
		measured->is_own = !status;
	return measured->why ? 0 : status;
}

static int consider(struct dmafs_peer *peer, const char *name, struct measured_file *measured)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	int status = dmafs_stat(peer, name, &attributes);

	if (!status && attributes.length > measured->size) {
		measured->size = MIN(attributes.length, SIZE_WANTED);
		measured->node = attributes.node;
		snprintf(measured->name, sizeof(measured->name), "%s", name);
	}
	return status == -ENOENT ? 0 : status;
}

static int find_largest(struct dmafs_peer *peer, struct measured_file *measured)
{
	struct dmafs_attributes entry = { .struct_size = sizeof(entry) };
	struct dmafs_listing *listing = NULL;
	int status = dmafs_list(peer, "", 0, &listing);
	const char *name;

	measured->size = 0;
	for (size_t seen = 0; !status && seen < ENTRIES_MAX && measured->size < SIZE_WANTED &&
	                      !dmafs_listing_next(listing, &name, &entry);
	     seen++)
		if (S_ISREG(entry.mode))
			status = consider(peer, name, measured);
	dmafs_listing_free(listing);
	return status;
}

int measured_file_open(struct dmafs_peer *peer, const char *peer_name,
                       struct measured_file *measured, struct error *error)
{
	int status;

	*measured = (struct measured_file){ 0 };
	status = create_own(peer, measured);
	if (!status && !measured->is_own)
		status = find_largest(peer, measured);
	if (!status && measured->size < SMALL_REQUEST)
		return fail(
			error, -ENOENT,
			"there is nothing to read: %s has no file of 4 KiB or more at its top, and "
			"none can be made, as %s; serve a --buffer there",
			peer_name, measured->why);
	if (!status && !measured->is_own)
		status = dmafs_open(peer, measured->name, O_RDONLY, 0, &measured->file);
	return status ? fail(error, status, "cannot measure %s: %s", peer_name, dmafs_last_error())
	              : 0;
}
