/*
 * chaos-worker LEDGER SEED INDEX MOUNTPOINT0 MOUNTPOINT1
 *
 * Writes, appends to, truncates and locks one file through one mount, reads it through both, and
 * holds every byte, length and error against the ledger. Runs until it is killed or finds a fault.
 * Worker INDEX uses the peer "peerP" with P = INDEX % 3 and writes through mount M = INDEX / 3 % 2.
 * Its file is the pool file "fileM" if INDEX is under 6, else the declared buffer "bufferM".
 */
#include "tests/src/chaos.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

/* The kernel does not split a call of up to this size, so it cannot fail half way. */
#define ONE_REQUEST (512 * KIB)

struct descriptor {
	char path[PATH_MAX];
	int fd;
	uint64_t peer_life, mount_life; /* when it was opened */
};

struct worker {
	struct ledger *ledger;
	struct account *account;
	unsigned index, peer, writing_mount;
	bool declared;
	uint64_t random;
	uint64_t peer_life; /* when the present step began */
	struct descriptor descriptors[MOUNTS];
	uint8_t data[CAPACITY];
};

static PRINTF_LIKE(2, 3) _Noreturn void fail(struct worker *worker, const char *format, ...)
{
	va_list arguments;

	worker->account->failed = true;
	warnx("a fault in %s", worker->descriptors[worker->writing_mount].path);
	va_start(arguments, format);
	verrx(1, format, arguments);
}

static uint64_t scramble(uint64_t value)
{
	for (int i = 0; i < 2; i++) {
		value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
		value ^= value >> 29;
	}
	return value;
}

static uint64_t random_below(struct worker *worker, uint64_t limit)
{
	return scramble(worker->random++) % limit;
}

/* From 1 to `limit`, and as often small as large. */
static uint64_t random_size(struct worker *worker, uint64_t limit)
{
	uint64_t scale = (uint64_t)64 << random_below(worker, 16);

	return 1 + random_below(worker, MIN(scale, limit));
}

/* Data differs with the file, the version and the place, so no stray write can pass for another. */
static void generate(const struct worker *worker, uint64_t version, uint64_t start, uint64_t end,
                     uint8_t *out)
{
	uint64_t stream = scramble(version * WORKERS + worker->index), word = 0;

	for (uint64_t at = start; at < end; at++) {
		if (at == start || at % 8 == 0)
			word = scramble(stream + at / 8);
		*out++ = (uint8_t)(word >> at % 8 * 8);
	}
}

static void drop(struct descriptor *descriptor)
{
	close(descriptor->fd);
	descriptor->fd = -1;
}

static bool error_is_allowed(const struct worker *worker, unsigned mount, int error)
{
	const struct descriptor *descriptor = &worker->descriptors[mount];
	uint64_t mount_life = worker->ledger->mount_life[mount];
	bool restarted = descriptor->peer_life != worker->ledger->peer_life[worker->peer];

	switch (error) {
	case ETIMEDOUT:
	case EHOSTDOWN:
	case EIO:
		return true;
	case ESTALE:
		return restarted;
	case ENOENT:
	case ENOTCONN:
	case ECONNABORTED:
		return mount_life % 2 || mount_life != descriptor->mount_life ||
		       (error == ENOENT && restarted && descriptor->fd < 0);
	default:
		return false;
	}
}

/* Judges the result of a call. True if it worked, and on the peer that the account describes. */
static bool worked(struct worker *worker, unsigned mount, const char *call, ssize_t result)
{
	struct descriptor *descriptor = &worker->descriptors[mount];
	int error = errno;

	worker->account->operations++;
	if (result >= 0) {
		if (descriptor->peer_life != worker->peer_life)
			fail(worker, "%s worked on a descriptor from before the restart", call);
		return worker->ledger->peer_life[worker->peer] == worker->peer_life;
	}
	if (!error_is_allowed(worker, mount, error))
		fail(worker, "%s of %s gave %s", call, descriptor->path, strerror(error));
	worker->account->errors[error]++;
	/* A descriptor must be good again once its peer is back, so keep it over those errors. */
	if (descriptor->fd >= 0 && error != ETIMEDOUT && error != EHOSTDOWN)
		drop(descriptor);
	usleep(20000);
	return false;
}

/* The descriptor on that mount, or -1. */
static int descriptor_on(struct worker *worker, unsigned mount)
{
	struct descriptor *descriptor = &worker->descriptors[mount];
	int fd;

	if (descriptor->fd >= 0)
		return descriptor->fd;
	descriptor->peer_life = worker->peer_life;
	descriptor->mount_life = worker->ledger->mount_life[mount];
	/* A file that is lost comes back empty, which the next read finds. */
	fd = open(descriptor->path, O_RDWR | O_CREAT, 0600);
	if (worked(worker, mount, "open", fd))
		descriptor->fd = fd;
	else if (fd >= 0)
		close(fd);
	return descriptor->fd;
}

static void follow_restart(struct worker *worker)
{
	struct account *account = worker->account;

	worker->peer_life = worker->ledger->peer_life[worker->peer];
	if (account->peer_life == worker->peer_life + 1)
		return;
	memset(account->bytes, 0, CAPACITY);
	account->length = worker->declared ? CAPACITY : 0;
	account->change.pending = false;
	account->peer_life = worker->peer_life + 1;
}

static bool byte_may_be(const struct worker *worker, uint64_t at, uint8_t byte)
{
	const struct account *account = worker->account;
	const struct change *change = &account->change;
	uint8_t candidate;

	if (byte == account->bytes[at])
		return true;
	if (!change->pending || at < change->start || at >= change->end)
		return false;
	if (change->truncates)
		return byte == 0;
	for (uint64_t version = change->first_version; version <= account->version; version++) {
		generate(worker, version, at, at + 1, &candidate);
		if (byte == candidate)
			return true;
	}
	return false;
}

/* `seen` is how much of the `size` bytes from `start` the file appeared to have. */
static void check_length(struct worker *worker, const char *call, uint64_t start, uint64_t size,
                         uint64_t seen)
{
	const struct change *change = &worker->account->change;
	uint64_t least = worker->account->length, most = least;

	if (change->pending) {
		least = MIN(change->old_length, change->new_length);
		most = MAX(change->old_length, change->new_length);
	}
	if (seen < MIN(size, MAX(least, start) - start) || seen > MAX(most, start) - start)
		fail(worker,
		     "%s found %" PRIu64 " of %" PRIu64 " bytes at %" PRIu64
		     ", but the length is %" PRIu64 " to %" PRIu64,
		     call, seen, size, start, least, most);
}

static bool verify(struct worker *worker, unsigned mount, uint64_t start, uint64_t size)
{
	struct account *account = worker->account;
	int fd = descriptor_on(worker, mount);
	ssize_t count;

	if (fd < 0)
		return false;
	count = pread(fd, worker->data, size, (off_t)start);
	if (!worked(worker, mount, "read", count))
		return false;
	check_length(worker, "read", start, size, count);
	if (memcmp(worker->data, account->bytes + start, count) != 0)
		for (uint64_t at = start; at < start + count; at++)
			if (!byte_may_be(worker, at, worker->data[at - start]))
				fail(worker, "byte %" PRIu64 " of %s is %#x, not %#x", at,
				     worker->descriptors[mount].path, worker->data[at - start],
				     account->bytes[at]);
	account->verified += count;
	return true;
}

static void verify_size(struct worker *worker, unsigned mount)
{
	int fd = descriptor_on(worker, mount);
	struct stat status;

	if (fd >= 0 && worked(worker, mount, "stat", fstat(fd, &status)))
		check_length(worker, "stat", 0, UINT64_MAX, status.st_size);
}

/* Carries out the pending change. Only its first try may append: the rest must be repeatable. */
static void apply_change(struct worker *worker, bool append)
{
	struct account *account = worker->account;
	struct change *change = &account->change;
	uint64_t size = change->end - change->start;
	unsigned mount = worker->writing_mount;
	int fd = descriptor_on(worker, mount);
	ssize_t count;

	if (fd < 0)
		return;
	if (change->truncates) {
		if (!worked(worker, mount, "truncate", ftruncate(fd, (off_t)change->new_length)))
			return;
		memset(account->bytes + change->start, 0, size);
	} else {
		generate(worker, ++account->version, change->start, change->end, worker->data);
		if (fcntl(fd, F_SETFL, append ? O_APPEND : 0) < 0)
			err(1, "fcntl");
		count = pwrite(fd, worker->data, size, (off_t)change->start);
		if (!worked(worker, mount, append ? "append" : "write", count))
			return;
		if ((uint64_t)count < size && size <= ONE_REQUEST)
			fail(worker, "a write of %" PRIu64 " bytes stored %zd", size, count);
		if ((uint64_t)count < size)
			return;
		memcpy(account->bytes + change->start, worker->data, size);
		account->written += size;
	}
	account->length = change->new_length;
	change->pending = false;
}

static void begin_change(struct worker *worker)
{
	struct account *account = worker->account;
	struct change *change = &account->change;
	uint64_t length = account->length, kind = random_below(worker, 8);
	bool append = kind < 2 && length < CAPACITY;

	change->truncates = kind == 2;
	if (change->truncates) {
		change->new_length = random_below(worker, CAPACITY + 1);
		change->start = MIN(length, change->new_length);
		change->end = MAX(length, change->new_length);
	} else {
		uint64_t room;

		change->start = append ? length : random_below(worker, CAPACITY);
		room = CAPACITY - change->start;
		change->end =
			change->start + random_size(worker, append ? MIN(room, ONE_REQUEST) : room);
		change->new_length = MAX(length, change->end);
	}
	change->old_length = length;
	change->first_version = account->version + 1;
	change->pending = true;
	apply_change(worker, append);
}

/* Shared locks never conflict, so any failure is a fault's. */
static void toggle_lock(struct worker *worker, unsigned mount)
{
	int operation = random_below(worker, 3) ? LOCK_UN : LOCK_SH | LOCK_NB;
	int fd = descriptor_on(worker, mount), result;

	if (fd < 0)
		return;
	result = flock(fd, operation);
	/* Unlocking may work on a stale descriptor: there is nothing left to do. */
	if (result < 0 || operation != LOCK_UN)
		worked(worker, mount, "flock", result);
}

/* Reads all of the file, through the mounts in turn. */
static bool audit(struct worker *worker)
{
	for (uint64_t piece = 0; piece < CAPACITY / ONE_REQUEST; piece++)
		if (!verify(worker, piece % MOUNTS, piece * ONE_REQUEST, ONE_REQUEST))
			return false;
	return true;
}

static void step(struct worker *worker)
{
	struct account *account = worker->account;
	unsigned mount = random_below(worker, MOUNTS);
	uint64_t round = worker->ledger->round, choice = random_below(worker, 20);

	follow_restart(worker);
	if (account->change.pending) {
		/* Look before repeating it, which would cover what the failure left. */
		if (choice < 10 || audit(worker))
			apply_change(worker, false);
	} else if (account->audited < round) {
		if (audit(worker))
			account->audited = round;
	} else if (choice < 10) {
		begin_change(worker);
	} else if (choice < 17) {
		uint64_t start = random_below(worker, CAPACITY);

		verify(worker, mount, start, random_size(worker, ONE_REQUEST));
	} else if (choice == 17) {
		verify_size(worker, mount);
	} else if (choice == 18) {
		toggle_lock(worker, mount);
	} else if (worker->descriptors[mount].fd >= 0) {
		drop(&worker->descriptors[mount]);
	}
}

int main(int argc, char **argv)
{
	static struct worker worker;
	uint64_t pause = 1 + 1000 * strtoull(getenv("CHAOS_PAUSE") ?: "20", NULL, 10);

	if (argc != 4 + MOUNTS || strtoul(argv[3], NULL, 10) >= WORKERS)
		errx(2, "usage: LEDGER SEED INDEX MOUNTPOINT0 MOUNTPOINT1");
	worker.index = strtoul(argv[3], NULL, 10);
	worker.peer = worker.index % PEERS;
	worker.writing_mount = worker.index / PEERS % MOUNTS;
	worker.declared = worker.index >= PEERS * MOUNTS;
	worker.ledger = ledger_map(argv[1]);
	worker.account = &worker.ledger->accounts[worker.index];
	worker.random = scramble(scramble(strtoull(argv[2], NULL, 10)) +
	                         worker.account->starts++ * WORKERS + worker.index);
	for (unsigned mount = 0; mount < MOUNTS; mount++) {
		struct descriptor *descriptor = &worker.descriptors[mount];

		descriptor->fd = -1;
		snprintf(descriptor->path, sizeof(descriptor->path), "%s/peer%u/%s%u",
		         argv[4 + mount], worker.peer, worker.declared ? "buffer" : "file",
		         worker.writing_mount);
	}
	for (;;) {
		step(&worker);
		/* Twelve workers at full speed would starve the daemons into timeouts. */
		usleep(random_below(&worker, pause));
	}
}
