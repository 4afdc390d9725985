/*
 * Spreading a transfer over a bundle's paths, so that its pieces all end at the same time. That
 * takes each path's speed, which is measured as it goes, and what it has in flight.
 */
#include "fabric/transport/path.h"

#include <errno.h>
#include <math.h>

/* A smaller piece, or one that is over sooner, costs more than it saves. */
#define PIECE_MIN (32 * KIB)
#define PIECE_TIME_MIN (20 * MICROSECOND)
/* A speed is that of about this much time at work. */
#define MEASURED_TIME (100 * MILLISECOND)
/* A path that has been passed over for this long is taken to be as fast as any again. */
#define FORGET_TIME SECOND
/* What a card on another NUMA node is taken to add to a small transfer. */
#define FAR_TIME (5 * MICROSECOND)
/* Nothing tells us when the peer has closed a registration. So past this, we connect again. */
#define KEYS_MAX (1U << 18)

struct piece {
	struct transfer transfer;
	struct split *split;
	struct path *path;
};

struct split {
	struct transfer *whole; /* NULL once it has failed */
	unsigned pending;
	bool has_guard;
	struct split *prev, *next;
	struct piece pieces[];
};

/* A path that is up, and its part of the transfer. */
struct share {
	struct path *path;
	double speed, size; /* bytes a nanosecond, and bytes */
};

/* Measuring */

static void note_posted(struct path *path, size_t size, uint64_t now)
{
	if (!path->queued)
		path->progress_at = now;
	path->queued += size;
}

/* A small transfer alone tells only the latency. */
static void note_done(struct path *path, const struct transfer *transfer)
{
	struct rail_figures *figures = &path->transport->figures;
	uint64_t now = MAX(transfer->ended_at ?: clock_now(), path->progress_at);

	if (path->queued >= PIECE_MIN) {
		if (now > path->measured_at + FORGET_TIME)
			path->moved = path->busy = 0;
		path->moved += transfer->size;
		path->busy += now - path->progress_at;
		path->measured_at = now;
	}
	if (path->busy > MEASURED_TIME) {
		path->moved /= 2;
		path->busy /= 2;
	}
	path->queued -= transfer->size;
	path->progress_at = now;
	*(transfer->write ? &figures->written_bytes : &figures->read_bytes) += transfer->size;
}

static size_t list_shares(struct bundle *bundle, uint64_t now, struct share *shares)
{
	double best = 0;
	size_t count = 0;

	for (size_t i = 0; i < bundle->count; i++) {
		struct path *path = &bundle->paths[(bundle->first + i) % bundle->count];
		bool known = path->busy && now < path->measured_at + FORGET_TIME;

		if (!path->up)
			continue;
		shares[count] = (struct share){
			path, .speed = known ? (double)path->moved / (double)path->busy : 0
		};
		best = fmax(best, shares[count++].speed);
	}
	for (size_t i = 0; i < count; i++)
		if (!shares[i].speed)
			shares[i].speed = best ?: 1;
	return count;
}

/* Choosing */

static double delay_of(const struct share *share, int processor)
{
	const cpu_set_t *near = &share->path->transport->near;
	bool far = processor >= 0 && processor < CPU_SETSIZE && !CPU_ISSET(processor, near);

	return (double)share->path->queued / share->speed + (far ? (double)FAR_TIME : 0);
}

/* Puts the one that is free first at the start. */
static void choose_one(struct share *shares, size_t count)
{
	int processor = sched_getcpu();

	for (size_t i = 1; i < count; i++)
		if (delay_of(&shares[i], processor) < delay_of(shares, processor))
			shares[0] = shares[i];
}

/* A path with much in flight is kept busy by whole transfers, which cost less. */
static bool is_worthwhile(const struct share *share)
{
	return share->size >= fmax(fmax(PIECE_MIN, share->speed * PIECE_TIME_MIN),
	                           (double)share->path->queued / 4);
}

/* Returns how many get a piece, which come first. */
static size_t divide(struct share *shares, size_t count, size_t size)
{
	while (count > 1) {
		double bytes = (double)size, speed = 0;
		struct share *least = NULL;

		for (size_t i = 0; i < count; i++) {
			bytes += (double)shares[i].path->queued;
			speed += shares[i].speed;
		}
		for (struct share *share = shares; share < shares + count; share++) {
			share->size = bytes / speed * share->speed - (double)share->path->queued;
			if (!is_worthwhile(share) && (!least || share->size <= least->size))
				least = share;
		}
		if (!least)
			break;
		*least = shares[--count];
	}
	return count;
}

/* Transferring */

static void on_transferred(struct transfer *transfer, int status)
{
	const struct piece *piece = CONTAINER_OF(transfer, struct piece, transfer);
	struct split *split = piece->split;
	struct transfer *whole = split->whole;
	bool ends = !--split->pending;

	if (status)
		path_set_up(piece->path, false);
	else
		note_done(piece->path, transfer);
	if (whole && transfer->guarded && !status) {
		status = split->has_guard && whole->guard != transfer->guard ? -EFAULT : 0;
		whole->guard = transfer->guard;
		split->has_guard = true;
	}
	if (status)
		split->whole = NULL;
	if (ends) {
		DL_DELETE(piece->path->bundle->splits, split);
		free(split);
	}
	if (whole && (ends || status))
		whole->done(whole, status);
}

static int post_piece(struct split *split, struct path *path, size_t offset, size_t *size)
{
	struct piece *piece = &split->pieces[split->pending];
	struct transfer *transfer = &piece->transfer;
	int status;

	*piece = (struct piece){ *split->whole, split, path };
	transfer->memory += offset;
	transfer->size = *size;
	transfer->remote.address += offset;
	transfer->remote = path_remote(path, transfer->remote);
	if (transfer->guarded)
		transfer->guard_source = path_remote(path, transfer->guard_source);
	transfer->done = on_transferred;
	status = endpoint_post(path->endpoint, transfer);
	*size = transfer->size;
	split->pending += !status;
	return status;
}

/* Why no path is up: -EAGAIN while any has yet to fail. */
static int explain_none(const struct bundle *bundle)
{
	int status = -EIO;

	for (const struct path *path = bundle->paths; path < bundle->paths + bundle->count;
	     path++) {
		if (path->probing && !path->failure)
			return -EAGAIN;
		status = path->failure ?: status;
	}
	return status;
}

/* If a path refuses its piece, the transfer is only as large as the pieces before that. */
int bundle_post(struct endpoint *endpoint, struct transfer *transfer)
{
	struct bundle *bundle = bundle_of(endpoint);
	struct share shares[RAILS_MAX];
	uint64_t now = clock_now();
	size_t count = list_shares(bundle, now, shares), posted = 0;
	struct split *split;
	int status = 0;

	if (!count)
		return explain_none(bundle);
	if (HASH_COUNT(bundle->keys) > KEYS_MAX)
		return -ENOKEY;
	if (transfer->size < 2 * PIECE_MIN) {
		choose_one(shares, count);
		count = 1;
	}
	count = divide(shares, count, transfer->size);
	split = malloc(sizeof(*split) + count * sizeof(*split->pieces));
	if (!split)
		return -ENOMEM;
	*split = (struct split){ .whole = transfer };
	for (size_t i = 0; i < count; i++) {
		size_t size = i + 1 < count ? (size_t)shares[i].size & ~(4 * KIB - 1)
		                            : transfer->size - posted;

		status = post_piece(split, shares[i].path, posted, &size);
		if (status)
			break;
		note_posted(shares[i].path, size, now);
		posted += size;
	}
	if (!split->pending) {
		free(split);
		return status;
	}
	DL_APPEND(bundle->splits, split);
	transfer->size = posted;
	return 0;
}

void splits_free(struct bundle *bundle)
{
	struct split *split, *next;

	DL_FOREACH_SAFE(bundle->splits, split, next)
		free(split);
}
