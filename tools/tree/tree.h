/*
 * Copying a tree to, from or between peers, for `dmafs cp -r` and `dmafs job`.
 *
 * One process lists the source and makes the directories. The data is then in pieces, which any
 * processes may copy in any order. The first then adds the links and the directories' attributes.
 * Files are written in place and cut to length last, as by `dmafs cp`.
 *
 * Functions that return int give 0, or a negative errno with `error` set.
 */
#pragma once

#include "fabric/library/program.h"

/* The top of a tree. Other paths are relative to it, and "" is the top itself. */
struct side {
	struct dmafs_peer *peer; /* NULL if it is local */
	const char *top;
	dev_t forbidden; /* a local filesystem that nothing may be written to, or 0 */
};

struct tree_copy {
	struct dmafs_client *client;
	struct side from, to;
};

struct item {
	char *path;
	char *target; /* of a symbolic link; for a file, an earlier path to it; or NULL */
	uint32_t mode;
	uint64_t size;
	struct timespec mtime;
	uint64_t device, inode; /* 0 unless it is a file with several names */
};

/* A small file, or a part of a large one. */
struct piece_of_work {
	struct item item; /* whose strings it borrows */
	uint64_t offset, size;
	bool fresh; /* a part of a file that was not there, so zeros need not be written */
};

/* Starts out zeroed. */
struct plan {
	struct item *items; /* each directory before what is in it */
	size_t count;
	uint64_t files, bytes;
	struct piece_of_work *pieces; /* from plan_prepare() */
	size_t piece_count;
	bool keeps_top; /* the destination was there, and keeps its attributes */
};

/* plan.c */
int plan_make(struct plan *plan, const struct tree_copy *copy, struct error *error);
int plan_prepare(struct plan *plan, const struct tree_copy *copy, struct error *error);
int plan_finish(const struct plan *plan, const struct tree_copy *copy, struct error *error);
void plan_free(struct plan *plan);

/* pieces.c. Copies several at a time, and meanwhile tells `report` how many bytes it has moved. */
int pieces_copy(const struct tree_copy *copy, const struct piece_of_work *pieces, size_t count,
                void (*report)(void *context, uint64_t moved), void *context, struct error *error);

/* side.c: the same calls, on a peer or here. */

struct opened {
	const struct side *side;
	const char *path;
	struct dmafs_file *file;
	int fd;
	bool created;
};

/* Fills in the rest of an item that has its path. A symbolic link is followed only at the top. */
int side_describe(const struct side *side, struct item *item, struct error *error);
/* Calls `add` for each entry of a directory. */
int side_list(const struct side *side, const char *path,
              int (*add)(void *context, const struct item *item, struct error *error),
              void *context, struct error *error);
/* A directory may be there already, and either kind of link replaces what is not a directory. */
int side_make(const struct side *side, const struct item *item, struct error *error);
/* Sets the permissions, the mtime and a file's length. */
int side_finish(const struct side *side, const struct item *item, struct error *error);
/* Writes a local tree back to its disk. */
int side_sync(const struct side *side, struct error *error);

/* For writing, it is created if need be. side_close() is due after a success. */
int side_open(const struct side *side, const struct item *item, bool write, struct opened *opened,
              struct error *error);
/* Moves all of the bytes, or fails. */
int side_transfer(const struct opened *opened, bool write, struct iovec bytes, uint64_t offset,
                  struct error *error);
int side_close(const struct opened *opened, struct error *error);
