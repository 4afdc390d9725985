/* The names of a peer's nodes. A directory has one, and any other node any number. */
#pragma once

#include "fabric/server/tree.h"

#define DEPTH_MAX 1024

/* The node that has that name in a directory, or NULL. */
struct node *node_child(const struct node *parent, const char *name);
/* Its first name, or its last, from the top. A long one loses its start. NULL: out of memory. */
char *node_path(const struct node *node);

/* Whether the limits allow the entry. May set `advice`. */
int node_check_create(struct node *parent, const struct new_entry *entry, struct error *advice);
/* NULL: out of memory. */
struct node *node_create(struct node *parent, const struct new_entry *entry);
/* Gives a node that is no directory one more name, which must be free. */
int node_link(struct node *node, struct node *parent, const char *name);
/* Makes an entry that has its parent, and is no node's name yet, this one's. */
void entry_attach(struct entry *entry, struct node *node);
/* Frees the entry. A directory must be empty. */
void entry_remove(struct entry *entry);

/* Whether the node may go under `parent`. May set `advice`. */
int node_check_move(const struct node *node, const struct node *parent, struct error *advice);
/* Gives the entry's node this name in its place, and takes it from any other that has it. */
int entry_move(struct entry *entry, struct node *parent, const char *name);
void entries_exchange(struct entry *one, struct entry *other);
