/*
 * The paths of declared buffers. Their directories are made for them, and go with the last. Clients
 * can neither lease those nor change their entries, so a program adds and withdraws buffers without
 * waiting.
 */
#pragma once

#include "fabric/server/tree.h"

/* Whether `path` is valid and free. */
int declared_path_check(const struct node *root, const char *path, struct error *error);
/* As node_create(), where the entry's name is such a path. */
struct node *declared_path_create(struct node *root, const struct new_entry *entry);
/* Removes its name, and the directories that are then empty. */
void declared_path_remove(struct node *node);
