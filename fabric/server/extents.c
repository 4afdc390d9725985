/* The list of extents that is a buffer's memory. */
#include "fabric/server/internal.h"

#include "fabric/base/memory.h"

/* The index of the extent that holds `offset`, or the count if that is past the capacity. */
size_t extents_seek(const struct buffer *buffer, uint64_t offset)
{
	size_t low = 0, high = buffer->extent_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct extent *extent = &buffer->extents[middle];

		if (extent->offset + extent->span.size <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct span *last_span(const struct buffer *buffer)
{
	return buffer->extent_count ? &buffer->extents[buffer->extent_count - 1].span : NULL;
}

int extents_add(struct buffer *buffer, struct span span)
{
	struct span *last = last_span(buffer);

	if (last && last->region == span.region && last->memory + last->size == span.memory) {
		last->size += span.size;
	} else {
		if (buffer->extent_count == buffer->extent_capacity) {
			size_t capacity = 2 * buffer->extent_capacity + 1;
			struct extent *extents =
				reallocarray(buffer->extents, capacity, sizeof(*extents));

			if (!extents)
				return -ENOMEM;
			buffer->extents = extents;
			buffer->extent_capacity = capacity;
		}
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no array, no capacity */
		buffer->extents[buffer->extent_count++] = (struct extent){ buffer->capacity, span };
	}
	buffer->capacity += span.size;
	return 0;
}

void extents_grow(struct buffer *buffer, uint64_t size)
{
	struct pool *pool = buffer->server->pool;

	while (buffer->kind == BUFFER_POOLED && buffer->capacity < size) {
		const struct span *last = last_span(buffer);
		struct span span = pool_take(pool, size - buffer->capacity,
		                             last ? last->memory + last->size : NULL);

		if (!span.size)
			return;
		if (extents_add(buffer, span)) {
			pool_give(pool, span);
			return;
		}
	}
}

void extents_trim(struct buffer *buffer)
{
	uint64_t keep = MAX(buffer->length, buffer->allocated);
	struct hold *hold;

	if (buffer->kind != BUFFER_POOLED)
		return;
	DL_FOREACH(buffer->holds, hold)
		keep = MAX(keep, hold->reach);
	keep = roundup(keep, page_size());

	while (buffer->capacity > keep) {
		struct span *last = last_span(buffer);
		uint64_t cut = MIN(last->size, buffer->capacity - keep);

		last->size -= cut;
		buffer->capacity -= cut;
		buffer->extent_count -= !last->size;
		pool_give(buffer->server->pool,
		          (struct span){ last->region, last->memory + last->size, cut });
		timer_start(&buffer->server->tidy, TIDY_DELAY);
	}
	buffer->reach = MIN(buffer->reach, buffer->capacity);
}

void extents_prefault(const struct buffer *buffer, uint64_t from)
{
	for (size_t i = extents_seek(buffer, from); i < buffer->extent_count; i++) {
		const struct extent *extent = &buffer->extents[i];
		uint64_t skip = from > extent->offset ? from - extent->offset : 0;

		pool_prefault(buffer->server->pool,
		              (struct span){ extent->span.region, extent->span.memory + skip,
		                             extent->span.size - skip });
	}
}

static void zero_span(const struct buffer *buffer, char *memory, uint64_t size)
{
	/* Dropping a program's pages would not zero a shared mapping, and might undo its pinning.
	 */
	if (buffer->kind != BUFFER_FILE) {
		memory_zero(memory, size, buffer->server->pins || buffer->kind == BUFFER_LENT);
		return;
	}
	/* Left to the kernel, which gives EFAULT where a store to a shrunk file gives SIGBUS. */
	for (ssize_t done = 0; size && done >= 0; memory += done, size -= (uint64_t)done)
		done = read(buffer->server->zero_fd, memory, size);
}

void extents_zero(const struct buffer *buffer, uint64_t from, uint64_t to)
{
	for (size_t i = extents_seek(buffer, from); i < buffer->extent_count && from < to; i++) {
		const struct extent *extent = &buffer->extents[i];
		uint64_t skip = from - extent->offset;
		uint64_t size = MIN(extent->span.size - skip, to - from);

		zero_span(buffer, extent->span.memory + skip, size);
		from += size;
	}
}
