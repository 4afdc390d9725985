/*
 * calls FILE, under `dmafs run`: times cheap calls through the preload and straight into libc, in
 * turns. Prints {"NAME": [libc's, the preload's], ...} in nanoseconds.
 */
#include "fabric/base/util.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TURNS 301
#define CALLS_PER_TURN 4096

struct functions {
	typeof(read) *read;
	typeof(write) *write;
	typeof(pread) *pread;
	typeof(close) *close;
};

static int zero, null, file;
static char buffer[4096];

static bool read_byte(const struct functions *functions)
{
	return functions->read(zero, buffer, 1) == 1;
}

static bool write_byte(const struct functions *functions)
{
	return functions->write(null, buffer, 1) == 1;
}

static bool read_page(const struct functions *functions)
{
	return functions->pread(file, buffer, sizeof(buffer), 0) == sizeof(buffer);
}

static bool close_copy(const struct functions *functions)
{
	return !functions->close(dup(null));
}

static struct functions find(void *library)
{
	return (struct functions){ dlsym(library, "read"), dlsym(library, "write"),
		                   dlsym(library, "pread"), dlsym(library, "close") };
}

static int compare(const void *left, const void *right)
{
	return (*(const double *)left > *(const double *)right) -
	       (*(const double *)left < *(const double *)right);
}

static double median(double values[TURNS])
{
	qsort(values, TURNS, sizeof(*values), compare);
	return values[TURNS / 2];
}

/* The machine's speed drifts, so the second figure comes from each turn's own ratio. */
static void measure(const char *before, bool (*call)(const struct functions *),
                    const struct functions ways[2])
{
	double plain[TURNS], ratios[TURNS];

	for (size_t turn = 0; turn < TURNS; turn++) {
		double times[2];

		for (size_t i = 0; i < 2; i++) {
			size_t way = (turn + i) % 2;
			uint64_t start = clock_now();

			for (size_t count = 0; count < CALLS_PER_TURN; count++)
				if (!call(&ways[way]))
					err(EXIT_FAILURE, "a call failed");
			times[way] = (double)(clock_now() - start) / CALLS_PER_TURN;
		}
		plain[turn] = times[0];
		ratios[turn] = times[1] / times[0];
	}
	printf("%s: [%.1f, %.1f]", before, median(plain), median(plain) * median(ratios));
}

int main(int argc, char **argv)
{
	struct functions ways[] = { find(dlopen(LIBC_SO, RTLD_NOW)), find(RTLD_DEFAULT) };

	if (argc != 2 || ways[0].read == ways[1].read)
		errx(EXIT_FAILURE, "usage: dmafs run calls FILE");
	zero = open("/dev/zero", O_RDONLY);
	null = open("/dev/null", O_WRONLY);
	file = open(argv[1], O_RDONLY);
	measure("{\"read a byte of /dev/zero\"", read_byte, ways);
	measure(", \"write a byte to /dev/null\"", write_byte, ways);
	measure(", \"pread 4 KiB of a tmpfs\"", read_page, ways);
	measure(", \"dup and close\"", close_copy, ways);
	puts("}");
	return 0;
}
