#include "fabric/server/names.h"

#include <errno.h>
#include <limits.h>

struct node *node_child(const struct node *parent, const char *name)
{
	const struct entry *entry = directory_find(node_directory(parent), name);

	return entry ? entry->node : NULL;
}

char *node_path(const struct node *node)
{
	char path[PATH_MAX], *start = path + sizeof(path);

	if (!node_parent(node))
		return strdup(node_names(node)->last_path ?: "");
	for (char after = '\0'; node_parent(node); node = node_parent(node), after = '/') {
		size_t size = strlen(node_name(node));

		if (size >= (size_t)(start - path))
			break;
		start -= size + 1;
		memcpy(start, node_name(node), size);
		start[size] = after;
	}
	return strdup(start);
}

static int check_depth(const struct node *parent, uint32_t height, struct error *advice)
{
	for (; parent; parent = node_parent(parent))
		height++;
	return height <= DEPTH_MAX
	               ? 0
	               : fail(advice, -ENAMETOOLONG, "directories may be %d deep", DEPTH_MAX);
}

int node_check_create(struct node *parent, const struct new_entry *entry, struct error *advice)
{
	struct tree *tree = node_tree(parent);
	const char *target = S_ISLNK(entry->mode) ? entry->target ?: "" : NULL;

	if (!tree_has_pool(tree))
		return fail(advice, -EPERM,
		            "cannot create %s: start the peer with --pool SIZE to allow it",
		            *entry->name ? entry->name : "a file");
	if (target && (!*target || strlen(target) >= PATH_MAX))
		return -EINVAL;
	if (S_ISDIR(entry->mode))
		return tree_check_room(tree, NULL, advice) ?: check_depth(parent, 0, advice);
	if (!target && !S_ISREG(entry->mode) && !is_special_type(entry->mode))
		return -EPERM;
	return tree_check_room(tree, target, advice);
}

int node_check_move(const struct node *node, const struct node *parent, struct error *advice)
{
	for (const struct node *above = parent; above; above = node_parent(above))
		if (above == node)
			return -EINVAL;
	return node_directory(node) ? check_depth(parent, node_names(node)->height, advice) : 0;
}

void entry_attach(struct entry *entry, struct node *node)
{
	struct node *parent = entry->parent;

	node_add_name(node, entry);
	node_modified(parent);
	if (!node_directory(node))
		return;
	node_names(parent)->subdirectories++;
	for (; parent && node_names(parent)->height <= node_names(node)->height;
	     node = parent, parent = node_parent(node))
		node_names(parent)->height = node_names(node)->height + 1;
}

/* The reverse. It returns the node, and frees nothing. */
static struct node *detach(struct entry *entry)
{
	struct node_names *parent = node_names(entry->parent);
	struct node *node = entry->node;

	node_drop_name(entry);
	if (node_directory(node) && !--parent->subdirectories)
		parent->height = 0;
	node_modified(entry->parent);
	node_changed(node);
	if (node_buffer(node) && !node_is_declared(node))
		generation_next(buffer_generation(node_buffer(node)));
	return node;
}

static struct entry *add_entry(struct node *parent, const char *name)
{
	struct entry *entry = directory_add(node_directory(parent), name);

	if (entry)
		entry->parent = parent;
	return entry;
}

struct node *node_create(struct node *parent, const struct new_entry *new_entry)
{
	struct node *node = node_new(node_tree(parent), new_entry);
	struct entry *entry = node ? add_entry(parent, new_entry->name) : NULL;

	if (entry)
		entry_attach(entry, node);
	if (node)
		node_put(node);
	return entry ? node : NULL;
}

int node_link(struct node *node, struct node *parent, const char *name)
{
	struct entry *entry = add_entry(parent, name);

	if (!entry)
		return -ENOMEM;
	entry_attach(entry, node);
	node_names(node)->linkable = false;
	node_changed(node);
	return 0;
}

/*
 * A mount looks a name up and opens it in two steps. A program that replaces a file atomically
 * expects its readers never to miss it, and O_CREAT must not fail for a removal in between. So the
 * freeing of anything but a directory is deferred.
 */
static void take_name(struct entry *entry)
{
	struct node *node = entry->node;
	struct node_names *names = node_names(node);

	if (names->count == 1 && node_buffer(node) && buffer_users(node_buffer(node)))
		names->last_path = node_path(node);
	detach(entry);
	if (names->count)
		return;
	node_get(node);
	(node_directory(node) || node_is_declared(node) ? node_put : node_put_later)(node);
}

void entry_remove(struct entry *entry)
{
	take_name(entry);
	directory_remove(node_directory(entry->parent), entry);
}

static uint64_t generation_of(const struct node *node)
{
	return node_buffer(node) ? buffer_generation(node_buffer(node))->value : 0;
}

/* Renaming a new file over the old is how many programs publish, so the count goes on in it. */
static void take_up_count(struct node *node, uint64_t generation)
{
	if (node_buffer(node))
		generation_raise(buffer_generation(node_buffer(node)), generation + 1);
}

int entry_move(struct entry *entry, struct node *parent, const char *name)
{
	struct entry *target = directory_find(node_directory(parent), name);
	uint64_t generation = target ? generation_of(target->node) : 0;

	if (target) {
		take_name(target);
		directory_move_to_end(node_directory(parent), target);
	} else if (!(target = add_entry(parent, name))) {
		return -ENOMEM;
	}
	entry_attach(target, detach(entry));
	directory_remove(node_directory(entry->parent), entry);
	take_up_count(target->node, generation);
	return 0;
}

void entries_exchange(struct entry *one, struct entry *other)
{
	uint64_t generation = MAX(generation_of(one->node), generation_of(other->node));
	struct node *first = detach(one), *second = detach(other);

	entry_attach(one, second);
	entry_attach(other, first);
	take_up_count(first, generation);
	take_up_count(second, generation);
}
