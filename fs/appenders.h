/*
 * Keeps appenders and cached readers on different inodes.
 *
 * An append lands where the peer says, so it cannot pass through the cache. Beside cached readers
 * it would raise the kernel's length over a page that lacks its bytes. So such an open retires the
 * inode and gets ESTALE, on which the kernel looks the name up and opens it once more. Until then
 * the file gets no new cached reader.
 */
#pragma once

#include <fuse_lowlevel.h>
#include <stdbool.h>

struct fs;
struct inode;

/* Returns false if an open with these flags is to get ESTALE. */
bool appenders_admit(fuse_req_t request, struct inode *inode, int flags);
/* Whether an open of the inode's file has been refused, and has yet to come again. */
bool appenders_expected(const struct fs *fs, const struct inode *inode, uint64_t now);
/* For a create, which can choose its inode. Takes a lookup and gives one, or NULL. */
struct inode *appenders_choose(struct fs *fs, struct inode *inode, int flags);
void appenders_free(struct fs *fs);
