/* The fuzzers' checks, on their seeds and on a fixed series of mutations of them. */
#include "fabric/base/util.h"
#include "tests/fuzz/target.h"

#include <ctype.h>
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define INPUT_MAX 2048

struct input {
	uint8_t bytes[INPUT_MAX];
	size_t size;
};

struct subject {
	const char *seeds;
	fuzz_target *target;
	size_t rounds;
};

static size_t below(unsigned short random[3], size_t limit)
{
	REQUIRE(limit);
	return (size_t)nrand48(random) % limit;
}

static void splice(struct input *input, size_t at, size_t removed, const void *added, size_t size)
{
	removed = MIN(removed, input->size - at);
	if (input->size - removed + size > INPUT_MAX)
		return;
	memmove(input->bytes + at + size, input->bytes + at + removed, input->size - at - removed);
	memcpy(input->bytes + at, added, size);
	input->size += size - removed;
}

/* Replaces the next number whole, which keeps the syntax and so reaches the checks of range. */
static void replace_number(struct input *input, size_t at, unsigned short random[3])
{
	static const char *const edges[] = { "0",
		                             "-1",
		                             "65536",
		                             "1000000000",
		                             "4294967296",
		                             "9223372036854775807",
		                             "18446744073709551616",
		                             "[0]",
		                             "\xc2\xa0" };
	const char *edge = edges[below(random, ARRAY_SIZE(edges))];
	size_t end;

	while (at < input->size && !isdigit(input->bytes[at]))
		at++;
	for (end = at; end < input->size && isdigit(input->bytes[end]);)
		end++;
	splice(input, at, end - at, edge, strlen(edge));
}

static void mutate(struct input *input, const struct input *donor, unsigned short random[3])
{
	static const char marks[] = "[]{}\"'\\,:;=#-+./ \t\r\n0019";
	size_t at = below(random, input->size + 1), from = below(random, donor->size);
	size_t removed = below(random, 3);
	uint8_t byte = (uint8_t)below(random, 256);

	switch (below(random, 5)) {
	case 0:
		splice(input, at, removed, &byte, 1);
		break;
	case 1:
		splice(input, at, removed, &marks[byte % strlen(marks)], 1);
		break;
	case 2:
		replace_number(input, at, random);
		break;
	case 3:
		splice(input, at, 1 + byte % 16, "", 0);
		break;
	default:
		splice(input, at, removed, donor->bytes + from,
		       MIN(byte % 32U, donor->size - from));
	}
}

static struct input *read_seeds(const char *pattern, size_t *count)
{
	struct input *seeds;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		fail_msg("nothing matches %s: run this from the top of the tree", pattern);
	*count = found.gl_pathc;
	seeds = calloc(*count, sizeof(*seeds));
	REQUIRE(seeds);
	for (size_t i = 0; i < *count; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");

		REQUIRE(file);
		seeds[i].size = fread(seeds[i].bytes, 1, INPUT_MAX, file);
		assert_in_range(seeds[i].size, 1, INPUT_MAX - 1);
		fclose(file);
	}
	globfree(&found);
	return seeds;
}

/* In memory of the exact size, so that ASan sees a read past its end. */
static bool run(const struct subject *subject, const struct input *input)
{
	uint8_t *copy = malloc(MAX(input->size, 1));
	bool accepted;

	REQUIRE(copy);
	accepted = subject->target(memcpy(copy, input->bytes, input->size), input->size);
	free(copy);
	return accepted;
}

static void promises_hold(void **state)
{
	const struct subject *subject = *state;
	unsigned short random[3] = { 7, 4, 33 };
	size_t count, accepted = 0;
	struct input *seeds = read_seeds(subject->seeds, &count);

	for (size_t i = 0; i < count; i++)
		if (!run(subject, &seeds[i]))
			fail_msg("this seed is refused: %s", seeds[i].bytes);
	for (size_t round = 0; round < subject->rounds; round++) {
		struct input input = seeds[below(random, count)];

		for (size_t left = 1 + below(random, 3); left; left--)
			mutate(&input, &seeds[below(random, count)], random);
		accepted += run(subject, &input);
	}
	/* Most checks apply to one outcome only, so both must be common. */
	assert_in_range(accepted, subject->rounds / 50, subject->rounds - subject->rounds / 50);
	free(seeds);
}

#define TARGET(word, rounds)                                                                       \
	{                                                                                          \
		.name = #word, .test_func = promises_hold, .initial_state = &(struct subject)      \
		{                                                                                  \
			"tests/fuzz/seeds/" #word "/*", fuzz_##word, rounds                        \
		}                                                                                  \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TARGET(address, 10000),
		TARGET(config, 5000),
		TARGET(message, 30000),
		TARGET(saved, 3000),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
