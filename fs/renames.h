/*
 * Which inodes the kernel means by a rename or an rmdir.
 *
 * The kernel looks up the names one after the other, and acts on the inodes that it got. Another
 * mount may change those names in between, and the request does not say which inodes they were.
 * Worse, if both names of a rename give one inode, the kernel reports success and sends no request,
 * so two mounts could each believe that they had claimed a file. This module infers the inodes from
 * each thread's last two lookups. A name that the kernel keeps is not looked up, so while it does,
 * any thread may be renaming it.
 */
#pragma once

#include <fuse_lowlevel.h>
#include <stdint.h>

struct fs;
struct inode;
struct inode_key;
struct pending;
struct result;

/* A lookup, as this module sees it. A request and an inode each store one for it. */
struct lookup {
	uint64_t directory; /* its node, or 0 for none */
	uint64_t name;      /* hashed */
	uint64_t source;    /* if this may be for a rename's target, the serial of its source */
	uint64_t after;     /* the kernel made the request after this time */
};

/* Describes a name in the request that is being handled. */
struct lookup renames_name(const struct fs *fs, const struct inode *parent, const char *name);
/* The caller looks up `name` in `inode`, or with NULL gets or sets the inode's attributes. */
struct lookup renames_observe(fuse_req_t request, const struct inode *inode, const char *name);
/* inode_get() for the result of a lookup. A rename's source never serves as its target too. */
struct inode *renames_get_inode(const struct pending *pending, const struct inode_key *key,
                                struct timespec ctime);
/* The same for an entry of a listing. */
struct inode *renames_get_listed(struct fs *fs, struct inode_key key, struct lookup name);
/* The kernel is told to keep that name of the inode. */
void renames_note_kept(fuse_req_t request, struct inode *inode, struct lookup name);
/* Another mount may rename it, while the kernel goes by the name that it has kept. */
void renames_suspect(struct fs *fs, struct inode *inode);
/* Due before the inode is freed. */
void renames_forget(struct fs *fs, struct inode *inode);
/* A removal or a rename has succeeded. Does to our inodes what the kernel will do to its own. */
void renames_apply(const struct pending *pending, const struct result *result);

void renames_free(struct fs *fs);
