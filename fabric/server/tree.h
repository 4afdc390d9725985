/* A peer's nodes: their attributes, their contents and their lifetimes. names.h gives them names.
 */
#pragma once

#include "fabric/control/types.h"
#include "fabric/server/buffer.h"
#include "fabric/server/directory.h"
#include "fabric/server/xattrs.h"

#define XATTR_BYTES_MAX (256 * MIB) /* of all nodes */

struct tree;
struct node;

/* Has a root. Other nodes are numbered from `first_id`. */
struct tree *tree_create(struct loop *loop, struct buffers *buffers, uint64_t first_id);
/* Frees every node, whatever refers to it. */
void tree_destroy(struct tree *tree);

struct node *tree_root(const struct tree *tree);
struct node *tree_find(const struct tree *tree, uint64_t id);
/* How many nodes and further names there are beside the root, and how many there may be. */
uint64_t tree_count(const struct tree *tree);
uint64_t tree_limit(const struct tree *tree);
bool tree_has_pool(const struct tree *tree);

/*
 * A removed file is freed only after a delay, so that a client that has just looked it up can open
 * it. This frees them now, and returns whether there were any.
 */
bool tree_free_removed(struct tree *tree);

/* Whether there is room for one more node or name, or also for that target. May set `advice`. */
int tree_check_room(struct tree *tree, const char *target, struct error *advice);

struct new_entry {
	const char *name; /* valid, and free in the parent */
	uint32_t mode, uid, gid;
	const char *target;      /* of a symbolic link */
	struct backing *backing; /* of a declared file, which takes it even if this fails */
	uint32_t device;
};

/* Makes a node with no name, and with one reference for the caller. NULL: out of memory. */
struct node *node_new(struct tree *tree, const struct new_entry *entry);
/* A reference keeps a node that has no name. */
void node_get(struct node *node);
void node_put(struct node *node);
/* The same, after the delay of tree_free_removed(). Due only once, when its last name has gone. */
void node_put_later(struct node *node);

/* What names.c keeps for each node. */
struct node_names {
	struct entry *first;
	uint32_t count;
	bool linkable;   /* it was made with no name, and has never had one */
	char *last_path; /* from malloc(), if it was open when it lost its last name */
	bool declared;   /* a directory that was made for declared buffers */
	uint32_t subdirectories;
	uint32_t height; /* of a directory: at least the number of levels of directories below it */
};

struct node_names *node_names(const struct node *node);
/* These set the entry's `node`, and keep the counts. */
void node_add_name(struct node *node, struct entry *entry);
void node_drop_name(struct entry *entry);

/* What leases.c keeps for each node. */
struct node_leases {
	struct lease_record *first;
	uint64_t quiet_until; /* before which only `changer` gets a new one */
	uint64_t changer;     /* a holder's number, or 0 */
};

struct node_leases *node_leases(const struct node *node);

struct tree *node_tree(const struct node *node);
uint64_t node_id(const struct node *node);
uint32_t node_mode(const struct node *node);
/* One of its names, for a message. */
const char *node_name(const struct node *node);
/* The directory of its first name. NULL for the root, and once removed. */
struct node *node_parent(const struct node *node);
/* These three are NULL for a node of another type. */
struct buffer *node_buffer(const struct node *node);
struct directory *node_directory(const struct node *node);
const char *node_target(const struct node *node);
/* Whether it is a file that the peer declared, which clients cannot remove. */
bool node_is_declared(const struct node *node);

struct attributes node_attributes(const struct node *node);
/* Takes the permissions, owner, atime and mtime of `attributes`. */
void node_set_attributes(struct node *node, const struct attributes *attributes);
/* The same, and takes ctime too. */
void node_restore_attributes(struct node *node, const struct attributes *attributes);
/* Set ctime, or mtime and ctime, to now. */
void node_changed(struct node *node);
void node_modified(struct node *node);
/* The same for a change of a file's bytes, which also takes its file capabilities away. */
void node_written(struct node *node);
/* Its mtime has been set after all writes under grants up to that one, so they leave it alone. */
void node_outdate_writes(struct node *node, uint64_t grant);
bool node_is_outdated_write(const struct node *node, uint64_t grant);

const struct xattrs *node_xattrs(const struct node *node);
/* As in xattrs.h. They set ctime. */
int node_set_xattr(struct node *node, const char *name, struct byte_string value);
/* The same without the tree's limit, which a journal may pass on the way to its last state. */
int node_restore_xattr(struct node *node, const char *name, struct byte_string value);
int node_remove_xattr(struct node *node, const char *name);

/* For a volume's journal. Declared buffers are left out of the changes. */

struct tree_watcher {
	/* tree_take_changed() has something to give. */
	void (*changed)(void *context);
	/* The entry now leads to `node`, or with NULL to none. */
	void (*named)(void *context, const struct entry *entry, const struct node *node);
	void *context;
};

void tree_watch(struct tree *tree, struct tree_watcher watcher);
/* A node that has changed since it was last taken, or NULL; and whether its extended attributes
 * have. */
struct node *tree_take_changed(struct tree *tree, bool *xattrs);

/* One walk over all nodes, oldest first, which may be made and freed meanwhile. */
void tree_rewind(struct tree *tree);
/* NULL at the end. */
struct node *tree_current(const struct tree *tree);
void tree_advance(struct tree *tree);

/* As node_new(), with an id that no node has. */
struct node *node_new_as(struct tree *tree, uint64_t id, const struct new_entry *entry);
