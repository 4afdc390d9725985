/* The journal's records of members and chunks. docs/protocol.md has their form. */
#include "fabric/volume/parts.h"

#include "fabric/volume/chunk.h"

/* 256 TiB, as a client takes. */
#define CHUNKS_MAX (1U << 24)

static void put_member(struct volume *volume, const struct member *member)
{
	struct packer *record = journal_begin(volume->journal, RECORD_MEMBER);

	pack_number(record, member->number);
	pack_number(record, member->state == MEMBER_LEFT ? 0 : member->slab);
	pack_number(record, member->size);
	pack_number(record, member->state == MEMBER_LOST);
	pack_text(record, member->name.text);
	journal_end(volume->journal);
}

void record_member(struct volume *volume, struct member *member)
{
	if (!volume->journal)
		return;
	put_member(volume, member);
	member->seat.mark = journal_mark(volume->journal);
}

static void put_chunk(struct volume *volume, const struct chunk *chunk)
{
	struct packer *record = journal_begin(volume->journal, RECORD_CHUNK);

	pack_number(record, chunk->address / CHUNK_SPAN);
	pack_number(record, chunk->size);
	pack_number(record, chunk->doubted);
	pack_number(record, chunk->placement.count);
	for (unsigned i = 0; i < chunk->placement.count; i++) {
		const struct column *column = &chunk->placement.columns[i];

		pack_number(record, column->width);
		for (unsigned copy = 0; copy < COPIES_MAX; copy++) {
			pack_number(record, column->homes[copy].member);
			pack_number(record, column->homes[copy].offset);
		}
	}
	journal_end(volume->journal);
}

void record_chunk(void *context, uint64_t address)
{
	struct volume *volume = context;

	put_chunk(volume, chunk_at(&volume->space, address));
}

bool records_sweep(struct volume *volume, bool first)
{
	const struct chunk *chunk;

	if (first) {
		volume->sweep_cursor = 0;
		FOR_EACH_MEMBER(volume, member)
			put_member(volume, member);
	}
	chunk = chunk_at(&volume->space, ++volume->sweep_cursor * CHUNK_SPAN);
	if (chunk && !chunk->tidies)
		put_chunk(volume, chunk);
	return volume->sweep_cursor < volume->space.chunk_room;
}

static void take_member(void *context, struct unpacker *record)
{
	uint32_t number = (uint32_t)unpack_number(record, VOLUME_MEMBERS_MAX);
	uint64_t slab = unpack_number(record, OFFSET_MAX);
	uint64_t size = unpack_number(record, OFFSET_MAX - CHUNK_SPAN);
	bool lost = unpack_number(record, 1);
	struct address address = { 0 };
	struct volume *volume = context;
	struct address_text name;
	struct error ignored;

	unpack_text(record, name.text, sizeof(name.text));
	if (!number || (slab && address_parse(name.text, &address, &ignored)) ||
	    membership_grow(volume, number) ||
	    slabs_resize(&volume->space.slabs, number, slab ? size : 0)) {
		unpacker_fail(record);
		return;
	}
	member_assign(volume->members[number], &address, slab, size);
	if (lost || !slab)
		volume->members[number]->state = slab ? MEMBER_LOST : MEMBER_LEFT;
}

static void take_chunk(void *context, struct unpacker *record)
{
	struct volume_space *space = &((struct volume *)context)->space;
	struct chunk wanted = { .address = unpack_number(record, CHUNKS_MAX) * CHUNK_SPAN };
	bool valid = wanted.address;

	wanted.size = unpack_number(record, CHUNK_SPAN);
	wanted.doubted = (uint32_t)unpack_number(record, UINT32_MAX);
	wanted.placement.count = (unsigned)unpack_number(record, COLUMNS_MAX);
	for (unsigned i = 0; i < wanted.placement.count; i++) {
		struct column *column = &wanted.placement.columns[i];

		column->width = (uint32_t)unpack_number(record, CHUNK_SPAN);
		for (unsigned copy = 0; copy < COPIES_MAX; copy++) {
			column->homes[copy].member =
				(uint32_t)unpack_number(record, VOLUME_MEMBERS_MAX);
			column->homes[copy].offset = unpack_number(record, OFFSET_MAX);
		}
		valid &= column->width && column_home(column, COPY_TO_READ).member &&
		         (!(wanted.doubted >> i & 1) ||
		          (column->homes[0].member && column->homes[1].member));
	}
	if (chunk_at(space, wanted.address))
		chunk_destroy(space, chunk_at(space, wanted.address));
	if (!valid || !wanted.placement.count || wanted.size < placement_row(&wanted.placement) ||
	    !chunk_create(space, &wanted))
		unpacker_fail(record);
}

bool records_restore(struct volume *volume, struct unpacker batches)
{
	return journal_read(batches, RECORD_MEMBER, take_member, volume) &&
	       journal_read(batches, RECORD_CHUNK, take_chunk, volume);
}

bool volume_reclaim(struct volume *volume, uint64_t address, uint64_t size)
{
	for (uint64_t part; size; address += part, size -= part) {
		struct chunk *chunk = chunk_at(&volume->space, address);

		part = MIN(size, CHUNK_SPAN - address % CHUNK_SPAN);
		if (!chunk || extent_map_covered(&chunk->free, address, address + part) < part ||
		    extent_map_remove(&chunk->free, address, address + part))
			return false;
		volume->space.taken += part;
	}
	return true;
}

static bool take_homes(struct volume_space *space, const struct chunk *chunk)
{
	for (unsigned i = 0; i < chunk->placement.count * COPIES_MAX; i++) {
		struct home home = chunk->placement.columns[i / COPIES_MAX].homes[i % COPIES_MAX];

		if (home.member > space->slabs.count ||
		    (home.member &&
		     !slabs_take(&space->slabs, home, column_size(chunk, i / COPIES_MAX))))
			return false;
	}
	return true;
}

/* All that is free is wiped, since the old head's clients may have written to what it preallocated.
 */
bool volume_end_reclaiming(struct volume *volume)
{
	struct volume_space *space = &volume->space;

	for (size_t number = 0; number < space->chunk_room; number++) {
		struct chunk *chunk = space->chunks[number];

		if (chunk && chunk->free.bytes == chunk->size)
			chunk_destroy(space, chunk);
		else if (chunk && !take_homes(space, chunk))
			return false;
		else if (chunk)
			for (struct extent range = { 0 };
			     (range = extent_map_next(&chunk->free, range.offset + range.size))
			             .size;)
				space_visit(space, range.offset, range.size, volume_zero_stripe,
				            volume);
	}
	FOR_EACH_MEMBER(volume, member)
		for (struct extent range = { 0 };
		     (range = extent_map_next(&slab_of(volume, member)->free,
		                              range.offset + range.size))
		             .size;)
			volume_zero_stripe(volume, (struct stripe){ member->number, range.offset,
			                                            range.size });
	return true;
}
