/* For programs that are run with and without the preload, and print what their calls gave. */
#pragma once

#include "tests/lib/library_checks.h"

#include <sys/wait.h>
#include <unistd.h>

#define BLOCK (64 * KIB)
#define SHOW(call) show(#call, (long)(call))

struct test_case {
	const char *name;
	void (*run)(void);
};

static inline void show(const char *call, long result)
{
	if (result < 0)
		printf("%s: %s\n", call, strerror(errno));
	else
		printf("%s: %ld\n", call, result);
}

/* A block for each letter, filled with it. The offset is left at the start. */
static inline int make_file(const char *name, const char *letters)
{
	int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0644);

	for (const char *letter = letters; *letter; letter++) {
		char *block = allocate_filled(BLOCK, *letter);

		MUST(write(fd, block, BLOCK) == BLOCK);
		free(block);
	}
	MUST(!lseek(fd, 0, SEEK_SET));
	return fd;
}

/* Reads a block at the offset, and gives its letter, or '?'. */
static inline char next_letter(int fd)
{
	char block[BLOCK];

	if (read(fd, block, BLOCK) != BLOCK || !is_all(block, BLOCK, *block))
		return '?';
	return *block;
}

/* With stdio, which no preload sees. */
static inline void show_file(const char *name)
{
	FILE *file = fopen(name, "r");
	size_t run = 0;

	MUST(file);
	printf("%s:", name);
	for (int last = getc(file), byte; last != EOF; last = byte) {
		byte = getc(file);
		run++;
		if (byte == last)
			continue;
		printf(" %zu %c", run, last ?: '0');
		run = 0;
	}
	putchar('\n');
	fclose(file);
}

static inline int status_of(pid_t child)
{
	int status;

	MUST(waitpid(child, &status, 0) == child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Runs the one that is named, in the current folder, or lists them. The last has no name. */
static inline int run_case(const struct test_case *cases, const char *name)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	for (; cases->name; cases++)
		if (!name)
			puts(cases->name);
		else if (!strcmp(name, cases->name))
			cases->run();
	return 0;
}
