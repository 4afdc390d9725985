#include "fabric/server/declared_path.h"

#include "fabric/base/text.h"
#include "fabric/server/names.h"

#include <errno.h>
#include <limits.h>

/* Copies the path's first name, cut to one byte more than is valid. Returns the rest, or NULL. */
static const char *take_name(const char *path, char name[NAME_MAX + 2])
{
	size_t size = strcspn(path, "/");

	snprintf(name, NAME_MAX + 2, "%.*s", (int)MIN(size, NAME_MAX + 1), path);
	return path[size] ? path + size + 1 : NULL;
}

int declared_path_check(const struct node *root, const char *path, struct error *error)
{
	int status = strlen(path) < PATH_MAX ? text_check(path) : -ENAMETOOLONG;
	const struct node *node = root;
	char name[NAME_MAX + 2];

	for (unsigned depth = 0; path && !status; depth++) {
		path = take_name(path, name);
		status = depth > DEPTH_MAX ? -ENAMETOOLONG : name_check(name);
		if (status == -EINVAL)
			return fail(error, status,
			            "no part of a name may be empty, \".\" or \"..\"");
		node = node && !status ? node_child(node, name) : NULL;
		if (node && !path)
			status = -EEXIST;
		else if (node && !node_directory(node))
			return fail(error, -ENOTDIR, "%s is not a directory", name);
		else if (node && !node_names(node)->declared)
			return fail(error, -EEXIST, "a client has made the directory %s", name);
	}
	return status ? fail(error, status, "%s", strerror(-status)) : 0;
}

static void remove_empty(struct node *directory)
{
	while (node_names(directory)->declared && !directory_count(node_directory(directory))) {
		struct node *parent = node_parent(directory);

		entry_remove(node_names(directory)->first);
		directory = parent;
	}
}

/* NULL: out of memory. */
static struct node *find_or_make(struct node *parent, const char *name)
{
	struct new_entry entry = { name, S_IFDIR | 0755, OWNER_UNSET, .gid = OWNER_UNSET };
	struct node *directory = node_child(parent, name) ?: node_create(parent, &entry);

	if (directory)
		node_names(directory)->declared = true;
	return directory;
}

struct node *declared_path_create(struct node *root, const struct new_entry *entry)
{
	struct node *parent = root, *node = root;
	struct new_entry last = *entry;
	char name[NAME_MAX + 2];

	for (const char *rest = entry->name; node && (rest = take_name(rest, name));) {
		node = find_or_make(parent, name);
		parent = node ?: parent;
	}
	last.name = name;
	if (node)
		node = node_create(parent, &last);
	else
		backing_free(entry->backing);
	if (!node)
		remove_empty(parent);
	return node;
}

void declared_path_remove(struct node *node)
{
	struct node *parent = node_parent(node);

	entry_remove(node_names(node)->first);
	remove_empty(parent);
}
