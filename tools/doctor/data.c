/* Whether bytes arrive where they should, and nowhere else, at awkward sizes and alignments. */
#include "tools/doctor/full.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Bytes on either side of a transfer, which it must leave alone. */
#define MARGIN ((size_t)64)
#define SHIFT_MAX 63
#define UNTOUCHED 'u'
#define SIZES_MAX 64

/* Where a transfer starts in the file and in our memory, past an aligned address. */
static const struct shift {
	size_t remote, local;
} shifts[] = { { 1, 3 }, { 0, 0 }, { 7, 0 }, { 0, 5 }, { SHIFT_MAX, SHIFT_MAX } };

/* One way through the file: one connection writes, and the other reads. */
struct pass {
	struct exam *exam;
	bool client_writes;
	char *expected;
	uint64_t state; /* of the pattern */
	unsigned count;
};

static size_t largest_size(const struct exam *exam)
{
	return MIN(exam->bench.measured.size, exam->area.size) - 4 * MARGIN - SHIFT_MAX;
}

/* One byte either side of each size at which a provider may change its method. */
static size_t list_sizes(const struct exam *exam, size_t largest, size_t sizes[SIZES_MAX])
{
	const size_t edges[] = { 2,
		                 8,
		                 64,
		                 256,
		                 KIB,
		                 4 * KIB,
		                 8 * KIB,
		                 16 * KIB,
		                 64 * KIB,
		                 256 * KIB,
		                 exam->size_limit };
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(edges); i++)
		for (size_t size = edges[i] - 1; size < largest && size <= edges[i] + 1; size++)
			sizes[count++] = size;
	sizes[count++] = largest;
	return count;
}

/* xorshift: no part of it is like another, so bytes that land in the wrong place show. */
static void fill_pattern(struct pass *pass, char *memory, size_t size)
{
	for (size_t i = 0; i < size; i += sizeof(pass->state)) {
		pass->state ^= pass->state << 13;
		pass->state ^= pass->state >> 7;
		pass->state ^= pass->state << 17;
		memcpy(memory + i, &pass->state, MIN(size - i, sizeof(pass->state)));
	}
}

static int move(struct pass *pass, bool write, char *memory, size_t size, uint64_t offset)
{
	if (write == pass->client_writes)
		return exam_client_move(pass->exam, write, memory, size, offset);
	return exam_bare_move(pass->exam, pass->exam->session.file, write, memory, size, offset);
}

static int write_part(struct pass *pass, struct shift shift, size_t from, size_t size)
{
	char *memory = pass->exam->area.memory + shift.local;

	memcpy(memory, pass->expected + from, size);
	return move(pass, true, memory, size, shift.remote + from);
}

/* Reads part of what was written, and compares it and the memory around it. */
static int verify_part(struct pass *pass, struct shift shift, size_t from, size_t size)
{
	char *memory = pass->exam->area.memory + MARGIN + shift.local;
	size_t same = 0;
	int status;

	memset(memory - MARGIN, UNTOUCHED, size + 2 * MARGIN);
	status = move(pass, false, memory, size, shift.remote + from);
	if (status)
		return status;
	if (!is_filled(memory - MARGIN, MARGIN, UNTOUCHED) ||
	    !is_filled(memory + size, MARGIN, UNTOUCHED))
		return fail(&pass->exam->finding, -EIO, "a read changes the memory beside its own");
	if (!memcmp(memory, pass->expected + from, size))
		return 0;
	while (memory[same] == pass->expected[from + same])
		same++;
	return fail(&pass->exam->finding, -EIO, "the byte at offset %zu is wrong",
	            shift.remote + from + same);
}

/* The margins are written first, so that a write that spills over shows in them. */
static int try_size(struct pass *pass, size_t size, struct shift shift)
{
	int status;

	fill_pattern(pass, pass->expected, size + 2 * MARGIN);
	status = write_part(pass, shift, 0, MARGIN);
	status = status ?: write_part(pass, shift, MARGIN + size, MARGIN);
	status = status ?: write_part(pass, shift, MARGIN, size);
	status = status ?: verify_part(pass, shift, MARGIN, size);
	status = status ?: verify_part(pass, shift, 0, MARGIN);
	status = status ?: verify_part(pass, shift, MARGIN + size, MARGIN);
	pass->count++;
	if (status)
		error_format(&pass->exam->finding,
		             "with %zu bytes at offset %zu, from memory %zu past alignment, %s",
		             size, MARGIN + shift.remote, shift.local, pass->exam->finding.text);
	return status;
}

static enum verdict run_pass(struct exam *exam, bool client_writes)
{
	struct pass pass = { exam, client_writes, .state = clock_now() | 1 };
	size_t sizes[SIZES_MAX], largest = largest_size(exam);
	size_t count = list_sizes(exam, largest, sizes);
	int status = exam_open(exam, !client_writes);

	if (status)
		return VERDICT_FAIL;
	pass.expected = calloc(1, largest + 2 * MARGIN);
	if (!pass.expected)
		return exam_find(exam, VERDICT_FAIL, "out of memory");
	/* Large sizes take time, and get only the first shift. */
	for (size_t i = 0; !status && i < count; i++)
		for (size_t j = 0; !status && j < (sizes[i] > MIB ? 1 : ARRAY_SIZE(shifts)); j++)
			status = try_size(&pass, sizes[i], shifts[j]);
	free(pass.expected);
	if (status)
		return VERDICT_FAIL;
	return exam_find(exam, VERDICT_OK,
	                 "%u patterns of 1 to %zu bytes match, %s the limit of one transfer",
	                 pass.count, largest, largest > exam->size_limit ? "across" : "all within");
}

static enum verdict client_writes(struct exam *exam)
{
	return run_pass(exam, true);
}

static enum verdict client_reads(struct exam *exam)
{
	return run_pass(exam, false);
}

/* The only memory of a peer whose bytes are known without writing them. */
static enum verdict read_guard(struct exam *exam)
{
	size_t sizes[SIZES_MAX], count;

	if (exam_connect(exam))
		return VERDICT_FAIL;
	count = list_sizes(exam, exam->session.guard.size - SHIFT_MAX, sizes);
	for (size_t i = 0; i < count * ARRAY_SIZE(shifts); i++) {
		struct shift shift = shifts[i % ARRAY_SIZE(shifts)];
		size_t size = sizes[i / ARRAY_SIZE(shifts)];
		char *memory = exam->area.memory + shift.local;

		for (size_t j = 0; j < size; j++)
			memory[j] = (char)~session_guard_byte(&exam->session, shift.remote + j);
		if (exam_bare_move(exam, exam_guard(exam), false, memory, size, shift.remote))
			return VERDICT_FAIL;
		for (size_t j = 0; j < size; j++)
			if (memory[j] != session_guard_byte(&exam->session, shift.remote + j))
				return exam_find(exam, VERDICT_FAIL,
				                 "with %zu bytes at offset %zu, the byte at offset "
				                 "%zu is wrong",
				                 size, shift.remote, shift.remote + j);
	}
	return exam_find(exam, VERDICT_OK, "%zu of 1 to %zu bytes match",
	                 count * ARRAY_SIZE(shifts), sizes[count - 1]);
}

void check_data(struct exam *exam)
{
	static const struct check checks[] = {
		{ "data", "reads of the guard table", NEEDS_NO_FILE, read_guard },
		{ "data", "dmafs writes, a second connection reads", NEEDS_OWN_FILE,
		  client_writes },
		{ "data", "a second connection writes, dmafs reads", NEEDS_OWN_FILE, client_reads },
	};

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		exam_run(exam, &checks[i]);
}
