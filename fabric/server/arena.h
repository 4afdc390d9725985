/*
 * One mapping of a pool. It is handed out by the page and registered by the segment, so small files
 * share a registration and a large one needs few. Free pages are zero.
 */
#pragma once

#include "fabric/transport/transport.h"

struct arena;

/* Memory within one area. */
struct span {
	struct area *area;
	char *memory;
	uint64_t size;
};

/* `pinned` is as for pool_create(). Returns NULL with errno set. */
struct arena *arena_create(uint64_t size, bool pinned);
void arena_destroy(struct arena *arena);

uint64_t arena_size(const struct arena *arena);
bool arena_holds(const struct arena *arena, const char *memory);
/* Whether it holds `memory`, in a free page. */
bool arena_is_free_at(const struct arena *arena, const char *memory);
bool arena_is_full(const struct arena *arena);
/* Whether a whole huge page is free. */
bool arena_has_empty_block(struct arena *arena);

/* As the pool's functions of these names. Nothing may be taken from a full arena. */
struct span arena_take(struct arena *arena, uint64_t size, const char *hint);
void arena_give(struct arena *arena, struct span span);
void arena_tidy(struct arena *arena);
