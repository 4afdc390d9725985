/* A volume's addresses, and the pages of its members that lie under them. */
#include "fabric/base/memory.h"
#include "fabric/volume/space.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define SLABS 11
#define SLAB_MAX (24 * MIB)
#define RANGES 4096

static struct volume_space space;
static uint64_t total;
static bool taken[SLABS + 1][SLAB_MAX / (4 * KIB)];
static struct extent ranges[RANGES];

static int set_up(void **state UNUSED)
{
	space = (struct volume_space){ 0 };
	total = 0;
	memset(taken, 0, sizeof(taken));
	memset(ranges, 0, sizeof(ranges));
	for (uint32_t number = 1; number <= SLABS; number++) {
		uint64_t size = SLAB_MAX / number / number + 5000;

		assert_int_equal(space_add_slab(&space), 0);
		assert_int_equal(space_fill_slab(&space, number, MIN(size, SLAB_MAX)), 0);
		space_set_usable(&space, number, true);
		total += space.slabs[number].size;
	}
	return 0;
}

static int tear_down(void **state UNUSED)
{
	space_destroy(&space);
	return 0;
}

static void flip(void *wanted, struct stripe stripe)
{
	assert_true(stripe.offset + stripe.size <= space.slabs[stripe.member].size);
	for (uint64_t at = stripe.offset; at < stripe.offset + stripe.size; at += page_size()) {
		assert_int_not_equal(taken[stripe.member][at / page_size()], *(bool *)wanted);
		taken[stripe.member][at / page_size()] = *(bool *)wanted;
	}
}

/* A client finds each page by itself, and the head goes by columns. They must agree. */
static void take(struct extent *range, uint64_t size)
{
	range->offset = space_take(&space, &size, 0);
	range->size = size;
	for (uint64_t at = range->offset; at < range->offset + size; at += page_size()) {
		struct stripe page = placement_find(space_placement(&space, at), at % CHUNK_SPAN);

		assert_true(space.slabs[page.member].usable);
		flip(&(bool){ true }, (struct stripe){ page.member, page.offset, page_size() });
	}
}

static void give(struct extent *range)
{
	space_visit(&space, range->offset, range->size, flip, &(bool){ false });
	space_give(&space, range->offset, range->size);
	range->size = 0;
}

static void tidy(void)
{
	for (struct extent range; (range.offset = space_take_touched(&space, &range.size));) {
		space_visit(&space, range.offset, range.size, flip, &(bool){ true });
		give(&range);
	}
}

static void give_all(void)
{
	for (struct extent *range = ranges; range < ranges + RANGES; range++)
		give(range);
	assert_int_not_equal(space.slabs[1].touched.bytes, 0);
	tidy();
	assert_int_equal(space.slabs[1].touched.bytes, 0);
	assert_int_equal(space.free, total);
	for (uint32_t number = 1; number <= SLABS; number++)
		assert_int_equal(space.slabs[number].free.bytes, space.slabs[number].size);
}

static void no_page_is_given_twice_or_lost(void **state UNUSED)
{
	unsigned seed = 1;
	uint64_t used = 0;

	for (int step = 0; step < 50000; step++) {
		struct extent *range = &ranges[rand_r(&seed) % 256];

		used -= range->size;
		give(range);
		take(range, 1 + rand_r(&seed) % (KIB << rand_r(&seed) % 13));
		used += range->size;
		if (step % 1000 == 0)
			tidy();
		assert_true(range->size || used == total);
		assert_int_equal(space.free, total - used);
	}
	give_all();
}

static uint64_t fill(void)
{
	uint64_t sum = 0;

	for (struct extent *range = ranges; space.free; range++) {
		assert_true(range < ranges + RANGES);
		if (range->size)
			continue;
		take(range, 3 * MIB);
		assert_int_not_equal(range->size, 0);
		sum += range->size;
	}
	return sum;
}

static void unequal_members_fill_to_the_last_page(void **state UNUSED)
{
	assert_int_equal(fill(), total);
	give_all();
}

static void a_member_that_is_away_gets_nothing_new(void **state UNUSED)
{
	uint64_t early;

	take(ranges, MIB);
	space_set_usable(&space, 2, false);
	early = fill();
	assert_true(early && early <= total - space.slabs[2].size);
	space_set_usable(&space, 2, true);
	assert_int_equal(MIB + early + fill(), total);
	give_all();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(no_page_is_given_twice_or_lost, set_up, tear_down),
		cmocka_unit_test_setup_teardown(unequal_members_fill_to_the_last_page, set_up,
		                                tear_down),
		cmocka_unit_test_setup_teardown(a_member_that_is_away_gets_nothing_new, set_up,
		                                tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
