/*
 * Makes seeded random calls on a few files, through one or more mounts of the same directory, and
 * checks every result against a model in memory. Calls are made one at a time, and a mapping lasts
 * for one operation, because mappings are not coherent between mounts.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "fabric/base/util.h"
#include "tests/src/holes.h"

#define MAX_MOUNTS 4
#define FILES 3
#define HISTORY 24
#define PAGE 4096

static const char usage[] =
	"usage: exerciser [-s SEED] [-n OPERATIONS | -t SECONDS] [-m MAX_KIB] [-dkr] DIRECTORY...\n"
	"Each DIRECTORY, of up to 4, is the same directory seen through a mount.\n"
	"-d allows data in place of holes, as does -k, which is for declared buffers.\n"
	"-r reopens a file whenever another mount has used it, as cache=open requires.";

struct file {
	char name[16];
	uint8_t *bytes; /* zero from length on */
	uint8_t *pages;
	size_t length;
	int descriptors[MAX_MOUNTS];
	int readers[MAX_MOUNTS]; /* read-only, which is what cache=open caches */
	size_t last_mount;
};

struct run {
	uint64_t seed, random, done;
	size_t max_length, mounts;
	bool dense, keep_files, reopen_on_switch, can_zero_range;
	int directories[MAX_MOUNTS];
	struct file files[FILES];
	uint8_t *scratch;
	char history[HISTORY][128];

	/* What the present operation works on. The range ends within max_length. */
	struct file *file;
	size_t mount, offset, size;
	int fd;
};

static _Noreturn PRINTF_LIKE(2, 3) void fail(const struct run *run, const char *format, ...)
{
	va_list arguments;

	for (uint64_t i = run->done - MIN(run->done, HISTORY - 1); i <= run->done; i++)
		warnx("seed %" PRIu64 " #%" PRIu64 ": %s", run->seed, i, run->history[i % HISTORY]);
	va_start(arguments, format);
	verrx(1, format, arguments);
}

static long must(const struct run *run, const char *call, long result)
{
	if (result < 0)
		fail(run, "%s: %m", call);
	return result;
}

static void expect(const struct run *run, const char *what, long result, size_t wanted)
{
	if ((size_t)must(run, what, result) != wanted)
		fail(run, "%s gave %ld, expected %zu", what, result, wanted);
}

static void expect_bytes(const struct run *run, const uint8_t *seen, size_t offset, size_t size)
{
	const uint8_t *wanted = run->file->bytes + offset;
	size_t i = 0;

	if (!memcmp(seen, wanted, size))
		return;
	while (i < size - 1 && seen[i] == wanted[i])
		i++;
	fail(run, "wrong byte at %zu: 0x%02x, expected 0x%02x", offset + i, seen[i], wanted[i]);
}

/* A generator of our own, so that a seed means the same run with every C library. */
static uint64_t next_random(struct run *run)
{
	run->random = run->random * 6364136223846793005U + 1442695040888963407U;
	return run->random ^ (run->random >> 32);
}

static size_t below(struct run *run, size_t limit)
{
	return next_random(run) % limit;
}

/* Every order of magnitude is as likely, and half fall on or next to the edge of a block. */
static size_t pick_up_to(struct run *run, size_t limit)
{
	size_t value = below(run, (limit >> below(run, 12)) + 1);

	if (below(run, 2)) {
		size_t block = (size_t)PAGE << below(run, 9);

		value = value >= block ? value - value % block + below(run, 3) - 1 : value % PAGE;
	}
	return MIN(value, limit);
}

/* How much of the range lies inside the file. */
static size_t inside(const struct run *run)
{
	size_t length = run->file->length;

	return run->offset < length ? MIN(run->size, length - run->offset) : 0;
}

static void model_resize(const struct run *run, size_t length)
{
	struct file *file = run->file;

	if (length < file->length) {
		memset(file->bytes + length, 0, file->length - length);
		pages_punch(file->pages, length, roundup(run->max_length, getpagesize()));
	}
	file->length = length;
}

/* Puts fresh bytes in the model's range, and returns them. */
static const uint8_t *model_write(struct run *run)
{
	uint8_t *bytes = run->file->bytes + run->offset;

	for (size_t i = 0; i < run->size; i += sizeof(uint64_t)) {
		uint64_t word = next_random(run);

		memcpy(bytes + i, &word, MIN(sizeof(word), run->size - i));
	}
	pages_write(run->file->pages, run->offset, run->offset + run->size);
	run->file->length = MAX(run->file->length, run->offset + run->size);
	return bytes;
}

static int open_file(const struct run *run, size_t mount, int flags)
{
	return (int)must(run, "open",
	                 openat(run->directories[mount], run->file->name, flags, 0644));
}

static void close_file(const struct run *run, size_t mount)
{
	must(run, "close", close(run->file->descriptors[mount]));
	must(run, "close", close(run->file->readers[mount]));
}

/* The first to open a file decides whether it is cached, so that is the reader if it can be. */
static void reopen(struct run *run, size_t mount, int flags)
{
	struct file *file = run->file;

	if (file->descriptors[mount] >= 0)
		close_file(run, mount);
	if (!(flags & O_CREAT))
		file->readers[mount] = open_file(run, mount, O_RDONLY);
	file->descriptors[mount] = open_file(run, mount, O_RDWR | flags);
	if (flags & O_CREAT)
		file->readers[mount] = open_file(run, mount, O_RDONLY);
}

static void do_read(struct run *run)
{
	int fd = below(run, 2) ? run->fd : run->file->readers[run->mount];

	expect(run, "pread", pread(fd, run->scratch, run->size, (off_t)run->offset), inside(run));
	expect_bytes(run, run->scratch, run->offset, inside(run));
}

static void do_read_all(struct run *run)
{
	run->offset = 0;
	run->size = run->max_length + 1;
	do_read(run);
}

static void do_write(struct run *run)
{
	expect(run, "pwrite", pwrite(run->fd, model_write(run), run->size, (off_t)run->offset),
	       run->size);
}

static void do_append(struct run *run)
{
	int fd = open_file(run, run->mount, O_WRONLY | O_APPEND);

	run->offset = run->file->length;
	run->size = MIN(run->size, run->max_length - run->offset);
	expect(run, "write", write(fd, model_write(run), run->size), run->size);
	must(run, "close", close(fd));
}

static void do_truncate(struct run *run)
{
	must(run, "ftruncate", ftruncate(run->fd, (off_t)run->offset));
	model_resize(run, run->offset);
}

static void do_fallocate(struct run *run)
{
	static const int modes[] = { FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
		                     FALLOC_FL_KEEP_SIZE, FALLOC_FL_ZERO_RANGE,
		                     FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE };
	int mode = modes[below(run, run->can_zero_range ? ARRAY_SIZE(modes) : 3)];
	char *line = run->history[run->done % HISTORY];

	snprintf(line + strlen(line), sizeof(run->history[0]) - strlen(line), " mode 0x%x", mode);
	must(run, "fallocate", fallocate(run->fd, mode, (off_t)run->offset, (off_t)run->size));
	if (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		memset(run->file->bytes + run->offset, 0, run->size);
	if (mode & FALLOC_FL_PUNCH_HOLE)
		pages_punch(run->file->pages, run->offset, run->offset + run->size);
	else
		pages_doubt(run->file->pages, mode & FALLOC_FL_ZERO_RANGE ? HOLE | DATA : HOLE,
		            run->offset, run->offset + run->size);
	if (!(mode & FALLOC_FL_KEEP_SIZE))
		run->file->length = MAX(run->file->length, run->offset + run->size);
}

static void do_stat(struct run *run)
{
	struct stat status;

	must(run, "fstat", fstat(run->fd, &status));
	expect(run, "st_size", status.st_size, run->file->length);
}

static void do_seek_end(struct run *run)
{
	expect(run, "lseek", lseek(run->fd, 0, SEEK_END), run->file->length);
}

static void do_seek_hole_or_data(struct run *run)
{
	bool data = below(run, 2);
	off_t found = lseek(run->fd, (off_t)run->offset, data ? SEEK_DATA : SEEK_HOLE);

	if (found < 0 && errno != ENXIO)
		fail(run, "lseek: %m");
	if (!pages_allow_seek(run->file->pages, run->file->length, run->dense ? DATA : DATA | HOLE,
	                      data ? DATA : HOLE, run->offset, found))
		fail(run, "SEEK_%s gave %jd", data ? "DATA" : "HOLE", (intmax_t)found);
}

static void use_mapping(struct run *run, int flags, bool writes)
{
	size_t skip = run->offset % PAGE, start = run->offset - skip, mapped;
	uint8_t *map;

	/* Like any program that maps a file. It is also how the kernel learns of a new length. */
	do_stat(run);
	run->size = inside(run);
	if (!run->size)
		return;
	mapped = roundup(skip + run->size, PAGE);
	map = mmap(NULL, mapped, PROT_READ | PROT_WRITE, flags, run->fd, (off_t)start);
	if (map == MAP_FAILED)
		fail(run, "mmap: %m");
	expect_bytes(run, map, start, mapped);
	pages_doubt(run->file->pages, HOLE, start, start + mapped);
	if (writes && flags == MAP_SHARED)
		memcpy(map + skip, model_write(run), run->size);
	else if (writes)
		memset(map + skip, 0xee, run->size);
	if (writes)
		must(run, "msync", msync(map, mapped, MS_SYNC));
	must(run, "munmap", munmap(map, mapped));
}

static void do_map_read(struct run *run)
{
	use_mapping(run, MAP_SHARED, false);
}

static void do_map_write(struct run *run)
{
	use_mapping(run, MAP_SHARED, true);
}

static void do_map_private(struct run *run)
{
	use_mapping(run, MAP_PRIVATE, true);
}

static void do_fsync(struct run *run)
{
	must(run, "fsync", fsync(run->fd));
}

static void do_reopen(struct run *run)
{
	reopen(run, run->mount, 0);
}

static void do_open_truncating(struct run *run)
{
	reopen(run, run->mount, O_TRUNC);
	model_resize(run, 0);
}

static void create_file(struct run *run)
{
	reopen(run, run->mount, run->keep_files ? O_TRUNC : O_CREAT | O_EXCL);
	model_resize(run, 0);
	memset(run->file->pages, HOLE, pages_for(run->max_length));
	for (size_t mount = 0; mount < run->mounts; mount++)
		if (mount != run->mount)
			reopen(run, mount, 0);
}

static void remove_file(struct run *run)
{
	if (!run->keep_files)
		must(run, "unlink", unlinkat(run->directories[run->mount], run->file->name, 0));
	do_read_all(run);
}

static void do_recreate(struct run *run)
{
	remove_file(run);
	create_file(run);
}

static const struct operation {
	const char *name;
	size_t weight;
	void (*apply)(struct run *run);
} operations[] = {
	{ "read", 24, do_read },
	{ "read-all", 3, do_read_all },
	{ "write", 24, do_write },
	{ "append", 6, do_append },
	{ "truncate", 8, do_truncate },
	{ "fallocate", 10, do_fallocate },
	{ "stat", 2, do_stat },
	{ "seek-end", 2, do_seek_end },
	{ "seek-hole-or-data", 10, do_seek_hole_or_data },
	{ "map-read", 5, do_map_read },
	{ "map-write", 6, do_map_write },
	{ "map-private", 2, do_map_private },
	{ "fsync", 1, do_fsync },
	{ "reopen", 5, do_reopen },
	{ "open-truncating", 1, do_open_truncating },
	{ "recreate", 1, do_recreate },
};

static const struct operation *pick_operation(struct run *run)
{
	const struct operation *picked = NULL;
	size_t total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		total += operations[i].weight;
		if (below(run, total) < operations[i].weight)
			picked = &operations[i];
	}
	return picked;
}

/* Chooses the file, mount and range of the next operation, and records them. */
static void prepare(struct run *run, const char *name, struct file *file, size_t mount)
{
	size_t offset = pick_up_to(run, run->max_length - 1);

	if (below(run, 4) == 0)
		offset = MIN(file->length - pick_up_to(run, file->length), run->max_length - 1);
	run->file = file;
	run->mount = mount;
	run->offset = offset;
	run->size = pick_up_to(run, run->max_length - offset) ?: 1;
	snprintf(run->history[run->done % HISTORY], sizeof(run->history[0]),
	         "%s %s (length %zu) on mount %zu at %zu size %zu", name, file->name, file->length,
	         mount, offset, run->size);
	if (run->reopen_on_switch && file->last_mount != mount)
		reopen(run, mount, 0);
	file->last_mount = mount;
	run->fd = file->descriptors[mount];
}

static void set_up(struct run *run, char **paths)
{
	struct statfs filesystem;

	for (size_t mount = 0; mount < run->mounts; mount++) {
		run->directories[mount] = open(paths[mount], O_RDONLY | O_DIRECTORY);
		if (run->directories[mount] < 0 || fstatfs(run->directories[mount], &filesystem))
			err(1, "%s", paths[mount]);
		run->can_zero_range = filesystem.f_type != TMPFS_MAGIC;
	}
	run->random = run->seed;
	run->scratch = malloc(run->max_length + 1);
	for (struct file *file = run->files; file < run->files + FILES; file++) {
		snprintf(file->name, sizeof(file->name), "exercise-%d", (int)(file - run->files));
		memset(file->descriptors, -1, sizeof(file->descriptors));
		file->bytes = calloc(1, run->max_length + PAGE);
		file->pages = malloc(page_of(run->max_length) + 1);
		if (!file->bytes || !file->pages || !run->scratch)
			err(1, "the model");
		prepare(run, "create", file, 0);
		create_file(run);
	}
}

static void finish(struct run *run)
{
	for (struct file *file = run->files; file < run->files + FILES; file++) {
		for (size_t mount = 0; mount < run->mounts; mount++) {
			prepare(run, "last-read", file, mount);
			do_read_all(run);
		}
		remove_file(run);
		for (size_t mount = 0; mount < run->mounts; mount++)
			close_file(run, mount);
		free(file->bytes);
		free(file->pages);
	}
	free(run->scratch);
}

static uint64_t number(const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 0);

	if (end == text || *end)
		errx(2, "%s is not a number\n%s", text, usage);
	return value;
}

int main(int argc, char **argv)
{
	struct run run = { .seed = 1, .max_length = 4 * MIB };
	uint64_t count = 10000, deadline = 0;
	int flag;

	while ((flag = getopt(argc, argv, "s:n:t:m:dkr")) != -1) {
		if (flag == 's')
			run.seed = number(optarg);
		else if (flag == 'n')
			count = number(optarg);
		else if (flag == 't')
			deadline = clock_now() + number(optarg) * SECOND;
		else if (flag == 'm')
			run.max_length = number(optarg) * KIB;
		else if (flag == 'd')
			run.dense = true;
		else if (flag == 'k')
			run.dense = run.keep_files = true;
		else if (flag == 'r')
			run.reopen_on_switch = true;
		else
			errx(2, "%s", usage);
	}
	if (optind == argc || argc - optind > MAX_MOUNTS || !run.max_length)
		errx(2, "%s", usage);
	run.mounts = (size_t)(argc - optind);

	set_up(&run, argv + optind);
	for (; deadline ? clock_now() < deadline : run.done < count; run.done++) {
		const struct operation *operation = pick_operation(&run);
		struct file *file = &run.files[below(&run, FILES)];

		prepare(&run, operation->name, file, below(&run, run.mounts));
		operation->apply(&run);
	}
	finish(&run);
	printf("%" PRIu64 " operations matched the model\n", run.done);
	return 0;
}
