#include "fabric/volume/slabs.h"

#include "fabric/base/memory.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define ROWS (CHUNK_SPAN / CHUNK_ROW)
#define RUNS_SEARCHED 16

struct wish {
	uint64_t size;
	uint32_t not_in, only_in; /* domains, or 0 */
	unsigned runs;            /* to look at, in each slab */
};

static uint64_t whole_pages(uint64_t size)
{
	return size - size % page_size();
}

static struct extent search_runs(const struct extent_map *map, uint64_t size, unsigned runs)
{
	struct extent best = { 0 }, run = { 0 };

	for (; runs && best.size < size; runs--) {
		run = extent_map_next(map, run.offset + run.size);
		if (!run.size)
			break;
		if (run.size > best.size)
			best = run;
	}
	return best;
}

struct extent find_run(const struct extent_map *map, uint64_t size)
{
	return search_runs(map, size, RUNS_SEARCHED);
}

/* With two copies, each byte of the largest domain needs one of another. */
void slabs_survey(struct slabs *slabs)
{
	uint64_t total = 0, most = 0;
	uint32_t first = 0;

	slabs->mirrors = false;
	for (uint32_t i = 1; i <= slabs->count; i++)
		slabs->items[i].domain_free = 0;
	for (uint32_t i = 1; i <= slabs->count; i++) {
		const struct slab *slab = &slabs->items[i];
		uint32_t domain = slab->state.domain;

		if (!slab->state.usable)
			continue;
		first = first ?: domain;
		slabs->mirrors |= slabs->copies > 1 && domain != first;
		total += slab->free.bytes;
		slabs->items[domain].domain_free += slab->free.bytes;
		if (slabs->items[domain].domain_free > most) {
			most = slabs->items[domain].domain_free;
			slabs->largest = domain;
		}
	}
	slabs->lead = total - MIN(total, 2 * most);
	slabs->spare = slabs->mirrors ? whole_pages(MIN(total / 2, total - most)) : total;
}

/* The next in turn that has all of the size, or else the longest run that any has. */
static struct stripe find_partner(struct slabs *slabs, struct wish wish)
{
	uint32_t number = slabs->partner_turn;
	struct stripe best = { 0 };

	for (uint32_t i = 0; i < slabs->count && best.size < wish.size; i++) {
		const struct slab *slab = &slabs->items[number = number % slabs->count + 1];
		struct extent run;

		if (!slab->state.usable || slab->free.bytes <= best.size ||
		    slab->state.domain == wish.not_in ||
		    (wish.only_in && slab->state.domain != wish.only_in))
			continue;
		run = search_runs(&slab->free, wish.size, wish.runs);
		if (run.size > best.size)
			best = (struct stripe){ number, run.offset, run.size };
	}
	slabs->partner_turn = best.member ?: slabs->partner_turn;
	return best;
}

struct home slabs_find_home(struct slabs *slabs, uint64_t size, uint32_t not_in)
{
	struct stripe found = find_partner(slabs, (struct wish){ size, not_in, 0, UINT_MAX });

	return (struct home){ found.size < size ? 0 : found.member, found.offset };
}

/*
 * Adds a column of up to `width` in each row, if there is room. A domain that has half of all room
 * takes a copy of every column, or the others would fill up and leave it with no partner.
 */
static void add_column(struct slabs *slabs, struct placement *placement, uint32_t member,
                       uint64_t width, uint64_t rows)
{
	uint32_t domain = slabs->items[member].state.domain;
	struct extent run = find_run(&slabs->items[member].free, width * rows);
	struct stripe partner = { .size = MIN(run.size, width * rows) };
	struct column *column = &placement->columns[placement->count];
	bool must_share = slabs->lead < 2 * partner.size && domain != slabs->largest;
	uint64_t size = partner.size;

	if (slabs->mirrors)
		partner = find_partner(slabs,
		                       (struct wish){ size, domain, must_share ? slabs->largest : 0,
		                                      RUNS_SEARCHED });
	*column = (struct column){ (uint32_t)whole_pages(MIN(size, partner.size) / rows),
		                   { { member, run.offset }, { partner.member, partner.offset } } };
	if (!column->width)
		return;
	/* To take the start of a run needs no memory. */
	for (unsigned copy = 0; copy < COPIES_MAX && column->homes[copy].member; copy++)
		slabs_take(slabs, column->homes[copy], column->width * rows);
	placement->count++;
	slabs_survey(slabs);
}

static unsigned choose_members(struct slabs *slabs, uint32_t chosen[COLUMNS_MAX])
{
	uint32_t number = slabs->turn;
	unsigned count = 0;

	for (uint32_t i = 0; i < slabs->count && count < COLUMNS_MAX; i++) {
		number = number % slabs->count + 1;
		if (slabs->items[number].state.usable && slabs->items[number].free.bytes)
			chosen[count++] = number;
	}
	slabs->turn = count == COLUMNS_MAX ? number : (slabs->turn + 1) % MAX(slabs->count, 1);
	return count;
}

/*
 * What is too small to be cut into rows becomes a chunk of its own. With two copies, chunks shrink
 * as room runs out, so that the domains fill up together.
 */
uint64_t slabs_place(struct slabs *slabs, struct placement *placement)
{
	uint32_t chosen[COLUMNS_MAX];
	unsigned count = choose_members(slabs, chosen);
	uint64_t row = slabs->mirrors ? MIN(CHUNK_ROW, slabs->spare / ROWS / 4) : CHUNK_ROW;

	placement->count = 0;
	if (!count)
		return 0;
	slabs->partner_turn = *chosen;
	for (unsigned i = 0; i < count; i++)
		add_column(slabs, placement, chosen[i], MAX(whole_pages(row / count), page_size()),
		           ROWS);
	if (placement->count)
		return placement_row(placement) * ROWS;
	add_column(slabs, placement, chosen[count - 1], CHUNK_SPAN, 1);
	return placement->columns->width;
}

bool slabs_take(struct slabs *slabs, struct home home, uint64_t size)
{
	struct slab *slab = &slabs->items[home.member];

	if (extent_map_covered(&slab->free, home.offset, home.offset + size) < size ||
	    extent_map_remove(&slab->free, home.offset, home.offset + size))
		return false;
	if (extent_map_remove(&slab->touched, home.offset, home.offset + size))
		extent_map_clear(&slab->touched);
	slab->used += size;
	return true;
}

void slabs_give(struct slabs *slabs, struct home home, uint64_t size, bool touched)
{
	struct extent range = extent_of_range(home.offset, home.offset + size);
	struct slab *slab = &slabs->items[home.member];

	slabs_abandon(slabs, home, size);
	if (!extent_map_add(&slab->free, range) && touched)
		extent_map_add(&slab->touched, range);
}

void slabs_abandon(struct slabs *slabs, struct home home, uint64_t size)
{
	slabs->items[home.member].used -= size;
}

int slabs_add(struct slabs *slabs)
{
	struct slab *items = reallocarray(slabs->items, slabs->count + 2, sizeof(*items));

	if (!items)
		return -ENOMEM;
	slabs->items = items;
	items[0] = items[++slabs->count] = (struct slab){ 0 };
	return 0;
}

int slabs_resize(struct slabs *slabs, uint32_t number, uint64_t size)
{
	struct slab *slab = &slabs->items[number];
	int status = 0;

	extent_map_clear(&slab->free);
	extent_map_clear(&slab->touched);
	if (whole_pages(size))
		status = extent_map_add(&slab->free, extent_of_range(0, whole_pages(size)));
	slab->size = slab->free.bytes;
	return status;
}

void slabs_destroy(struct slabs *slabs)
{
	for (uint32_t i = 1; i <= slabs->count; i++)
		slabs_resize(slabs, i, 0);
	free(slabs->items);
}
