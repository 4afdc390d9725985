#include "fabric/server/directory.h"

#include "fabric/base/util.h"

#include <errno.h>

#define PREFETCH_MAX 64

struct listed {
	uint64_t cookie;
	struct entry *entry; /* NULL once removed */
};

struct directory {
	struct entry *by_name;
	struct listed *list; /* by cookie */
	size_t list_size, list_capacity;
	uint64_t last_cookie;
	uint64_t sent_from, sent_to; /* the cookies that the last lookup's reply had */
	unsigned prefetch;           /* and how many entries beyond its own */
};

struct directory *directory_create(void)
{
	return calloc(1, sizeof(struct directory));
}

void directory_free(struct directory *directory)
{
	HASH_CLEAR(hh, directory->by_name);
	for (size_t i = 0; i < directory->list_size; i++)
		free(directory->list[i].entry);
	free(directory->list);
	free(directory);
}

bool directory_is_empty(const struct directory *directory)
{
	return !directory->by_name;
}

struct entry *directory_find(const struct directory *directory, const char *name)
{
	struct entry *entry;

	HASH_FIND(hh, directory->by_name, name, strlen(name), entry);
	return entry;
}

/* The index in the list of the first entry after `cookie`. */
static size_t seek(const struct directory *directory, uint64_t cookie)
{
	size_t low = 0, high = directory->list_size;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (directory->list[middle].cookie <= cookie)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first entry after `cookie`, among the next `count` entries of the list. */
static struct entry *next_within(const struct directory *directory, uint64_t cookie, size_t count)
{
	for (size_t i = seek(directory, cookie); count && i < directory->list_size; i++, count--)
		if (directory->list[i].entry)
			return directory->list[i].entry;
	return NULL;
}

struct entry *directory_next(const struct directory *directory, uint64_t cookie)
{
	return next_within(directory, cookie, SIZE_MAX);
}

static int resize_list(struct directory *directory)
{
	size_t capacity = 2 * directory->list_size + 4;
	struct listed *list = reallocarray(directory->list, capacity, sizeof(*list));

	if (!list)
		return -ENOMEM;
	directory->list = list;
	directory->list_capacity = capacity;
	return 0;
}

static bool has_room(struct directory *directory)
{
	return directory->list_size < directory->list_capacity || !resize_list(directory);
}

static void append(struct directory *directory, struct entry *entry)
{
	entry->cookie = ++directory->last_cookie;
	directory->list[directory->list_size++] = (struct listed){ entry->cookie, entry };
}

struct entry *directory_add(struct directory *directory, const char *name)
{
	size_t size = strlen(name);
	struct entry *entry = has_room(directory) ? calloc(1, sizeof(*entry) + size + 1) : NULL;

	if (!entry)
		return NULL;
	memcpy(entry->name, name, size + 1);
	if (!hash_add(hh, directory->by_name, entry->name, size, entry)) {
		free(entry);
		return NULL;
	}
	append(directory, entry);
	return entry;
}

static void compact(struct directory *directory)
{
	size_t kept = 0;

	for (size_t i = 0; i < directory->list_size; i++)
		if (directory->list[i].entry)
			directory->list[kept++] = directory->list[i];
	directory->list_size = kept;
	resize_list(directory);
}

static void unlist(struct directory *directory, uint64_t cookie)
{
	directory->list[seek(directory, cookie - 1)].entry = NULL;
	if (HASH_COUNT(directory->by_name) < directory->list_size / 2)
		compact(directory);
}

void directory_remove(struct directory *directory, struct entry *entry)
{
	HASH_DEL(directory->by_name, entry);
	unlist(directory, entry->cookie);
	free(entry);
}

void directory_move_to_end(struct directory *directory, struct entry *entry)
{
	uint64_t old = entry->cookie;

	if (!has_room(directory))
		return;
	append(directory, entry);
	unlist(directory, old);
}

unsigned directory_prefetch_count(struct directory *directory, const struct entry *entry)
{
	unsigned count = 0;
	bool in_order;

	if (entry->cookie >= directory->sent_from && entry->cookie <= directory->sent_to)
		return 0;
	in_order = next_within(directory, directory->sent_to, PREFETCH_MAX + 1) == entry;
	directory->prefetch = in_order ? MIN(2 * directory->prefetch + 1, PREFETCH_MAX) : 0;
	directory->sent_from = directory->sent_to = entry->cookie;
	for (size_t i = seek(directory, entry->cookie),
	            end = MIN(i + directory->prefetch, directory->list_size);
	     i < end; i++) {
		directory->sent_to = directory->list[i].cookie;
		count += directory->list[i].entry != NULL;
	}
	return count;
}
