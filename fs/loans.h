/*
 * The mount's side of lending.h.
 *
 * To the kernel and to the peer, a borrower is like another mount. We add what programs on one
 * machine expect beyond that: its writes show in the mtime at once, they cannot land after its
 * locks have gone, and it stays out of the way of mappings.
 */
#pragma once

#include "fabric/base/loop.h"
#include "fs/lending.h"

#include <fuse_lowlevel.h>

struct descriptor;
struct fs;
struct inode;

/* An inode's part. */
struct inode_loans {
	struct loan *loans;
	unsigned cached, writers; /* of its descriptors */
	bool paged;    /* a page has been read into the cache since it was last not open */
	bool in_doubt; /* a dismissed guest's write may land until the peer's next reply */
};

/* The mount's part. */
struct mount_loans {
	struct borrower *borrowers;
	struct timer tick;
};

void loans_init(struct fs *fs);
/* Leaves their peers to client_destroy(). */
void loans_free(struct fs *fs);

/* These two answer their ioctls. */
void loans_lend(fuse_req_t request, struct inode *inode, struct descriptor *file,
                const struct loan_terms *asked);
void loans_dismiss(fuse_req_t request, struct peer *peer, uint64_t pass);

/* Takes in the borrowers' writes and deaths. Due before each request. */
void loans_look(struct fs *fs);
/* The same, with their counts of bytes. */
void loans_settle(struct fs *fs);
/* The peer's state has changed, which ends its passes. */
void loans_end_guests(struct fs *fs, const struct peer *peer);

void loans_note_open(struct inode *inode, const struct descriptor *file);
void loans_note_close(struct inode *inode, const struct descriptor *file);
/* The kernel reads a page into its cache. */
void loans_note_paging(struct inode *inode);
/* Ends them all. Borrowers ask again. */
void loans_recall(struct inode *inode);
