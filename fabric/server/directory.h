/*
 * A directory's entries, by name and in the order they were made. Each has a cookie that only
 * grows, so a listing neither skips nor repeats an entry when others are removed meanwhile.
 */
#pragma once

#include "fabric/base/hash.h"

#include <stdbool.h>

struct directory;

/* One name of a node. The directory owns it, and sets the first group. */
struct entry {
	uint64_t cookie;
	UT_hash_handle hh;

	struct node *parent, *node;
	struct entry *prev, *next; /* among the node's names */
	char name[];
};

struct directory *directory_create(void);
/* Frees its entries too. */
void directory_free(struct directory *directory);

size_t directory_count(const struct directory *directory);
struct entry *directory_find(const struct directory *directory, const char *name);
/* The first entry after `cookie`, or NULL. */
struct entry *directory_next(const struct directory *directory, uint64_t cookie);

/* The name must be free. NULL: out of memory. */
struct entry *directory_add(struct directory *directory, const char *name);
/* Frees the entry. */
void directory_remove(struct directory *directory, struct entry *entry);
/* Makes it the last in the listing, under a new cookie, if there is memory for that. */
void directory_move_to_end(struct directory *directory, struct entry *entry);
/*
 * For a journal, which adds entries in any order and gives them its own cookies: removes those with
 * no node, and sorts the rest. Returns false unless their cookies differ.
 */
bool directory_restore(struct directory *directory);
