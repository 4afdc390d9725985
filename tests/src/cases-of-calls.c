/* cases-of-calls [CASE]: reads and writes with every kind of argument, good and bad. */
#include "tests/lib/cases.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>

static char data[8 * BLOCK];

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libc's name */
ssize_t __pread_chk(int fd, void *buffer, size_t size, off_t offset, size_t room);

static void ends(void)
{
	int fd = make_file("file", "abc");

	memset(data, '#', sizeof(data));
	SHOW(pread(fd, data, sizeof(data), 2 * BLOCK + 1));
	SHOW(count_run(data + BLOCK - 1, 7 * BLOCK + 1, '#'));
	SHOW(pread(fd, data, 1, 3 * BLOCK));
	SHOW(pread(fd, data, 1, INT64_MAX));
	SHOW(pread(fd, data, 1, -1));
	SHOW(pwrite(fd, data, 2, INT64_MAX - 1));
	SHOW(read(fd, data, 0));
	SHOW(read(fd, data, sizeof(data)));
	SHOW(lseek(fd, 0, SEEK_CUR));
	SHOW(read(fd, data, sizeof(data)));
	SHOW(lseek(fd, 10, SEEK_END));
	SHOW(write(fd, "xx", 2));
	SHOW(lseek(fd, 0, SEEK_END));
	errno = ENOTDIR;
	SHOW(pread(fd, data, 1, 0) == 1 && pwrite(fd, data, 1, 0) == 1 && errno == ENOTDIR);
	show_file("file");
}

static void vectors(void)
{
	static struct iovec many[IOV_MAX + 1];
	const struct iovec three[] = { { data + BLOCK, 3 }, { NULL, 0 }, { data, BLOCK } };
	int fd = make_file("file", "abc");

	SHOW(readv(fd, three, 3));
	SHOW(writev(fd, three, 3));
	SHOW(preadv(fd, three, 3, 3 * BLOCK - 2));
	SHOW(pwritev(fd, three, 1, 3 * BLOCK));
	SHOW(preadv2(fd, three, 1, -1, 0));
	SHOW(pwritev2(fd, three, 1, 0, RWF_APPEND));
	SHOW(preadv2(fd, three, 1, 0, 1 << 30));
	SHOW(lseek(fd, 0, SEEK_CUR));
	for (size_t i = 0; i < ARRAY_SIZE(many); i++)
		many[i] = (struct iovec){ data + 2 * i, 1 };
	SHOW(preadv(fd, many, IOV_MAX, 2 * BLOCK + 10));
	SHOW(pwritev(fd, many, IOV_MAX, 0));
	SHOW(preadv(fd, many, IOV_MAX + 1, 0));
	SHOW(preadv(fd, many, 0, 0));
	show_file("file");
}

static void bad_pointers(void)
{
	char *sealed = mmap(NULL, BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *constant = mmap(NULL, BLOCK, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *gone = mmap(NULL, BLOCK, PROT_READ, MAP_PRIVATE, memfd_create("empty", 0), 0);
	char *volatile null = NULL, *volatile kernels = (char *)-(2 * BLOCK);
	int fd = make_file("file", "abc");

	SHOW(read(fd, null, BLOCK));
	SHOW(read(fd, kernels, BLOCK));
	SHOW(read(fd, sealed, 1));
	SHOW(read(fd, constant, BLOCK));
	SHOW(read(fd, gone, BLOCK));
	SHOW(write(fd, null, BLOCK));
	SHOW(write(fd, sealed, 1));
	SHOW(write(fd, gone, BLOCK));
	SHOW(pwrite(fd, sealed, BLOCK, 4 * BLOCK));
	SHOW(readv(fd, (struct iovec *)sealed, 1));
	SHOW(writev(fd, &(struct iovec){ sealed, 1 }, 1));
	SHOW(lseek(fd, 0, SEEK_CUR));
	SHOW(write(fd, constant, BLOCK));
	SHOW(next_letter(fd) == 'b');
	show_file("file");
}

/* The buffer ends before the size that is given. */
static void short_buffers(void)
{
	char *half =
		mmap(NULL, 2 * BLOCK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = make_file("file", "abcd");
	pid_t child;

	MUST(!mprotect(half + BLOCK, BLOCK, PROT_NONE));
	SHOW(read(fd, half, 2 * BLOCK));
	SHOW(write(fd, half, 2 * BLOCK));
	SHOW(lseek(fd, 0, SEEK_CUR));
	SHOW(pread(fd, half, 2 * BLOCK, 3 * BLOCK));
	SHOW(count_run(half, BLOCK, 'd'));
	SHOW(__pread_chk(fd, half, BLOCK, 0, BLOCK));
	show_file("file");
	child = fork();
	if (!child) {
		close(STDERR_FILENO);
		_exit(__pread_chk(fd, half, BLOCK, 0, BLOCK - 1) < 0);
	}
	SHOW(status_of(child) == 128 + SIGABRT);
}

static void modes(void)
{
	int fd = make_file("file", "ab");

	SHOW(write(open("file", O_RDONLY), data, BLOCK));
	SHOW(read(open("file", O_WRONLY), data, BLOCK));
	SHOW(read(open("file", O_PATH), data, BLOCK));
	SHOW(read(open(".", O_RDONLY), data, BLOCK));
	SHOW(write(fd, "x", 1));
	SHOW(fcntl(fd, F_SETFL, O_APPEND));
	SHOW(pwrite(fd, "yy", 2, 0));
	SHOW(fcntl(fd, F_SETFL, 0));
	SHOW(write(fd, "z", 1));
	show_file("file");
}

static void size_limit(void)
{
	int fd = make_file("file", "a");
	struct rlimit before;
	ssize_t past, across;

	/* The limit holds for our output too. */
	signal(SIGXFSZ, SIG_IGN);
	MUST(!getrlimit(RLIMIT_FSIZE, &before));
	MUST(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 2 * BLOCK, before.rlim_max }));
	across = pwrite(fd, data, 2 * BLOCK, BLOCK);
	past = pwrite(fd, data, 1, 2 * BLOCK);
	MUST(!setrlimit(RLIMIT_FSIZE, &before));
	SHOW(across);
	SHOW(past);
	show_file("file");
}

static void copies(void)
{
	int from = make_file("from", "abcd"), to = make_file("to", "");
	off_t in = BLOCK, out = 4 * BLOCK;

	SHOW(sendfile(to, from, NULL, BLOCK));
	SHOW(sendfile(to, from, &in, sizeof(data)));
	SHOW(in);
	in = 2 * BLOCK;
	SHOW(copy_file_range(from, &in, to, &out, BLOCK + 1, 0));
	SHOW(in + out);
	SHOW(copy_file_range(from, NULL, to, NULL, BLOCK, 1));
	SHOW(copy_file_range(from, &(off_t){ 0 }, from, &(off_t){ 1 }, BLOCK, 0));
	SHOW(sendfile(open("to", O_WRONLY | O_APPEND), from, NULL, BLOCK));
	SHOW(lseek(from, 0, SEEK_CUR));
	SHOW(lseek(to, 0, SEEK_CUR));
	show_file("to");
}

static void mappings(void)
{
	int fd = make_file("file", "ab");
	char *mapped = mmap(NULL, 3 * BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	MUST(mapped != MAP_FAILED);
	SHOW(count_run(mapped, 2 * BLOCK, 'a'));
	SHOW(pwrite(fd, memset(data, 'w', BLOCK), BLOCK, 0));
	SHOW(pwrite(fd, data, BLOCK, 2 * BLOCK));
	SHOW(count_run(mapped, BLOCK, 'w') + count_run(mapped + 2 * BLOCK, BLOCK, 'w'));
	memset(mapped, 'm', BLOCK);
	SHOW(next_letter(fd) == 'm');
	SHOW(write(make_file("other", ""), mapped + BLOCK, 2 * BLOCK));
	show_file("other");
}

int main(int argc UNUSED, char **argv)
{
	static const struct test_case cases[] = {
		{ "ends", ends },
		{ "vectors", vectors },
		{ "bad-pointers", bad_pointers },
		{ "short-buffers", short_buffers },
		{ "modes", modes },
		{ "size-limit", size_limit },
		{ "copies", copies },
		{ "mappings", mappings },
		{ 0 },
	};

	return run_case(cases, argv[1]);
}
