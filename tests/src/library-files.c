/*
 * library-files OPTIONS HOST:PORT FOLDER
 *
 * Holes, appends and locks, through the library and at once through FOLDER, which is the peer's top
 * on a mount.
 */
#include "tests/lib/library_checks.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPENDERS 4 /* the first goes through the mount */
#define RECORDS 40
#define RECORD_SIZE 5001

static struct dmafs_peer *peer;

static int open_on_mount(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC);

	MUST(fd >= 0);
	return fd;
}

/* Returns the offset or the error, on which the two must agree. */
static int64_t seek_both_ways(struct dmafs_file *file, int fd, int whence, uint64_t offset)
{
	off_t theirs = lseek(fd, (off_t)offset, whence);
	int expected = theirs < 0 ? -errno : 0;

	GIVES(dmafs_seek(file, whence, &offset), expected);
	MUST(expected || offset == (uint64_t)theirs);
	return expected ?: theirs;
}

static bool has_size(int fd, uint64_t length, uint64_t reserved)
{
	struct stat file;

	MUST(!fstat(fd, &file));
	return (uint64_t)file.st_size == length && 512 * (uint64_t)file.st_blocks == reserved;
}

static void holes(void)
{
	struct dmafs_file *file = open_file(peer, "holes", O_RDWR | O_CREAT);
	struct dmafs_file *reader = open_file(peer, "holes", O_RDONLY);
	char *bytes = allocate_filled(MIB, 'd');
	int fd = open_on_mount("holes", O_RDONLY);

	WORKS(dmafs_allocate(file, FALLOC_FL_KEEP_SIZE, 0, MIB));
	MUST(has_size(fd, 0, MIB));
	WORKS(dmafs_allocate(file, 0, 0, MIB));
	MUST(has_size(fd, MIB, MIB) && write_at(file, bytes, MIB, 0) == MIB);
	WORKS(dmafs_allocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 64 * KIB, 64 * KIB));
	WORKS(dmafs_allocate(file, FALLOC_FL_ZERO_RANGE, 0, 10));
	MUST(has_size(fd, MIB, MIB - 64 * KIB) && pread(fd, bytes, MIB, 0) == MIB);
	MUST(count_run(bytes, MIB, 0) == 10 && count_run(bytes + 64 * KIB, MIB / 2, 0) == 64 * KIB);

	MUST(seek_both_ways(reader, fd, SEEK_HOLE, 5) == 64 * KIB);
	MUST(seek_both_ways(reader, fd, SEEK_DATA, 64 * KIB) == 128 * KIB);
	MUST(seek_both_ways(reader, fd, SEEK_HOLE, 128 * KIB) == MIB);
	MUST(seek_both_ways(reader, fd, SEEK_DATA, MIB) == -ENXIO);
	GIVES(dmafs_seek(reader, SEEK_END, &(uint64_t){ 0 }), -EINVAL);

	GIVES(dmafs_allocate(file, 0, 0, GIB), -ENOSPC);
	GIVES(dmafs_allocate(file, 0, 0, 0), -EINVAL);
	GIVES(dmafs_allocate(file, 0, INT64_MAX, 1), -EFBIG);
	GIVES(dmafs_allocate(file, FALLOC_FL_PUNCH_HOLE, 0, 1), -EOPNOTSUPP);
	GIVES(dmafs_allocate(file, FALLOC_FL_COLLAPSE_RANGE, 0, 4 * KIB), -EOPNOTSUPP);
	GIVES(dmafs_allocate(reader, 0, 0, 1), -EBADF);
	GIVES(dmafs_append(reader, NULL, 0, &(uint64_t){ 0 }, &(size_t){ 0 }), -EBADF);
	WORKS(dmafs_close(file));
	WORKS(dmafs_close(reader));
	close(fd);
	free(bytes);
}

static void *append_records(void *number)
{
	char letter = (char)('a' + (size_t)number), *record = allocate_filled(RECORD_SIZE, letter);
	const struct iovec pieces[] = { { record, 7 }, { NULL, 0 }, { record, RECORD_SIZE - 7 } };
	struct dmafs_file *file = open_file(peer, "log", O_RDWR);
	int fd = open_on_mount("log", O_WRONLY | O_APPEND);
	uint64_t offset;
	size_t size;

	for (unsigned i = 0; i < RECORDS; i++) {
		if (!number) {
			MUST(write(fd, record, RECORD_SIZE) == RECORD_SIZE);
			continue;
		}
		WORKS(dmafs_append(file, pieces, ARRAY_SIZE(pieces), &offset, &size));
		MUST(size == RECORD_SIZE && read_at(file, record, size, offset) == size);
		MUST(is_all(record, size, letter));
	}
	WORKS(dmafs_close(file));
	close(fd);
	free(record);
	return NULL;
}

static void appends(void)
{
	const size_t total = (size_t)APPENDERS * RECORDS * RECORD_SIZE;
	struct dmafs_file *file = open_file(peer, "log", O_RDWR | O_CREAT);
	char *bytes = allocate_filled(2 * MIB, 0);
	int fd = open_on_mount("log", O_RDONLY);
	unsigned counts[APPENDERS] = { 0 };
	uint64_t offset;
	size_t size;

	run_threads(APPENDERS, append_records);
	MUST(pread(fd, bytes, 2 * MIB, 0) == (ssize_t)total);
	for (const char *record = bytes; record < bytes + total; record += RECORD_SIZE) {
		MUST(*record >= 'a' && *record < 'a' + APPENDERS &&
		     is_all(record, RECORD_SIZE, *record));
		MUST(++counts[*record - 'a'] <= RECORDS);
	}
	WORKS(dmafs_append(file, NULL, 0, &offset, &size));
	MUST(offset == total && !size);
	WORKS(dmafs_append(file, &(struct iovec){ bytes, 2 * MIB }, 1, &offset, &size));
	MUST(offset == total && size == DMAFS_APPEND_MAX);
	MUST(pread(fd, bytes + MIB, MIB, (off_t)total) == MIB && !memcmp(bytes, bytes + MIB, MIB));
	MUST(lseek(fd, 0, SEEK_END) == (off_t)(total + size));
	WORKS(dmafs_close(file));
	close(fd);
	free(bytes);
}

static int lock_on_mount(int fd, short type, off_t offset, off_t size)
{
	struct flock lock = { .l_type = type, .l_start = offset, .l_len = size };

	return fcntl(fd, F_OFD_SETLK, &lock) ? -errno : 0;
}

/* Whether an exclusive lock on all of the file would meet that one. */
static bool meets(struct dmafs_file *file, unsigned type, uint64_t offset, uint64_t size)
{
	unsigned found = DMAFS_LOCK_EXCLUSIVE | (type & DMAFS_LOCK_FLOCK);
	uint64_t first = 0, bytes = 0;

	WORKS(dmafs_test_lock(file, &found, &first, &bytes));
	return found == type && first == offset && bytes == size;
}

static void locks(void)
{
	struct dmafs_file *file = open_file(peer, "locked", O_RDWR | O_CREAT);
	struct dmafs_file *reader = open_file(peer, "locked", O_RDONLY);
	int fd = open_on_mount("locked", O_RDWR);

	WORKS(dmafs_lock(file, DMAFS_LOCK_EXCLUSIVE, 10, 5, 0));
	MUST(meets(reader, DMAFS_LOCK_EXCLUSIVE, 10, 5) && meets(file, DMAFS_UNLOCK, 0, 0));
	GIVES(lock_on_mount(fd, F_RDLCK, 14, 1), -EAGAIN);
	GIVES(dmafs_lock(reader, DMAFS_LOCK_SHARED, 0, 11, 0), -EAGAIN);
	GIVES(dmafs_lock(reader, DMAFS_LOCK_SHARED, 0, 11, 20), -EAGAIN);
	WORKS(lock_on_mount(fd, F_RDLCK, 15, 0));
	MUST(meets(file, DMAFS_LOCK_SHARED, 15, 0));
	WORKS(dmafs_lock(file, DMAFS_UNLOCK, 0, 0, 0));
	/* The wait that ran out has left nothing behind. */
	WORKS(lock_on_mount(fd, F_WRLCK, 0, 0));
	WORKS(lock_on_mount(fd, F_UNLCK, 0, 0));

	WORKS(dmafs_lock(reader, DMAFS_LOCK_EXCLUSIVE | DMAFS_LOCK_FLOCK, 0, 0, 0));
	MUST(meets(file, DMAFS_LOCK_EXCLUSIVE | DMAFS_LOCK_FLOCK, 0, 0));
	MUST(flock(fd, LOCK_SH | LOCK_NB) && errno == EAGAIN);
	WORKS(dmafs_lock(reader, DMAFS_LOCK_SHARED, 0, 0, -1));

	GIVES(dmafs_lock(reader, DMAFS_LOCK_EXCLUSIVE, 0, 0, 0), -EBADF);
	GIVES(dmafs_lock(file, DMAFS_LOCK_SHARED | DMAFS_LOCK_EXCLUSIVE, 0, 0, 0), -EINVAL);
	GIVES(dmafs_lock(file, DMAFS_LOCK_SHARED | DMAFS_LOCK_FLOCK, 0, 1, 0), -EINVAL);
	GIVES(dmafs_lock(file, DMAFS_LOCK_SHARED, INT64_MAX, 2, 0), -EINVAL);

	WORKS(dmafs_close(reader));
	MUST(!flock(fd, LOCK_EX | LOCK_NB));
	WORKS(lock_on_mount(fd, F_WRLCK, 0, 0));
	WORKS(dmafs_close(file));
	close(fd);
}

/* Each waits for the lock, so no increment is lost. */
static void *count_under_lock(void *number)
{
	struct dmafs_file *file = open_file(peer, "count", O_RDWR | O_CREAT);

	for (unsigned i = 0; i < RECORDS; i++) {
		unsigned count = 0;

		WORKS(dmafs_lock(file, DMAFS_LOCK_EXCLUSIVE, 0, 0, number ? wait_limit_ms() : -1));
		read_at(file, &count, sizeof(count), 0);
		count++;
		write_at(file, &count, sizeof(count), 0);
		WORKS(dmafs_lock(file, DMAFS_UNLOCK, 0, 0, 0));
	}
	WORKS(dmafs_close(file));
	return NULL;
}

int main(int argc, char **argv)
{
	struct dmafs_client *client;
	unsigned count = 0;

	MUST(argc == 4 && !chdir(argv[3]));
	peer = start_and_connect(argv[1], argv[2], &client);
	holes();
	appends();
	locks();
	run_threads(3, count_under_lock);
	read_at(open_file(peer, "count", O_RDONLY), &count, sizeof(count), 0);
	MUST(count == 3 * RECORDS);
	dmafs_client_stop(client);
	return 0;
}
