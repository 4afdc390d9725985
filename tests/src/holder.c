/*
 * holder FIFO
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
#include "fabric/base/util.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_WORDS 5
#define RESULT_SIZE 200

struct holder {
	int fd;
	unsigned long numbers;
	char result[RESULT_SIZE];
	char data[32 * MIB];
};

static volatile sig_atomic_t signalled;

static void on_signal(UNUSED int number)
{
	signalled = 1;
}

static size_t size_of(const char *word)
{
	char *unit;
	size_t size = strtoul(word, &unit, 10);

	size *= *unit == 'M' ? MIB : *unit == 'K' ? KIB : 1;
	if (size > sizeof(((struct holder *)NULL)->data))
		errx(2, "%s is too much", word);
	return size;
}

static int read_runs(struct holder *holder, size_t offset, size_t size)
{
	ssize_t count = pread(holder->fd, holder->data, size, (off_t)offset);
	size_t used = 0;

	if (count == 0)
		snprintf(holder->result, RESULT_SIZE, "nothing");
	for (ssize_t start = 0, end = 0; start < count && used < RESULT_SIZE; start = end) {
		char byte[2] = { holder->data[start] };

		while (end < count && holder->data[end] == byte[0])
			end++;
		used += snprintf(holder->result + used, RESULT_SIZE - used, "%s%zd %s",
		                 start ? ", " : "", end - start, byte[0] ? byte : "zero");
	}
	return count < 0 ? -1 : 0;
}

static int write_run(struct holder *holder, size_t offset, size_t size, char byte)
{
	ssize_t count = pwrite(holder->fd, memset(holder->data, byte, size), size, (off_t)offset);

	if ((size_t)count != size)
		snprintf(holder->result, RESULT_SIZE, "short");
	return count < 0 ? -1 : 0;
}

static int write_number(struct holder *holder)
{
	int size = sprintf(holder->data, "%lu\n", holder->numbers + 1);
	ssize_t count = write(holder->fd, holder->data, size);

	if (count == size)
		holder->numbers++;
	else
		snprintf(holder->result, RESULT_SIZE, "short");
	return count < 0 ? -1 : 0;
}

static int give(struct holder *holder, unsigned long number)
{
	snprintf(holder->result, RESULT_SIZE, "%lu", number);
	return 0;
}

/* Returns -1 with errno set on failure. Missing words are empty. */
static int dispatch(struct holder *holder, const char *const *word)
{
	struct stat status;

	if (strcmp(word[0], "open") == 0)
		return holder->fd =
		               open(word[1], O_RDWR | O_CREAT | (*word[2] ? O_APPEND : 0), 0644);
	if (strcmp(word[0], "read") == 0)
		return read_runs(holder, size_of(word[1]), size_of(word[2]));
	if (strcmp(word[0], "write") == 0)
		return write_run(holder, size_of(word[1]), size_of(word[2]), *word[3]);
	if (strcmp(word[0], "number") == 0)
		return write_number(holder);
	if (strcmp(word[0], "numbers") == 0)
		return give(holder, holder->numbers);
	if (strcmp(word[0], "rename") == 0)
		return rename(word[1], word[2]) < 0 ? -1 : rename(word[2], word[1]);
	if (strcmp(word[0], "truncate") == 0)
		return ftruncate(holder->fd, (off_t)size_of(word[1]));
	if (strcmp(word[0], "size") == 0)
		return fstat(holder->fd, &status) < 0 ? -1 : give(holder, status.st_size);
	if (strcmp(word[0], "flock") == 0)
		return flock(holder->fd, LOCK_EX);
	if (strcmp(word[0], "lockf") == 0)
		return lockf(holder->fd, F_LOCK, 0);
	if (strcmp(word[0], "unlock") == 0)
		return flock(holder->fd, LOCK_UN) < 0 ? -1 : lockf(holder->fd, F_ULOCK, 0);
	if (strcmp(word[0], "close") == 0)
		return close(holder->fd);
	errx(2, "there is no call '%s'", word[0]);
}

static void call(struct holder *holder, const char *const *word)
{
	snprintf(holder->result, RESULT_SIZE, "ok");
	if (dispatch(holder, word) < 0)
		snprintf(holder->result, RESULT_SIZE, "%s", strerrorname_np(errno));
}

static void repeat(struct holder *holder, const char *const *word)
{
	char first[RESULT_SIZE];

	call(holder, word);
	memcpy(first, holder->result, RESULT_SIZE);
	while (!signalled && first[0] != 'E' && strcmp(first, holder->result) == 0) {
		call(holder, word);
		/* Now and then, so that a fault still finds a call under way. */
		if (clock_now() / MICROSECOND % 8 == 0)
			usleep(1000);
	}
}

static void obey(struct holder *holder, char *line)
{
	const char *word[MAX_WORDS];

	signalled = 0;
	line[strcspn(line, "\n")] = '\0';
	fputs(line, stdout);
	for (int i = 0; i < MAX_WORDS; i++)
		word[i] = line ? strsep(&line, " ") : "";
	if (strcmp(word[0], "repeat") == 0)
		repeat(holder, word + 1);
	else
		call(holder, word);
	printf(": %s\n", holder->result);
}

int main(int argc, char **argv)
{
	/* Without SA_RESTART, so that an EINTR would show. */
	const struct sigaction action = { .sa_handler = on_signal };
	static struct holder holder;
	char line[1024];
	FILE *calls;

	if (argc != 2)
		errx(2, "usage: FIFO");
	holder.fd = -1;
	sigaction(SIGUSR1, &action, NULL);
	setvbuf(stdout, NULL, _IONBF, 0);
	/* Being a writer too, it never sees the end of the FIFO. */
	calls = fopen(argv[1], "r+");
	if (!calls)
		err(1, "%s", argv[1]);
	for (;;)
		if (fgets(line, sizeof(line), calls))
			obey(&holder, line);
}
