/*
 * A directory's entries, by name and in the order they were made. Each has a cookie that only
 * grows, so a listing neither skips nor repeats an entry when others are removed meanwhile.
 */
#pragma once

#include "fabric/base/hash.h"

#include <stdbool.h>

struct directory;

/* Part of whatever has the name. Starts out zeroed; its owner frees `name` in the end. */
struct directory_item {
	char *name; /* stays when it is removed */
	uint64_t cookie;
	UT_hash_handle hh;
};

struct directory *directory_create(void);
/* Its items must still exist, or have been removed. */
void directory_free(struct directory *directory);

bool directory_is_empty(const struct directory *directory);
struct directory_item *directory_find(const struct directory *directory, const char *name);
/* The first item after `cookie`, or NULL. */
struct directory_item *directory_next(const struct directory *directory, uint64_t cookie);

/* Makes room for one more item, so that a rename need not fail halfway. Removals keep that room. */
int directory_reserve(struct directory *directory);
/* Due after directory_reserve(). Takes `name`, which is from malloc() and must be free here. */
int directory_add(struct directory *directory, struct directory_item *item, char *name);
void directory_remove(struct directory *directory, struct directory_item *item);

/*
 * `item` has been looked up. Returns how many of the next ones are worth sending with it: some, if
 * lookups are going down the listing, as in ls -l or rm.
 */
unsigned directory_prefetch_count(struct directory *directory, const struct directory_item *item);
