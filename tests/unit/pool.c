/* The pool's allocator, against a model that knows the owner of each page. */
#include "fabric/server/pool.h"
#include "fabric/base/memory.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cmocka.h>

/* Not a whole number of huge pages, nor of the bitmap's words. */
#define SIZE (37 * MIB + 12 * KIB)
#define SPANS 256

static void check_span(struct span span, char wanted)
{
	assert_true(span.memory >= span.area->memory);
	assert_true(span.memory + span.size <= span.area->memory + span.area->size);
	for (size_t at = 0; at < span.size; at += page_size())
		assert_int_equal(span.memory[at], wanted);
}

static void stamp(struct span span, char value)
{
	for (size_t at = 0; at < span.size; at += page_size())
		span.memory[at] = value;
}

static void take_and_give_at_random(bool resizes)
{
	struct pool *pool = pool_create(resizes ? 0 : SIZE, false);
	uint64_t quota = pool_size(pool);
	struct span spans[SPANS] = { 0 };
	uint64_t taken = 0;
	unsigned seed = 1;

	for (unsigned step = 0; step < 4000; step++) {
		unsigned index = 1 + (unsigned)rand_r(&seed) % (SPANS - 1);
		uint64_t size = 1 + (uint64_t)rand_r(&seed) % (step % 8 ? 64 * KIB : 6 * MIB);
		struct span *span = &spans[index];

		if (resizes && step % 100 == 1) {
			quota = roundup((uint64_t)rand_r(&seed) % (step * 16 * KIB), page_size());
			assert_int_equal(pool_resize(pool, quota), 0);
		} else if (span->size) {
			check_span(*span, (char)index);
			stamp(*span, 0);
			pool_give(pool, *span);
			taken -= span->size;
			span->size = 0;
		} else if ((*span = pool_take(pool, size, NULL)).size) {
			assert_true(span->size <= roundup(size, page_size()));
			check_span(*span, 0);
			stamp(*span, (char)index);
			taken += span->size;
			assert_true(taken <= quota);
		} else {
			assert_int_equal(taken, pool_size(pool));
		}
		assert_int_equal(pool_size(pool), MAX(quota, taken));
		assert_int_equal(pool_free(pool), pool_size(pool) - taken);
	}
	pool_destroy(pool);
}

static void spans_never_overlap_and_all_comes_back(void **state UNUSED)
{
	take_and_give_at_random(false);
}

static void the_size_is_the_quota_or_what_is_in_use(void **state UNUSED)
{
	take_and_give_at_random(true);
}

static void growing_again_maps_nothing_more(void **state UNUSED)
{
	struct pool *pool = pool_create(8 * MIB, false);

	assert_int_equal(pool_resize(pool, MIB), 0);
	assert_int_equal(pool_resize(pool, 6 * MIB), 0);
	assert_int_equal(pool_mapped(pool), 8 * MIB);
	assert_int_equal(pool_resize(pool, 9 * MIB), 0);
	assert_int_equal(pool_mapped(pool), 9 * MIB);
	pool_destroy(pool);
}

static void a_large_file_takes_few_spans_and_the_last_page(void **state UNUSED)
{
	struct pool *pool = pool_create(GIB + 4 * KIB, false);
	struct span span = { 0 };
	unsigned count = 0;

	while (pool_free(pool)) {
		span = pool_take(pool, 2 * GIB, span.size ? span.memory + span.size : NULL);
		assert_true(span.size > 0);
		count++;
	}
	assert_in_range(count, 1, 33);
	assert_int_equal(pool_take(pool, 1, NULL).size, 0);
	pool_destroy(pool);
}

static void small_files_share_a_registration(void **state UNUSED)
{
	struct pool *pool = pool_create(GIB, false);
	struct span first = pool_take(pool, 1, NULL);

	for (unsigned i = 0; i < 100; i++) {
		struct span next = pool_take(pool, 100, NULL);

		assert_int_equal(next.size, page_size());
		assert_ptr_equal(next.area, first.area);
	}
	pool_destroy(pool);
}

static size_t resident_pages(struct span span)
{
	size_t count = 0;
	unsigned char state;

	for (size_t at = 0; at < span.size; at += page_size()) {
		assert_return_code(mincore(span.memory + at, 1, &state), 0);
		count += state & 1;
	}
	return count;
}

static void room_that_the_next_file_takes_stays_resident(void **state UNUSED)
{
	struct pool *pool = pool_create(GIB, false);
	struct span kept = pool_take(pool, 1, NULL), other = pool_take(pool, 1, NULL);
	struct span room = pool_take(pool, 2 * page_size(), NULL), next;

	stamp(kept, 1);
	stamp(other, 0);
	stamp(room, 0);
	pool_give(pool, room);
	next = pool_take(pool, 1, NULL);
	assert_ptr_equal(next.memory, room.memory);
	assert_int_equal(resident_pages(room), 2);
	stamp(next, 2);

	pool_give(pool, other);
	assert_int_equal(resident_pages(room), 1);
	pool_tidy(pool);
	assert_int_equal(resident_pages(other), 0);
	check_span(kept, 1);
	check_span(next, 2);
	pool_destroy(pool);
}

static size_t count_threads(void)
{
	struct stat tasks;

	assert_int_equal(stat("/proc/self/task", &tasks), 0);
	return tasks.st_nlink;
}

static void prefaulting_ends_with_the_pool(void **state UNUSED)
{
	static unsigned char resident[64 * MIB / (4 * KIB)];
	struct pool *pool = pool_create(2 * GIB, false);
	struct span span = pool_take(pool, 64 * MIB, NULL);
	size_t threads = count_threads();

	pool_prefault(pool, span);
	pool_destroy(pool);
	/* As the program around the library might, by chance. */
	assert_ptr_equal(mmap(span.memory, span.size, PROT_READ | PROT_WRITE,
	                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
	                 span.memory);
	while (count_threads() > threads)
		sched_yield();
	assert_int_equal(mincore(span.memory, span.size, resident), 0);
	assert_null(memchr(resident, 1, span.size / page_size()));
	munmap(span.memory, span.size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spans_never_overlap_and_all_comes_back),
		cmocka_unit_test(the_size_is_the_quota_or_what_is_in_use),
		cmocka_unit_test(growing_again_maps_nothing_more),
		cmocka_unit_test(a_large_file_takes_few_spans_and_the_last_page),
		cmocka_unit_test(small_files_share_a_registration),
		cmocka_unit_test(room_that_the_next_file_takes_stays_resident),
		cmocka_unit_test(prefaulting_ends_with_the_pool),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
