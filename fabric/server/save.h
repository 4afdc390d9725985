/* Writing a pool's tree to a file. Declared buffers and nodes with no name are left out. */
#pragma once

#include "fabric/server/saved_file.h"
#include "fabric/server/tree.h"

/* The nodes below the root that would be saved, and the memory that they have. */
struct pool_totals {
	uint64_t files, bytes;
	char text[64]; /* as in "2 files with 8192 bytes" */
};

struct pool_totals save_totals(const struct tree *tree);

/* No client may be able to write, and no buffer may be zeroing. `fd` stays the caller's. */
int save_pool(const struct tree *tree, int fd, struct saved_header *header, struct error *error);
