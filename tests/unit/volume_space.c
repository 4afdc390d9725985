/* A volume's addresses, and the pages of its members that lie under them. */
#include "fabric/base/memory.h"
#include "fabric/volume/homes.h"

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

static struct slab *slab(uint32_t number)
{
	return &space.slabs.items[number];
}

static void set_up_slab(uint32_t number, bool up)
{
	slab(number)->state =
		(struct slab_state){ up, up, !up, .domain = slab(number)->state.domain };
	space_review(&space);
}

static void start(unsigned copies)
{
	space = (struct volume_space){ .slabs.copies = copies };
	total = 0;
	memset(taken, 0, sizeof(taken));
	memset(ranges, 0, sizeof(ranges));
}

static void add_slab(uint64_t size, uint32_t domain)
{
	assert_int_equal(slabs_add(&space.slabs), 0);
	assert_int_equal(slabs_resize(&space.slabs, space.slabs.count, size), 0);
	slab(space.slabs.count)->state.domain = domain;
	set_up_slab(space.slabs.count, true);
	total += slab(space.slabs.count)->size;
}

static int set_up(void **state UNUSED)
{
	start(1);
	for (uint32_t number = 1; number <= SLABS; number++)
		add_slab(MIN(SLAB_MAX / number / number + 5000, SLAB_MAX), number);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	space_destroy(&space);
	return 0;
}

static void flip(void *wanted, struct stripe stripe)
{
	assert_true(stripe.offset + stripe.size <= slab(stripe.member)->size);
	for (uint64_t at = stripe.offset; at < stripe.offset + stripe.size; at += page_size()) {
		assert_int_not_equal(taken[stripe.member][at / page_size()], *(bool *)wanted);
		taken[stripe.member][at / page_size()] = *(bool *)wanted;
	}
}

static struct stripe page_at(uint64_t address, unsigned copy)
{
	struct stripe page =
		placement_find(space_placement(&space, address), copy, address % CHUNK_SPAN);

	return (struct stripe){ page.member, page.offset, page_size() };
}

/* A client finds each page by itself, and the head goes by columns. They must agree. */
static void take(struct extent *range, uint64_t size)
{
	range->offset = space_take(&space, &size, 0);
	range->size = size;
	for (uint64_t at = range->offset; at < range->offset + size; at += page_size()) {
		for (unsigned copy = 0; copy < space.slabs.copies; copy++) {
			assert_true(slab(page_at(at, copy).member)->state.usable);
			flip(&(bool){ true }, page_at(at, copy));
		}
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
	assert_int_not_equal(slab(1)->touched.bytes, 0);
	tidy();
	assert_int_equal(slab(1)->touched.bytes, 0);
	assert_int_equal(space.taken, 0);
	for (uint32_t number = 1; number <= space.slabs.count; number++) {
		assert_int_equal(slab(number)->free.bytes, slab(number)->size);
		assert_int_equal(slab(number)->used, 0);
	}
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
		assert_int_equal(space_free(&space), total - used);
	}
	give_all();
}

static uint64_t fill(uint64_t until)
{
	uint64_t sum = 0;

	for (struct extent *range = ranges; space_free(&space) && sum < until; range++) {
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
	assert_int_equal(fill(UINT64_MAX), total);
	give_all();
}

static void a_member_that_is_away_gets_nothing_new(void **state UNUSED)
{
	uint64_t early;

	take(ranges, MIB);
	set_up_slab(2, false);
	early = fill(UINT64_MAX);
	assert_true(early && early <= total - slab(2)->size);
	set_up_slab(2, true);
	assert_int_equal(MIB + early + fill(UINT64_MAX), total);
	give_all();
}

static void assert_copies_apart(void)
{
	for (const struct extent *range = ranges; range < ranges + RANGES; range++) {
		for (uint64_t at = range->offset; at < range->offset + range->size;
		     at += page_size()) {
			const struct slab_state *first = &slab(page_at(at, 0).member)->state;
			const struct slab_state *second = &slab(page_at(at, 1).member)->state;

			assert_true(first->up && second->up);
			assert_int_not_equal(first->domain, second->domain);
		}
	}
}

/* Random sizes and hosts. What df promises is what can be had, but for a little at the end. */
static void two_copies_lie_apart_and_fill_the_room(void **state UNUSED)
{
	for (unsigned seed = 1; seed < 200; seed++) {
		unsigned random = seed, count = 2 + rand_r(&random) % (SLABS - 1);
		uint64_t promised, got;

		start(2);
		for (uint32_t number = 1; number <= count; number++)
			add_slab(MIB + rand_r(&random) % (SLAB_MAX - MIB),
			         number < 3 ? number : 1 + rand_r(&random) % number);
		promised = space_free(&space);
		got = fill(UINT64_MAX);
		assert_in_range(got, promised - 512 * KIB, promised);
		assert_copies_apart();
		give_all();
		space_destroy(&space);
	}
}

static void ignore(void *context UNUSED, struct stripe stripe UNUSED)
{
}

/* Returns how many bytes it has mended. */
static uint64_t mend_all(void)
{
	struct selection selection = { 0 };
	uint64_t mended = 0;
	struct mend mend;

	homes_select(&space, UINT64_MAX, &selection);
	for (uint64_t at = 0; (at = extent_map_next(&selection.addresses, at).offset) != UINT64_MAX;
	     at += CHUNK_SPAN) {
		for (unsigned i = 0; i < COLUMNS_MAX; i++) {
			if (!homes_plan(&space, at, i, &mend))
				continue;
			assert_int_equal(mend.from.size, mend.to.size);
			assert_true(homes_conclude(&space, &mend, true));
			mended += mend.size;
		}
	}
	extent_map_clear(&selection.addresses);
	return mended;
}

static void a_copy_is_dropped_only_while_the_other_is_up(void **state UNUSED)
{
	uint64_t used;

	start(2);
	for (uint32_t number = 1; number <= 2; number++)
		add_slab(SLAB_MAX, number);
	fill(MIB);
	used = slab(1)->used;
	set_up_slab(1, false);
	set_up_slab(2, false);
	assert_false(homes_drop(&space, ignore, NULL));
	set_up_slab(2, true);
	assert_true(homes_drop(&space, ignore, NULL));
	assert_int_equal(slab(1)->used, 0);
	assert_int_equal(space.to_mend, used);

	/* Not on the host of the other copy. */
	add_slab(SLAB_MAX, 2);
	assert_int_equal(mend_all(), 0);
	add_slab(SLAB_MAX, 4);
	assert_int_equal(mend_all(), used);
	assert_int_equal(space.to_mend, 0);
	assert_copies_apart();

	homes_doubt(&space, ranges->offset, 1);
	assert_int_equal(space.to_mend, used / 2);
	assert_int_equal(mend_all(), used / 2);
	assert_int_equal(slab(4)->used, used);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(no_page_is_given_twice_or_lost, set_up, tear_down),
		cmocka_unit_test_setup_teardown(unequal_members_fill_to_the_last_page, set_up,
		                                tear_down),
		cmocka_unit_test_setup_teardown(a_member_that_is_away_gets_nothing_new, set_up,
		                                tear_down),
		cmocka_unit_test(two_copies_lie_apart_and_fill_the_room),
		cmocka_unit_test_teardown(a_copy_is_dropped_only_while_the_other_is_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
