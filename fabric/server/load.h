/* Filling a pool from a file that save.h wrote. */
#pragma once

#include "fabric/server/saved_file.h"
#include "fabric/server/tree.h"

/*
 * For a tree that has only declared buffers, and whose pool has `room` bytes. `fd` stays the
 * caller's. Gives -EBADMSG for a file that is damaged or too new, -ENOSPC if it does not fit, and
 * -EEXIST if a declared buffer has one of its names. After a failure the tree may hold a part.
 */
int load_pool(struct tree *tree, uint64_t room, int fd, struct saved_header *header,
              struct error *error);
