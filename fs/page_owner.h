/*
 * Lets one thread at a time at a cached file whose pages may be stale.
 *
 * The kernel takes attributes in, drops the pages and reads new ones in the caller's thread, and
 * with no lock. A second thread could read a page that the first has yet to drop, or raise the
 * length over the zeros that fill the first one's last page. So whoever gets attributes owns the
 * pages, until it asks again, is seen asleep with no read under way, or KERNEL_LAG has passed.
 * Other answers wait for that.
 *
 * The kernel also ignores the answer to a request that was made before it took another in, and that
 * reader goes by the other's length. So attributes are fetched again if a reader has come since.
 */
#pragma once

#include "fabric/base/loop.h"

#include <fuse_lowlevel.h>

struct fs;
struct inode;
struct pending;

/* An inode's part. */
struct page_owner {
	pid_t thread;
	uint64_t until;     /* or 0 for no owner */
	uint64_t asleep_at; /* or 0 */
	bool drops;         /* it was answered while the pages were stale */
	unsigned requests;  /* under way: cached reads, and the next owner's fetch of attributes */
	unsigned waiting;
	uint64_t last_reader; /* the mount's `readers`, when one last asked for attributes */
};

/* The mount's part. */
struct page_owners {
	struct deferred_answer *deferred; /* oldest first */
	uint64_t readers;
	struct timer timer;
};

void page_owners_init(struct fs *fs);
/* Fails the requests that wait. */
void page_owners_free(struct fs *fs);

/* A cached read has asked for attributes. */
void page_owner_note_reader(struct fs *fs, struct inode *inode);
/* The request fills the inode's pages. */
void page_owner_begin_read(struct pending *pending, struct inode *inode);
/* Due when any request has ended. */
void page_owner_end_request(const struct pending *pending);
/* The caller is being given attributes while the pages are stale. */
void page_owner_set(fuse_req_t request, struct inode *inode, uint64_t now);

/* Whether answers about the inode have to come one at a time. */
bool page_owner_is_needed(const struct inode *inode, uint64_t now);
/*
 * Returns false if the request may be answered with the attributes that it has got. Otherwise its
 * `reply` is called again later, with new ones.
 */
bool page_owner_defers(const struct pending *pending, struct inode *inode);
