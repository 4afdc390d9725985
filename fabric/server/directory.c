/*
 * A directory's entries, by name and in the order they were made. Each has a cookie that only
 * grows, so a listing neither skips nor repeats an entry when others are removed meanwhile.
 */
#include "fabric/server/internal.h"

struct node *directory_find(const struct node *parent, const char *name)
{
	struct node *node;

	HASH_FIND(by_name, parent->directory->by_name, name, strlen(name), node);
	return node;
}

size_t directory_seek(const struct directory *directory, uint64_t cookie)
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

static int resize_list(struct directory *directory, size_t capacity)
{
	struct listed *list = reallocarray(directory->list, capacity, sizeof(*list));

	if (!list)
		return -ENOMEM;
	directory->list = list;
	directory->list_capacity = capacity;
	return 0;
}

/* Leaves room for one more, which a rename within the directory counts on. */
static void compact(struct directory *directory)
{
	size_t kept = 0;

	for (size_t i = 0; i < directory->list_size; i++)
		if (directory->list[i].node)
			directory->list[kept++] = directory->list[i];
	directory->list_size = kept;
	resize_list(directory, 2 * kept + 4);
}

void directory_unlink(struct node *node)
{
	struct directory *directory = node->parent->directory;

	HASH_DELETE(by_name, directory->by_name, node);
	directory->list[directory_seek(directory, node->cookie - 1)].node = NULL;
	if (HASH_CNT(by_name, directory->by_name) < directory->list_size / 2)
		compact(directory);
	if (S_ISDIR(node->mode) && !--directory->subdirectories)
		directory->height = 0;
	node_modified(node->parent);
	node_changed(node);
	node->parent = NULL;
}

static void raise_heights(const struct node *node)
{
	for (; node->parent && node->parent->directory->height <= node->directory->height;
	     node = node->parent)
		node->parent->directory->height = node->directory->height + 1;
}

int directory_link(struct node *parent, struct node *node, const char *name)
{
	struct directory *directory = parent->directory;
	char *copy = strdup(name);

	if (!copy || (directory->list_size == directory->list_capacity &&
	              resize_list(directory, 2 * directory->list_size + 4))) {
		free(copy);
		return -ENOMEM;
	}
	if (node->parent)
		directory_unlink(node);
	free(node->name);
	node->name = copy;
	if (!hash_add(by_name, directory->by_name, copy, strlen(copy), node))
		return -ENOMEM;

	node->parent = parent;
	node->cookie = ++directory->last_cookie;
	directory->list[directory->list_size++] = (struct listed){ node->cookie, node };
	if (S_ISDIR(node->mode)) {
		directory->subdirectories++;
		raise_heights(node);
	}
	node_modified(parent);
	return 0;
}

void directory_free(struct directory *directory)
{
	free(directory->list);
	free(directory);
}
