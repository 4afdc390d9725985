#include "preload/real.h"

#include "fabric/base/memory.h"
#include "fs/lending.h"
#include "preload/keeper.h"
#include "preload/route.h"
#include "preload/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

/* A fatal signal, a fork and the engine's start take effect between the pieces of a long call. */
#define PIECE_MAX (16 * MIB)
/* The most that Linux moves in one call, and more than an address can be. */
#define CALL_MAX (INT_MAX & ~(page_size() - 1))
#define SIZE_ABSURD ((size_t)1 << 46)
/* A shorter read that may meet the end of the file is not worth asking for the length. */
#define CLIPPED_READ_MIN (256 * KIB)
/* The same for a write that makes the file longer. */
#define EXTENDING_WRITE_MIN (512 * KIB)
/* How much a descriptor moves through the kernel before the next look. */
#define LOOK_SOON ((int64_t)MIB)
#define LOOK_LATE ((int64_t)(32 * MIB))

/* A call that we have taken on. */
struct work {
	const struct call *call;
	struct statx file;
	uint64_t offset;
	size_t size, done;
	const struct iovec *vector; /* where it goes on */
	size_t skip;
	bool went_direct; /* some of it */
};

/* The minor numbers of mounts that have answered. Only a hint. */
static _Atomic uint32_t mounts[16];

bool describe_file(int fd, struct statx *file)
{
	return !statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
	              STATX_TYPE | STATX_INO | STATX_SIZE, file) &&
	       S_ISREG(file->stx_mode);
}

bool is_on_mount(int fd, const struct statx *file)
{
	_Atomic uint32_t *known = &mounts[file->stx_dev_minor % ARRAY_SIZE(mounts)];

	if (file->stx_dev_major)
		return false;
	if (*known != file->stx_dev_minor && ioctl(fd, IOCTL_LENDS) == DMAFS_LENDS)
		*known = file->stx_dev_minor;
	return *known == file->stx_dev_minor;
}

static bool same_file(const struct statx *one, const struct statx *other)
{
	return one->stx_ino == other->stx_ino && one->stx_dev_minor == other->stx_dev_minor &&
	       one->stx_dev_major == other->stx_dev_major;
}

static bool ask_length(int fd, struct statx *file)
{
	signals_admit_defaults();
	return !statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, file);
}

/* Gives 0 for what only the kernel can judge. */
static size_t size_of(const struct call *call)
{
	size_t size = 0;

	if (call->count <= 0 || call->count > IOV_MAX ||
	    (call->foreign &&
	     !memory_is_usable(call->vectors, (size_t)call->count * sizeof(struct iovec), false)))
		return 0;
	for (int i = 0; i < call->count; i++) {
		if (call->vectors[i].iov_len >= SIZE_ABSURD)
			return 0;
		size += call->vectors[i].iov_len;
	}
	return MIN(size, CALL_MAX);
}

static enum route check_flags(const struct call *call)
{
	int flags = fcntl(call->fd, F_GETFL), access = flags & O_ACCMODE;

	if (flags < 0 || (flags & O_PATH) || call->flags ||
	    (access != O_RDWR && access != (call->write ? O_WRONLY : O_RDONLY)))
		return ROUTE_UNUSUAL;
	return call->write && (flags & O_APPEND) ? ROUTE_APPEND : ROUTE_DIRECT;
}

static bool is_size_limited(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur != RLIM_INFINITY;
}

/* An offset that passed the end, even for a moment, could make another reader skip bytes. */
static bool clip_read(struct work *work)
{
	off_t at = lseek(work->call->fd, 0, SEEK_CUR);
	struct statx now = work->file;

	if (at < 0)
		return false;
	if ((uint64_t)at + work->size > now.stx_size &&
	    (work->size < CLIPPED_READ_MIN || !ask_length(work->call->fd, &now) ||
	     (uint64_t)at >= now.stx_size))
		return false;
	work->file.stx_size = now.stx_size;
	work->size = MIN(work->size, now.stx_size - (uint64_t)at);
	return true;
}

static void give_back(const struct work *work)
{
	if (!work->call->positioned && work->done < work->size)
		lseek(work->call->fd, -(off_t)(work->size - work->done), SEEK_CUR);
}

/* The kernel moves the offset in one step, so those who share it get ranges of their own. */
static bool claim_range(struct work *work)
{
	const struct call *call = work->call;
	off_t end;

	if (call->positioned)
		return call->offset >= 0 && work->size <= OFFSET_MAX - work->offset;
	if (!call->write && !clip_read(work))
		return false;
	end = lseek(call->fd, (off_t)work->size, SEEK_CUR);
	if (end < 0)
		return false;
	work->offset = (uint64_t)end - work->size;
	if (call->write || (uint64_t)end <= work->file.stx_size)
		return true;
	give_back(work);
	return false;
}

static void cut_piece(struct work *work, struct piece *piece)
{
	size_t wanted = MIN(work->size - work->done, PIECE_MAX);

	piece->offset = work->offset + work->done;
	piece->size = piece->count = 0;
	while (piece->size < wanted && piece->count < PIECE_VECTORS_MAX) {
		size_t size = MIN(work->vector->iov_len - work->skip, wanted - piece->size);

		if (size)
			piece->vectors[piece->count++] =
				(struct iovec){ (char *)work->vector->iov_base + work->skip, size };
		piece->size += size;
		work->skip += size;
		if (work->skip == work->vector->iov_len) {
			work->vector++;
			work->skip = 0;
		}
	}
}

static void look_again(int fd, enum route route)
{
	bool soon = route == ROUTE_EARLY || route == ROUTE_STARTING;

	if (route != ROUTE_UNUSUAL)
		hint_set(fd, HINT_WARM - (soon ? LOOK_SOON : LOOK_LATE));
}

/* The kernel holds on to a file for the length of a call. We have only its number. */
static bool is_still_open(const struct work *work)
{
	struct statx now;

	if (describe_file(work->call->fd, &now) && same_file(&now, &work->file))
		return true;
	errno = EBADF;
	return false;
}

static bool is_short_extension(const struct work *work)
{
	return work->call->write && work->size < EXTENDING_WRITE_MIN && !settings.eager &&
	       work->offset + work->size > work->file.stx_size;
}

/* Whatever goes wrong on the direct way, the mount has the last word. */
static ssize_t move_piece(struct work *work, const struct piece *piece)
{
	struct piece_result result = { 0 };
	enum route route = is_short_extension(work) ? ROUTE_EXTENDS : keeper_move(piece, &result);
	ssize_t size = (ssize_t)result.size;

	if (route != ROUTE_DIRECT) {
		look_again(piece->fd, route);
		signals_admit_defaults();
		if (!is_still_open(work) ||
		    (result.pass && ioctl(piece->fd, IOCTL_DISMISS, &result.pass)))
			return -1;
		size = (piece->write ? REAL(pwritev) : REAL(preadv))(
			piece->fd, piece->vectors, (int)piece->count, (off_t)piece->offset);
	} else if (hint_heat(piece->fd, 0) < HINT_WARM) {
		hint_set(piece->fd, HINT_WARM);
	}
	work->went_direct |= route == ROUTE_DIRECT || result.pass;
	stats_count(route, piece->write, size);
	return size;
}

static ssize_t move(struct work *work)
{
	struct piece piece;
	ssize_t size;
	int cause;

	piece.fd = work->call->fd;
	piece.device = work->file.stx_dev_minor;
	piece.inode = work->file.stx_ino;
	piece.write = work->call->write;
	if (!hint_of(piece.fd)->lent)
		hint_of(piece.fd)->lent = true;
	do {
		cut_piece(work, &piece);
		size = move_piece(work, &piece);
		work->done += (size_t)MAX(size, 0);
	} while (size == (ssize_t)piece.size && work->done < work->size && !signals_will_kill() &&
	         (size = is_still_open(work) ? 0 : -1) == 0);

	cause = errno;
	if (size >= 0 || cause != EBADF)
		give_back(work);
	/* Mappings, sendfile() and splice() end at the length that the kernel knows. */
	if (piece.write && work->went_direct && work->offset + work->done > work->file.stx_size)
		ask_length(piece.fd, &work->file);
	errno = cause;
	return work->done || size >= 0 ? (ssize_t)work->done : -1;
}

static enum route examine(struct work *work)
{
	const struct call *call = work->call;
	size_t size = call->foreign ? 0 : call->vectors->iov_len;
	bool due =
		settings.eager || (hint_heat(call->fd, size) >= HINT_WARM && keeper_is_due(size));

	if (!due && !settings.stats)
		return ROUTE_EARLY;
	if (!describe_file(call->fd, &work->file) || !is_on_mount(call->fd, &work->file))
		return ROUTE_ELSEWHERE;
	if (!due)
		return ROUTE_EARLY;
	work->size = size_of(call);
	return work->size ? check_flags(call) : ROUTE_UNUSUAL;
}

/* A long call is taken on while the engine starts, so that it can change over. */
static enum route take_on(struct work *work, ssize_t *result)
{
	enum route route = keeper_start();

	if (route != ROUTE_DIRECT && (route != ROUTE_STARTING || work->size <= PIECE_MAX))
		return route;
	if ((work->call->write && is_size_limited()) || !claim_range(work))
		return ROUTE_UNUSUAL;
	*result = move(work);
	return ROUTE_DIRECT;
}

enum route route_call(const struct call *call, ssize_t *result)
{
	struct work work = { call, .offset = (uint64_t)call->offset, .vector = call->vectors };
	int saved = errno;
	enum route route;

	pthread_testcancel();
	route = examine(&work);
	if (route == ROUTE_DIRECT) {
		signals_hold();
		route = take_on(&work, result);
		signals_release();
	}
	if (route != ROUTE_DIRECT &&
	    hint_heat(call->fd, call->foreign ? 0 : call->vectors->iov_len) >= HINT_WARM)
		look_again(call->fd, route);
	if (route != ROUTE_DIRECT || *result >= 0)
		errno = saved;
	return route;
}
