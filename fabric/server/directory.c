#include "fabric/server/directory.h"

#include "fabric/base/util.h"

#include <errno.h>

#define PREFETCH_MAX 64

struct listed {
	uint64_t cookie;
	struct directory_item *item; /* NULL once removed */
};

struct directory {
	struct directory_item *by_name;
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
	free(directory->list);
	free(directory);
}

bool directory_is_empty(const struct directory *directory)
{
	return !directory->by_name;
}

struct directory_item *directory_find(const struct directory *directory, const char *name)
{
	struct directory_item *item;

	HASH_FIND(hh, directory->by_name, name, strlen(name), item);
	return item;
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

/* The first item after `cookie`, among the next `count` entries of the list. */
static struct directory_item *next_within(const struct directory *directory, uint64_t cookie,
                                          size_t count)
{
	for (size_t i = seek(directory, cookie); count && i < directory->list_size; i++, count--)
		if (directory->list[i].item)
			return directory->list[i].item;
	return NULL;
}

struct directory_item *directory_next(const struct directory *directory, uint64_t cookie)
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

int directory_reserve(struct directory *directory)
{
	return directory->list_size < directory->list_capacity ? 0 : resize_list(directory);
}

int directory_add(struct directory *directory, struct directory_item *item, char *name)
{
	free(item->name);
	item->name = name;
	if (!hash_add(hh, directory->by_name, name, strlen(name), item))
		return -ENOMEM;
	item->cookie = ++directory->last_cookie;
	directory->list[directory->list_size++] = (struct listed){ item->cookie, item };
	return 0;
}

static void compact(struct directory *directory)
{
	size_t kept = 0;

	for (size_t i = 0; i < directory->list_size; i++)
		if (directory->list[i].item)
			directory->list[kept++] = directory->list[i];
	directory->list_size = kept;
	resize_list(directory);
}

void directory_remove(struct directory *directory, struct directory_item *item)
{
	HASH_DEL(directory->by_name, item);
	directory->list[seek(directory, item->cookie - 1)].item = NULL;
	if (HASH_COUNT(directory->by_name) < directory->list_size / 2)
		compact(directory);
}

unsigned directory_prefetch_count(struct directory *directory, const struct directory_item *item)
{
	unsigned count = 0;
	bool in_order;

	if (item->cookie >= directory->sent_from && item->cookie <= directory->sent_to)
		return 0;
	in_order = next_within(directory, directory->sent_to, PREFETCH_MAX + 1) == item;
	directory->prefetch = in_order ? MIN(2 * directory->prefetch + 1, PREFETCH_MAX) : 0;
	directory->sent_from = directory->sent_to = item->cookie;
	for (size_t i = seek(directory, item->cookie),
	            end = MIN(i + directory->prefetch, directory->list_size);
	     i < end; i++) {
		directory->sent_to = directory->list[i].cookie;
		count += directory->list[i].item != NULL;
	}
	return count;
}
