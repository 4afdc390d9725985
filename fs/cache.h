/*
 * How long the kernel may keep names and attributes. With cache=auto, that is while a lease lasts.
 *
 * Attributes are given what is left of the lease, so a stopped daemon cannot prolong it, and are
 * taken back when it ends. Names cannot be taken back safely: that takes the directory's lock,
 * which a caller may hold while it waits for us, so a daemon that was killed meanwhile would never
 * end. They are given a short life instead. Before the kernel uses one, it checks the permissions
 * of its directory, for which it needs the attributes. So when a directory's lease has ended, we
 * hold its attributes back until the names have run out. The writer does not wait for that.
 */
#pragma once

#include "fabric/base/loop.h"

#include <fuse_lowlevel.h>

/*
 * The kernel starts to count a lifetime when the caller runs again, and rounds it up to its clock's
 * ticks. This is how much we allow for both.
 */
#define KERNEL_LAG (150 * MILLISECOND)

struct fs;
struct inode;
struct peer;

/* An inode's part. The times are those until which the kernel may keep something. */
struct inode_cache {
	bool leased;       /* it is the user of its node's lease */
	bool owes_release; /* a recall is to be answered once it has left `unexpired` */
	uint64_t ended_at; /* its last lease */
	uint64_t attributes_until;
	uint64_t names_until;      /* in a directory */
	uint64_t stale_until;      /* those of them that were given under a lease which has ended */
	uint64_t paused_until;     /* before this, it is not worth giving names or pages */
	struct inode *prev, *next; /* in the mount's `unexpired` */
};

/* The mount's part. */
struct mount_cache {
	struct held_reply *held;
	struct inode *unexpired; /* whose leases have ended, but which the kernel still relies on */
	uint64_t stall_debt;     /* a time, which each stall pushes out */
	uint64_t settle_at;      /* see cache_end_lease() */
	struct timer timer;
};

void cache_init(struct fs *fs);
/* Answers what it holds. */
void cache_free(struct fs *fs);

/* Returns whether the inode has a lease that it may give the kernel something under. */
bool cache_claim(struct fs *fs, struct inode *inode, uint64_t now);
/* The client's events. They take the mount, and the first an inode. */
void cache_end_lease(void *context, void *user);
bool cache_defer_release(void *context, const struct peer *peer, uint64_t node);
/* The inode is to have no lease from now on. */
void cache_retire(struct fs *fs, struct inode *inode);
/* Due before the inode is freed. */
void cache_forget(struct fs *fs, struct inode *inode);
/* A request about the inode has ended, which another inode of its node has not seen. */
void cache_note_request(struct inode *inode);
/* The kernel is to move a name, with what is left of its life. */
void cache_move_name(struct inode *from, struct inode *to);
/* Has the kernel ask for the attributes again. */
void cache_expire_attributes(struct fs *fs, struct inode *inode);
/* Gives no names or pages for a while. */
void cache_pause(struct inode *inode, uint64_t now);

/* These give lifetimes in seconds. `inode` is NULL for a name that is missing. */
double cache_name_lifetime(struct fs *fs, struct inode *directory, struct inode *inode,
                           uint64_t now);
double cache_attribute_lifetime(struct fs *fs, struct inode *inode, uint64_t now);

/* Returns false, or else replies with `stat` once the directory's stale names have run out. */
bool cache_hold_reply(fuse_req_t request, struct inode *inode, const struct stat *stat,
                      uint64_t now);
