/* A peer's files, directories and symbolic links: their names, attributes and lifetimes. */
#pragma once

#include "fabric/control/types.h"
#include "fabric/server/buffer.h"

#define DEPTH_MAX 1024

struct tree;
struct node;

/* Has a root. Other nodes are numbered from `first_id`. */
struct tree *tree_create(struct loop *loop, struct buffers *buffers, uint64_t first_id);
/* Frees every node, whatever refers to it. */
void tree_destroy(struct tree *tree);

struct node *tree_root(const struct tree *tree);
struct node *tree_find(const struct tree *tree, uint64_t id);
/* How many nodes there are beside the root, and how many there may be. */
uint64_t tree_count(const struct tree *tree);
uint64_t tree_limit(const struct tree *tree);
/* A count of the changes to nodes that can be leased. */
uint64_t tree_changes(const struct tree *tree);

/*
 * A removed file is freed only after a delay, so that a client that has just looked it up can open
 * it. This frees them now, and returns whether there were any.
 */
bool tree_free_removed(struct tree *tree);

struct new_entry {
	const char *name; /* valid, and free in the parent */
	uint32_t mode, uid, gid;
	const char *target;      /* of a symbolic link */
	struct backing *backing; /* of a declared file, which takes it even if this fails */
};

/* Whether the limits allow the entry. May set `advice`. */
int node_check_create(struct node *parent, const struct new_entry *entry, struct error *advice);
/* NULL: out of memory. */
struct node *node_create(struct node *parent, const struct new_entry *entry);
/* Takes its name. A directory must be empty. */
void node_remove(struct node *node);
/* Whether the node may go under `parent`. May set `advice`. */
int node_check_move(const struct node *node, const struct node *parent, struct error *advice);
/* Gives the node this name, and removes any other that has it. */
int node_move(struct node *node, struct node *parent, const char *name);

/* A reference keeps a node that has no name. */
void node_get(struct node *node);
void node_put(struct node *node);

uint64_t node_id(const struct node *node);
uint32_t node_mode(const struct node *node);
/* Its last name, if it has been removed. */
const char *node_name(const struct node *node);
/* NULL for the root, and once removed. */
struct node *node_parent(const struct node *node);
/* These two are NULL for a node of another type. */
struct buffer *node_buffer(const struct node *node);
const char *node_target(const struct node *node);
/* Whether it is a file that the peer declared, which clients cannot remove. */
bool node_is_declared(const struct node *node);
/* Whether only clients' requests change it, as a lease needs. */
bool node_can_be_leased(const struct node *node);

struct attributes node_attributes(const struct node *node);
/* Takes the permissions, owner, atime and mtime of `attributes`. */
void node_set_attributes(struct node *node, const struct attributes *attributes);
/* Set ctime, or mtime and ctime, to now. */
void node_changed(struct node *node);
void node_modified(struct node *node);

/* For a directory. */
bool node_is_empty(const struct node *parent);
struct node *node_child(const struct node *parent, const char *name);
/* The first child after `*cookie`, which becomes that child's. Or NULL. */
struct node *node_next_child(const struct node *parent, uint64_t *cookie);
/* As directory_prefetch_count(). They follow `*cookie`, which becomes the node's. */
unsigned node_prefetch_count(const struct node *node, uint64_t *cookie);
