#include "fabric/server/tree.h"

#include <errno.h>
#include <inttypes.h>

#define NODES_AT_LEAST (1U << 20)
#define LINK_BYTES_MAX (256 * MIB) /* in all symbolic links */
/* A removed file is freed after one or two of these. */
#define FREE_DELAY (100 * MILLISECOND)

struct tree {
	struct buffers *buffers;
	struct node *root, *nodes; /* by id */
	uint64_t next_id, link_bytes, xattr_bytes;
	uint64_t further_names;                 /* beyond each node's first */
	struct node *removed, *removed_earlier; /* since `free_timer` last ran, and before */
	struct timer free_timer;
	struct tree_watcher watcher;
	struct node *changed, *current;
};

struct node {
	struct tree *tree;
	uint64_t id;
	uint32_t mode, uid, gid;
	unsigned references;
	struct timespec atime, mtime, ctime;
	uint64_t outdated_grant;
	struct node_names names;
	struct node_leases leases;
	struct xattrs xattrs;
	union {
		struct buffer *buffer;
		char *target;
		struct directory *directory;
		uint32_t device;
	};
	struct node *next_removed;
	struct node *changed_prev, *changed_next; /* NULL unless it is on that list */
	bool xattrs_changed;
	UT_hash_handle hh;
};

struct tree *node_tree(const struct node *node)
{
	return node->tree;
}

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
	if (node->names.first)
		return node->names.first->name;
	return node->names.last_path ?: "a file with no name";
}

struct node *node_parent(const struct node *node)
{
	return node->names.first ? node->names.first->parent : NULL;
}

struct buffer *node_buffer(const struct node *node)
{
	return S_ISREG(node->mode) ? node->buffer : NULL;
}

struct directory *node_directory(const struct node *node)
{
	return S_ISDIR(node->mode) ? node->directory : NULL;
}

const char *node_target(const struct node *node)
{
	return S_ISLNK(node->mode) ? node->target : NULL;
}

bool node_is_declared(const struct node *node)
{
	return S_ISREG(node->mode) && buffer_backing(node->buffer);
}

struct node_leases *node_leases(const struct node *node)
{
	return (struct node_leases *)&node->leases;
}

static bool is_watched(const struct node *node)
{
	return node->tree->watcher.context && !node_is_declared(node);
}

static void note_change(void *context)
{
	struct node *node = context;

	if (node->changed_prev || !is_watched(node))
		return;
	DL_APPEND2(node->tree->changed, node, changed_prev, changed_next);
	node->tree->watcher.changed(node->tree->watcher.context);
}

static void note_name(const struct entry *entry, const struct node *node)
{
	const struct tree_watcher *watcher = &entry->node->tree->watcher;

	if (is_watched(entry->node))
		watcher->named(watcher->context, entry, node);
}

static void forget_change(struct node *node)
{
	if (node->changed_prev)
		DL_DELETE2(node->tree->changed, node, changed_prev, changed_next);
	node->changed_prev = NULL;
	node->xattrs_changed = false;
}

void node_changed(struct node *node)
{
	clock_gettime(CLOCK_REALTIME, &node->ctime);
	note_change(node);
}

void node_modified(struct node *node)
{
	node_changed(node);
	node->mtime = node->ctime;
}

void node_written(struct node *node)
{
	node_remove_xattr(node, "security.capability");
	node_modified(node);
}

void node_outdate_writes(struct node *node, uint64_t grant)
{
	node->outdated_grant = MAX(node->outdated_grant, grant);
}

bool node_is_outdated_write(const struct node *node, uint64_t grant)
{
	return grant && grant <= node->outdated_grant;
}

struct attributes node_attributes(const struct node *node)
{
	struct attributes attributes = {
		.node = node->id,
		.mode = node->mode,
		.links = node->names.count,
		.uid = node->uid,
		.gid = node->gid,
		.atime = node->atime,
		.mtime = node->mtime,
		.ctime = node->ctime,
		.xattrs = node->xattrs.count,
	};

	if (S_ISDIR(node->mode)) {
		attributes.links = 2 + node->names.subdirectories;
	} else if (S_ISLNK(node->mode)) {
		attributes.length = strlen(node->target);
	} else if (is_special_type(node->mode)) {
		attributes.device = node->device;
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

void node_restore_attributes(struct node *node, const struct attributes *attributes)
{
	node_set_attributes(node, attributes);
	node->ctime = attributes->ctime;
}

const struct xattrs *node_xattrs(const struct node *node)
{
	return &node->xattrs;
}

/* `before` is what its extended attributes took, and `status` that of changing them. */
static int note_xattrs(struct node *node, uint64_t before, int status)
{
	node->tree->xattr_bytes += node->xattrs.bytes - before;
	node->xattrs_changed |= !status && is_watched(node);
	if (!status)
		node_changed(node);
	return status;
}

static int set_xattr(struct node *node, const char *name, struct byte_string value, uint64_t limit)
{
	uint64_t before = node->xattrs.bytes, room = limit - MIN(node->tree->xattr_bytes, limit);

	return note_xattrs(node, before, xattrs_set(&node->xattrs, name, value, room));
}

int node_set_xattr(struct node *node, const char *name, struct byte_string value)
{
	return set_xattr(node, name, value, XATTR_BYTES_MAX);
}

int node_restore_xattr(struct node *node, const char *name, struct byte_string value)
{
	return set_xattr(node, name, value, OFFSET_MAX);
}

int node_remove_xattr(struct node *node, const char *name)
{
	uint64_t before = node->xattrs.bytes;

	return note_xattrs(node, before, xattrs_remove(&node->xattrs, name));
}

static bool make_body(struct node *node, const struct new_entry *entry)
{
	if (S_ISDIR(node->mode))
		return (node->directory = directory_create());
	if (S_ISREG(node->mode))
		return (node->buffer = buffer_create(node->tree->buffers, entry->backing, node));
	if (is_special_type(node->mode)) {
		node->device = S_ISCHR(node->mode) || S_ISBLK(node->mode) ? entry->device : 0;
		return true;
	}
	node->target = strdup(entry->target);
	node->tree->link_bytes += node->target ? strlen(node->target) : 0;
	return node->target;
}

static void node_free(struct node *node)
{
	forget_change(node);
	if (node == node->tree->current)
		tree_advance(node->tree);
	if (node->hh.tbl)
		HASH_DEL(node->tree->nodes, node);
	if (S_ISREG(node->mode)) {
		buffer_discard(node->buffer);
	} else if (S_ISLNK(node->mode)) {
		node->tree->link_bytes -= strlen(node->target);
		free(node->target);
	} else if (S_ISDIR(node->mode)) {
		directory_free(node->directory);
	}
	node->tree->xattr_bytes -= node->xattrs.bytes;
	xattrs_free(&node->xattrs);
	free(node->names.last_path);
	free(node);
}

struct node *node_new_as(struct tree *tree, uint64_t id, const struct new_entry *entry)
{
	struct node *node = malloc(sizeof(*node));

	if (node)
		*node = (struct node){ tree,       id,         entry->mode,
			               entry->uid, entry->gid, .references = 1 };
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

struct node *node_new(struct tree *tree, const struct new_entry *entry)
{
	return node_new_as(tree, tree->next_id++, entry);
}

void node_get(struct node *node)
{
	node->references++;
}

void node_put(struct node *node)
{
	if (--node->references || node->names.count)
		return;
	buffers_tidy_later(node->tree->buffers);
	node_free(node);
}

void node_put_later(struct node *node)
{
	LL_PREPEND2(node->tree->removed, node, next_removed);
	timer_ensure(&node->tree->free_timer, FREE_DELAY);
}

struct node_names *node_names(const struct node *node)
{
	return (struct node_names *)&node->names;
}

void node_add_name(struct node *node, struct entry *entry)
{
	entry->node = node;
	DL_APPEND(node->names.first, entry);
	node->tree->further_names += node->names.count++ > 0;
	note_name(entry, node);
}

void node_drop_name(struct entry *entry)
{
	struct node *node = entry->node;

	note_name(entry, NULL);
	DL_DELETE(node->names.first, entry);
	node->tree->further_names -= --node->names.count > 0;
	entry->node = NULL;
}

int tree_check_room(struct tree *tree, const char *target, struct error *advice)
{
	if (tree_count(tree) >= tree_limit(tree) || tree->link_bytes >= LINK_BYTES_MAX)
		tree_free_removed(tree);
	if (tree_count(tree) >= tree_limit(tree))
		return fail(advice, -ENOSPC, "the peer has its limit of %" PRIu64 " files",
		            tree_limit(tree));
	return target && tree->link_bytes >= LINK_BYTES_MAX ? -ENOSPC : 0;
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
	tree->root = node_new_as(tree, ROOT_NODE,
	                         &(struct new_entry){ .mode = S_IFDIR | 0755,
	                                              .uid = OWNER_UNSET,
	                                              .gid = OWNER_UNSET });
	if (tree->root)
		return tree;
	free(tree);
	return NULL;
}

void tree_destroy(struct tree *tree)
{
	if (!tree)
		return;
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
	return HASH_COUNT(tree->nodes) - 1 + tree->further_names;
}

uint64_t tree_limit(const struct tree *tree)
{
	return MAX(NODES_AT_LEAST, pool_size(buffers_pool(tree->buffers)) / (4 * KIB));
}

bool tree_has_pool(const struct tree *tree)
{
	return pool_volume(buffers_pool(tree->buffers)) || pool_size(buffers_pool(tree->buffers));
}

void tree_watch(struct tree *tree, struct tree_watcher watcher)
{
	tree->watcher = watcher;
	buffers_watch(tree->buffers, note_change);
}

struct node *tree_take_changed(struct tree *tree, bool *xattrs)
{
	struct node *node = tree->changed;

	if (node) {
		*xattrs = node->xattrs_changed;
		forget_change(node);
	}
	return node;
}

void tree_rewind(struct tree *tree)
{
	tree->current = tree->nodes;
}

struct node *tree_current(const struct tree *tree)
{
	return tree->current;
}

void tree_advance(struct tree *tree)
{
	tree->current = tree->current->hh.next;
}
