/*
 * file-caller FIFO
 *
 * Holds a descriptor across a fault, and makes the calls that it reads from FIFO, one a line. It
 * prints the line before the call and ": RESULT" after it. A failure's result is its errno's name.
 *
 *   open PATH [append]      creates the file if need be
 *   read OFFSET SIZE        gives the runs of equal bytes, as in "4096 a, 100 zero"
 *   write OFFSET SIZE CHAR
 *   number                  writes a line with the count of such lines so far
 *   rename FROM TO          and then back again
 *   truncate SIZE | size | flock | lockf | unlock | close
 *   repeat CALL             until the result differs from the first, or SIGUSR1 is caught
 *   numbers                 gives the count of `number` lines that were acknowledged
 */
#include "tests/lib/interpreter.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int fd = -1;
static unsigned long numbers;
static char data[32 * MIB];
static volatile sig_atomic_t signalled;

static void on_signal(UNUSED int number)
{
	signalled = 1;
}

static size_t data_size(const char *word)
{
	size_t size = interpreter_size(word);

	if (size > sizeof(data))
		errx(2, "%s is too much", word);
	return size;
}

static int read_runs(size_t offset, size_t size)
{
	ssize_t count = pread(fd, data, size, (off_t)offset);

	return count < 0 ? -1 : interpreter_say_runs(data, (size_t)count);
}

static int write_run(size_t offset, size_t size, char byte)
{
	ssize_t count = pwrite(fd, memset(data, byte, size), size, (off_t)offset);

	if (count < 0)
		return -1;
	return (size_t)count == size ? 0 : interpreter_say("short");
}

static int write_number(void)
{
	int size = sprintf(data, "%lu\n", numbers + 1);
	ssize_t count = write(fd, data, size);

	if (count != size)
		return count < 0 ? -1 : interpreter_say("short");
	numbers++;
	return 0;
}

/* Returns -1 with errno set on failure. */
static int dispatch(const char *const *word)
{
	struct stat status;

	if (strcmp(word[0], "open") == 0)
		return fd = open(word[1], O_RDWR | O_CREAT | (*word[2] ? O_APPEND : 0), 0644);
	if (strcmp(word[0], "read") == 0)
		return read_runs(interpreter_size(word[1]), data_size(word[2]));
	if (strcmp(word[0], "write") == 0)
		return write_run(interpreter_size(word[1]), data_size(word[2]), *word[3]);
	if (strcmp(word[0], "number") == 0)
		return write_number();
	if (strcmp(word[0], "numbers") == 0)
		return interpreter_say("%lu", numbers);
	if (strcmp(word[0], "rename") == 0)
		return rename(word[1], word[2]) < 0 ? -1 : rename(word[2], word[1]);
	if (strcmp(word[0], "truncate") == 0)
		return ftruncate(fd, (off_t)interpreter_size(word[1]));
	if (strcmp(word[0], "size") == 0)
		return fstat(fd, &status) < 0 ? -1
		                              : interpreter_say("%jd", (intmax_t)status.st_size);
	if (strcmp(word[0], "flock") == 0)
		return flock(fd, LOCK_EX);
	if (strcmp(word[0], "lockf") == 0)
		return lockf(fd, F_LOCK, 0);
	if (strcmp(word[0], "unlock") == 0)
		return flock(fd, LOCK_UN) < 0 ? -1 : lockf(fd, F_ULOCK, 0);
	if (strcmp(word[0], "close") == 0)
		return close(fd);
	errx(2, "there is no call '%s'", word[0]);
}

static int call(const char *const *word)
{
	return dispatch(word) < 0 ? -errno : 0;
}

/* Leaves the result of the last call. */
static int repeat(const char *const *word)
{
	const char *result = interpreter_try(call, word);
	char first[INTERPRETER_RESULT_SIZE];

	snprintf(first, sizeof(first), "%s", result);
	while (!signalled && first[0] != 'E' && strcmp(first, result) == 0) {
		result = interpreter_try(call, word);
		/* Now and then, so that a fault still finds a call under way. */
		if (clock_now() / MICROSECOND % 8 == 0)
			usleep(1000);
	}
	return 0;
}

static int run(const char *const *word)
{
	return strcmp(word[0], "repeat") == 0 ? repeat(word + 1) : call(word);
}

int main(int argc, char **argv)
{
	/* Without SA_RESTART, so that an EINTR would show. */
	const struct sigaction action = { .sa_handler = on_signal };
	char line[1024];
	FILE *calls;

	if (argc != 2)
		errx(2, "usage: FIFO");
	sigaction(SIGUSR1, &action, NULL);
	/* Being a writer too, it never sees the end of the FIFO. */
	calls = fopen(argv[1], "r+");
	if (!calls)
		err(1, "%s", argv[1]);
	for (;;) {
		if (fgets(line, sizeof(line), calls)) {
			signalled = 0;
			interpreter_obey(run, line);
		}
	}
}
