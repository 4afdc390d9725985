#include "fabric/server/tree.h"

#include "fabric/server/directory.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

#define NODES_AT_LEAST (1U << 20)
#define LINK_BYTES_MAX (256 * MIB) /* in all symbolic links */
/* A removed file is freed after one or two of these. */
#define FREE_DELAY (100 * MILLISECOND)

struct tree {
	struct buffers *buffers;
	struct node *root, *nodes; /* by id */
	uint64_t next_id, link_bytes, changes;
	struct node *removed, *removed_earlier; /* since `free_timer` last ran, and before */
	struct timer free_timer;
};

struct node {
	struct tree *tree;
	uint64_t id;
	uint32_t mode, uid, gid;
	unsigned references;
	struct timespec atime, mtime, ctime;
	struct node *parent;
	struct directory_item item; /* in the parent */
	union {
		struct buffer *buffer;
		char *target;
		struct directory *directory;
	};
	uint32_t subdirectories;
	uint32_t height; /* of a directory: at least the number of levels of directories below it */
	struct node *next_removed;
	UT_hash_handle hh;
};

uint64_t node_id(const struct node *node)
{
	return node->id;
}

uint32_t node_mode(const struct node *node)
{
	return node->mode;
}

const char *node_name(const struct node *node)
{
	return node->item.name;
}

struct node *node_parent(const struct node *node)
{
	return node->parent;
}

struct buffer *node_buffer(const struct node *node)
{
	return S_ISREG(node->mode) ? node->buffer : NULL;
}

const char *node_target(const struct node *node)
{
	return S_ISLNK(node->mode) ? node->target : NULL;
}

bool node_is_declared(const struct node *node)
{
	return S_ISREG(node->mode) && buffer_backing(node->buffer);
}

bool node_can_be_leased(const struct node *node)
{
	return node->id != ROOT_NODE && !node_is_declared(node);
}

void node_changed(struct node *node)
{
	clock_gettime(CLOCK_REALTIME, &node->ctime);
	node->tree->changes += node_can_be_leased(node);
}

void node_modified(struct node *node)
{
	node_changed(node);
	node->mtime = node->ctime;
}

struct attributes node_attributes(const struct node *node)
{
	struct attributes attributes = {
		.node = node->id,
		.mode = node->mode,
		.links = node->parent ? 1 : 0,
		.uid = node->uid,
		.gid = node->gid,
		.atime = node->atime,
		.mtime = node->mtime,
		.ctime = node->ctime,
	};

	if (S_ISDIR(node->mode)) {
		attributes.links = 2 + node->subdirectories;
	} else if (S_ISLNK(node->mode)) {
		attributes.length = attributes.reserved = strlen(node->target);
	} else {
		attributes.length = buffer_length(node->buffer);
		attributes.reserved = buffer_reserved(node->buffer);
		/* Its owner may change it at any time, and rsync must never skip it. */
		if (buffer_traits(node->buffer)->owner_changes) {
			clock_gettime(CLOCK_REALTIME, &attributes.mtime);
			attributes.ctime = attributes.mtime;
		}
	}
	return attributes;
}

void node_set_attributes(struct node *node, const struct attributes *attributes)
{
	node->mode = (node->mode & S_IFMT) | (attributes->mode & ALLPERMS);
	node->uid = attributes->uid;
	node->gid = attributes->gid;
	node->atime = attributes->atime;
	node->mtime = attributes->mtime;
	node_changed(node);
}

static struct node *node_of(struct directory_item *item)
{
	return item ? CONTAINER_OF(item, struct node, item) : NULL;
}

bool node_is_empty(const struct node *parent)
{
	return directory_is_empty(parent->directory);
}

struct node *node_child(const struct node *parent, const char *name)
{
	return node_of(directory_find(parent->directory, name));
}

struct node *node_next_child(const struct node *parent, uint64_t *cookie)
{
	struct directory_item *item = directory_next(parent->directory, *cookie);

	if (item)
		*cookie = item->cookie;
	return node_of(item);
}

unsigned node_prefetch_count(const struct node *node, uint64_t *cookie)
{
	*cookie = node->item.cookie;
	return directory_prefetch_count(node->parent->directory, &node->item);
}

static bool make_body(struct node *node, const struct new_entry *entry)
{
	if (S_ISDIR(node->mode))
		return (node->directory = directory_create());
	if (S_ISREG(node->mode))
		return (node->buffer = buffer_create(node->tree->buffers, entry->backing));
	node->target = strdup(entry->target);
	node->tree->link_bytes += node->target ? strlen(node->target) : 0;
	return node->target;
}

static void node_free(struct node *node)
{
	if (node->hh.tbl)
		HASH_DEL(node->tree->nodes, node);
	if (S_ISREG(node->mode)) {
		buffer_discard(node->buffer);
	} else if (S_ISLNK(node->mode)) {
		node->tree->link_bytes -= strlen(node->target);
		free(node->target);
	} else if (node->directory) {
		directory_free(node->directory);
	}
	free(node->item.name);
	free(node);
}

/* Makes a node that has no name. */
static struct node *node_new(struct tree *tree, uint64_t id, const struct new_entry *entry)
{
	struct node *node = malloc(sizeof(*node));

	if (node)
		*node = (struct node){ tree,       id,         entry->mode,
			               entry->uid, entry->gid, .references = 0 };
	if (!node || !make_body(node, entry)) {
		backing_free(entry->backing);
		free(node);
		return NULL;
	}
	node_modified(node);
	node->atime = node->mtime;
	if (hash_add(hh, tree->nodes, &node->id, sizeof(node->id), node))
		return node;
	node_free(node);
	return NULL;
}

void node_get(struct node *node)
{
	node->references++;
}

void node_put(struct node *node)
{
	if (--node->references || node->parent)
		return;
	buffers_tidy_later(node->tree->buffers);
	node_free(node);
}

static void leave_parent(struct node *node)
{
	struct node *parent = node->parent;

	directory_remove(parent->directory, &node->item);
	if (S_ISDIR(node->mode) && !--parent->subdirectories)
		parent->height = 0;
	node_modified(parent);
	node_changed(node);
	node->parent = NULL;
	if (S_ISREG(node->mode) && !node_is_declared(node))
		generation_next(buffer_generation(node->buffer));
}

/* Gives the node this name, which must be free, in place of any that it has. */
static int enter_parent(struct node *node, struct node *parent, const char *name)
{
	char *copy = directory_reserve(parent->directory) ? NULL : strdup(name);

	if (!copy)
		return -ENOMEM;
	if (node->parent)
		leave_parent(node);
	if (directory_add(parent->directory, &node->item, copy))
		return -ENOMEM;
	node->parent = parent;
	node_modified(parent);
	if (!S_ISDIR(node->mode))
		return 0;
	parent->subdirectories++;
	for (; node->parent && node->parent->height <= node->height; node = node->parent)
		node->parent->height = node->height + 1;
	return 0;
}

static int check_depth(const struct node *parent, uint32_t height, struct error *advice)
{
	for (; parent; parent = parent->parent)
		height++;
	return height <= DEPTH_MAX
	               ? 0
	               : fail(advice, -ENAMETOOLONG, "directories may be %d deep", DEPTH_MAX);
}

int node_check_create(struct node *parent, const struct new_entry *entry, struct error *advice)
{
	struct tree *tree = parent->tree;

	if (!buffers_pool(tree->buffers))
		return fail(advice, -EPERM,
		            "cannot create %s: start the peer with --pool SIZE to allow it",
		            entry->name);
	if (tree_count(tree) >= tree_limit(tree) || tree->link_bytes >= LINK_BYTES_MAX)
		tree_free_removed(tree);
	if (tree_count(tree) >= tree_limit(tree))
		return fail(advice, -ENOSPC, "the peer has its limit of %" PRIu64 " files",
		            tree_limit(tree));
	switch (entry->mode & S_IFMT) {
	case S_IFREG:
		return 0;
	case S_IFDIR:
		return check_depth(parent, 0, advice);
	case S_IFLNK:
		if (!entry->target || !*entry->target || strlen(entry->target) >= PATH_MAX)
			return -EINVAL;
		return tree->link_bytes < LINK_BYTES_MAX ? 0 : -ENOSPC;
	default:
		return -EPERM;
	}
}

struct node *node_create(struct node *parent, const struct new_entry *entry)
{
	struct node *node = node_new(parent->tree, parent->tree->next_id++, entry);

	if (!node || !enter_parent(node, parent, entry->name))
		return node;
	node_free(node);
	return NULL;
}

/*
 * A mount looks a name up and opens it in two steps. A program that replaces a file atomically
 * expects its readers never to miss it, and O_CREAT must not fail for a removal in between. So the
 * freeing of a file or link is deferred.
 */
void node_remove(struct node *node)
{
	struct tree *tree = node->tree;

	leave_parent(node);
	node_get(node);
	if (S_ISDIR(node->mode) || node_is_declared(node)) {
		node_put(node);
		return;
	}
	LL_PREPEND2(tree->removed, node, next_removed);
	timer_ensure(&tree->free_timer, FREE_DELAY);
}

int node_check_move(const struct node *node, const struct node *parent, struct error *advice)
{
	return S_ISDIR(node->mode) ? check_depth(parent, node->height, advice) : 0;
}

int node_move(struct node *node, struct node *parent, const char *name)
{
	struct node *replaced = node_child(parent, name);
	uint64_t generation = 0;
	int status;

	if (replaced && S_ISREG(replaced->mode))
		generation = buffer_generation(replaced->buffer)->value + 1;
	if (replaced)
		node_remove(replaced);
	status = enter_parent(node, parent, name);
	/* Renaming a new file over the old is how many programs publish, so the count goes on in
	 * it. */
	if (S_ISREG(node->mode))
		generation_raise(buffer_generation(node->buffer), generation);
	return status;
}

static void on_free_timer(void *context)
{
	struct tree *tree = context;

	while (tree->removed_earlier) {
		struct node *node = tree->removed_earlier;

		tree->removed_earlier = node->next_removed;
		node_put(node);
	}
	tree->removed_earlier = tree->removed;
	tree->removed = NULL;
	if (tree->removed_earlier)
		timer_start(&tree->free_timer, FREE_DELAY);
}

bool tree_free_removed(struct tree *tree)
{
	bool any = tree->removed || tree->removed_earlier;

	while (tree->removed || tree->removed_earlier)
		on_free_timer(tree);
	return any;
}

struct tree *tree_create(struct loop *loop, struct buffers *buffers, uint64_t first_id)
{
	struct tree *tree = malloc(sizeof(*tree));

	if (!tree)
		return NULL;
	*tree = (struct tree){ .buffers = buffers, .next_id = first_id };
	timer_init(&tree->free_timer, loop, on_free_timer, tree);
	tree->root =
		node_new(tree, ROOT_NODE,
	                 &(struct new_entry){
				 .mode = S_IFDIR | 0755, .uid = OWNER_UNSET, .gid = OWNER_UNSET });
	if (tree->root)
		return tree;
	free(tree);
	return NULL;
}

void tree_destroy(struct tree *tree)
{
	if (!tree)
		return;
	/* A directory's table is reached through its children, so those go second. */
	for (struct node *node = tree->nodes; node; node = node->hh.next) {
		if (S_ISDIR(node->mode)) {
			directory_free(node->directory);
			node->directory = NULL;
		}
	}
	while (tree->nodes)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		node_free(tree->nodes);
	timer_stop(&tree->free_timer);
	free(tree);
}

struct node *tree_root(const struct tree *tree)
{
	return tree->root;
}

struct node *tree_find(const struct tree *tree, uint64_t id)
{
	struct node *node;

	HASH_FIND(hh, tree->nodes, &id, sizeof(id), node);
	return node;
}

uint64_t tree_count(const struct tree *tree)
{
	return HASH_COUNT(tree->nodes) - 1;
}

uint64_t tree_limit(const struct tree *tree)
{
	return MAX(NODES_AT_LEAST, pool_size(buffers_pool(tree->buffers)) / (4 * KIB));
}

uint64_t tree_changes(const struct tree *tree)
{
	return tree->changes;
}
