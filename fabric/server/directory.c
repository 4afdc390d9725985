#include "fabric/server/directory.h"

#include "fabric/base/util.h"

#include <errno.h>

struct listed {
	uint64_t cookie;
	struct entry *entry; /* NULL once removed */
};

struct directory {
	struct entry *by_name;
	struct listed *list; /* by cookie */
	size_t list_size, list_capacity;
	uint64_t last_cookie;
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

size_t directory_count(const struct directory *directory)
{
	return HASH_COUNT(directory->by_name);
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

struct entry *directory_next(const struct directory *directory, uint64_t cookie)
{
	for (size_t i = seek(directory, cookie); i < directory->list_size; i++)
		if (directory->list[i].entry)
			return directory->list[i].entry;
	return NULL;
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

static int compare_cookies(const void *left, const void *right)
{
	const struct listed *one = left, *other = right;

	return (one->cookie > other->cookie) - (one->cookie < other->cookie);
}

bool directory_restore(struct directory *directory)
{
	for (size_t i = 0; i < directory->list_size; i++) {
		struct entry *entry = directory->list[i].entry;

		directory->last_cookie = MAX(directory->last_cookie, entry->cookie);
		directory->list[i] = (struct listed){ entry->cookie, entry->node ? entry : NULL };
		if (!entry->node) {
			/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is there */
			HASH_DEL(directory->by_name, entry);
			free(entry);
		}
	}
	if (!directory->list_size)
		return true;
	compact(directory);
	qsort(directory->list, directory->list_size, sizeof(*directory->list), compare_cookies);
	for (size_t i = 0; i < directory->list_size; i++)
		if (directory->list[i].cookie <= (i ? directory->list[i - 1].cookie : 0))
			return false;
	return true;
}
