/*
 * One loop takes the kernel's requests and answers them, in any order. An operation either
 * replies at once or becomes a struct pending, which waits on the client.
 *
 * What one mount changes, the next call on another sees. cache.h and pages.h say how that holds for
 * what the kernel keeps.
 */
#pragma once

#define FUSE_USE_VERSION 35

#include "fabric/base/hash.h"
#include "fs/appenders.h"
#include "fs/cache.h"
#include "fs/delivery.h"
#include "fs/fs.h"
#include "fs/loans.h"
#include "fs/page_owner.h"
#include "fs/pages.h"
#include "fs/read_ahead.h"
#include "fs/renames.h"
#include "fs/threads.h"

#include <errno.h>
#include <fuse_lowlevel.h>

#define FOR_EVER 1e9 /* seconds */

/*
 * The kernel knows an inode by its address, but for the root.
 *
 * It keeps a directory's inode under one parent. On finding it under another, it gives ESTALE if a
 * rename is under way, even the caller's own, and ELOOP if the two have changed places. So a
 * directory that another mount has moved becomes a second inode, with the same number.
 */
struct inode {
	struct inode_key {
		uint64_t node;
		struct peer *peer;    /* held; NULL for the root and for a status file */
		struct inode *parent; /* of a directory in a pool, which counts as a lookup of it */
		uint64_t retired;     /* not 0: no lookup gives it again */
	} key;
	uint64_t number;
	uint64_t serial;                /* no other has had it; new after each rename of ours */
	struct lookup found_by_unknown; /* by a thread that we cannot tell from others */
	struct lookup named;            /* the name that the kernel was last told to keep */
	uint64_t named_until;           /* it may do so until this time */
	uint64_t suspect_until;         /* the same, if another mount may have renamed it since */
	struct suspect *suspect;
	struct inode_cache cache;
	struct inode_pages pages;
	struct page_owner owner;
	struct inode_loans loans;
	uint64_t lookups;
	unsigned opens;
	uint64_t restarts;      /* the peer's, when it was first found */
	struct attributes seen; /* last */
	char *text;             /* of a status file */
	size_t text_size;
	struct timespec made; /* of the root or a status file */
	UT_hash_handle hh;
};

/* What the kernel knows an open file by. A status file has none. */
struct descriptor {
	struct handle *handle;
	bool writable;
	struct page_mode mode;
	struct reader reader;
	struct descriptor *prev, *next;
};

struct fs {
	struct loop *loop;
	struct client *client;
	struct mount_settings settings; /* without its string */
	uint32_t uid, gid;              /* of whoever mounted it */
	void (*ready)(void *context);
	void *context;

	struct fuse_session *session;
	int device; /* our own descriptor of the session's /dev/fuse, or -1 */
	struct event readable;
	struct poller poller;
	struct lanes *lanes;   /* or NULL */
	struct intake *intake; /* likewise */
	uint64_t lends_until;
	struct timer lending, catching_up;
	bool lacks_slot;
	unsigned catch_up_left;   /* the most requests to take before a peer is told that we have */
	struct slot *slot;        /* holds the request being handled; a write takes it */
	uint64_t unique;          /* the kernel's number for that request */
	uint64_t queue_empty_at;  /* a request that we have yet to take was made after this */
	bool maps_uncached_files; /* the kernel does, from Linux 6.6 */

	struct inode root;
	struct inode *top;      /* what the mountpoint shows: that, or with peer_root the peer's */
	uint64_t peers_entered; /* ever, so that no two have one number */
	uint32_t peer_directories; /* a region is a file */
	struct inode *inodes;      /* all others, by key */
	uint64_t serials;
	struct caller *callers;   /* by thread, for renames.c */
	struct suspect *suspects; /* by name, likewise */
	uint64_t snapshots;
	struct open_directory *directories;
	struct descriptor *files;
	struct deliveries deliveries;
	struct mount_cache cache;
	struct read_ahead read_ahead;
	struct page_owners owners;
	struct mount_loans loans;
	struct refused_open *refused_opens; /* by appenders.c */
	struct watch *watches;              /* by handle */

	struct lock_wait *lock_waits;
	struct pending *watched; /* their callers may be dying */
	struct timer watch;
};

enum wait_mode {
	WAIT_UNLESS_KILLED,
	WAIT_UNLESS_SIGNALLED, /* for a lock */
	WAIT_UNLESS_EXITING,   /* in close(), which no signal interrupts */
};

struct pending {
	struct waiter waiter;
	struct fs *fs;
	fuse_req_t request;
	/* Replies to a success. An error is replied to for it. */
	void (*reply)(struct pending *pending, const struct result *result);
	/* If set, it replies in place of an error when the inode was removed and is not open. */
	void (*reply_removed)(struct pending *pending);
	/* If set, it replies in place of ENOENT. */
	void (*reply_missing)(struct pending *pending);
	enum wait_mode wait_mode;
	struct inode *inode;
	struct inode *to; /* the new parent in a rename */
	int flags;        /* of an open */
	uint64_t unique;  /* the kernel's number for the request */
	struct lookup lookup, to_lookup;
	enum attribute_use use;
	/* For page_owner.c. `busy` counts it among its requests. */
	struct inode *busy;
	uint64_t readers_before, started_at;
	bool changes; /* a name or attributes */
	bool plus;    /* of a listing: with attributes */
	struct open_directory *directory;
	struct handle *handle;
	size_t size;
	off_t offset;
	struct delivery delivery;
	bool ended; /* but for its delivery */
	pid_t caller;
	uint64_t watch_from;
	struct pending *prev, *next; /* in fs->watched */
};

/* Takes NULL. */
static inline struct pending *pending_of(struct waiter *waiter)
{
	return waiter ? CONTAINER_OF(waiter, struct pending, waiter) : NULL;
}

static inline struct fs *fs_of(fuse_req_t request)
{
	return fuse_req_userdata(request);
}

static inline struct inode *inode_of(fuse_req_t request, fuse_ino_t id)
{
	return id == FUSE_ROOT_ID ? fs_of(request)->top : (struct inode *)(uintptr_t)id;
}

static inline fuse_ino_t id_of(const struct fs *fs, const struct inode *inode)
{
	return inode == fs->top ? FUSE_ROOT_ID : (uintptr_t)inode;
}

static inline struct inode_key key_of_peer(struct peer *peer)
{
	return (struct inode_key){ .peer = peer, .node = ROOT_NODE };
}

static inline bool is_dropped(const struct inode *inode)
{
	return inode->key.peer && peer_status(inode->key.peer)->dropped;
}

static inline struct descriptor *descriptor_of(const struct fuse_file_info *file)
{
	return (struct descriptor *)(uintptr_t)file->fh;
}

static inline struct handle *handle_of(const struct fuse_file_info *file)
{
	return file->fh ? descriptor_of(file)->handle : NULL;
}

/* requests.c */

/* Returns 0, or -1 with errno. requests_free() is due in any case. */
int requests_start(struct fs *fs);
void requests_free(struct fs *fs);
/* For the client's events. */
void requests_catch_up(void *context);
void requests_resume(void *context);
/* Handles some of the kernel's requests, if it has any. */
void fs_take_requests(struct fs *fs);

/* kernel.c */
/*
 * Turns a request of a later protocol than ours into one that libfuse knows, or else replies ENOSYS
 * and returns false.
 */
bool kernel_translate(struct fs *fs, uint32_t *opcode, uint64_t unique);
/* Changes `request`, the body of INIT, into what libfuse is to see. */
int kernel_reply_init(struct fs *fs, uint64_t unique, void *request);
/*
 * In place of libfuse's replies. Each ends the request. Lifetimes were reckoned at the time `now`,
 * and are left out if this process has been held up since.
 */
int kernel_reply_open(const struct pending *pending, const struct descriptor *file);
int kernel_reply_create(const struct pending *pending, const struct fuse_entry_param *entry,
                        const struct descriptor *file, uint64_t now);
int kernel_reply_entry(const struct pending *pending, const struct fuse_entry_param *entry,
                       uint64_t now);
int kernel_reply_attributes(const struct pending *pending, const struct stat *stat, double lifetime,
                            uint64_t now);
/* `entries` are from fuse_add_direntry_plus(). */
int kernel_reply_entries(const struct pending *pending, void *entries, size_t size, uint64_t now);
void kernel_raise_read_ahead(const char *path);

/* pending.c */
/* Makes a copy of `wanted` wait. Returns NULL, having replied, without memory. */
struct waiter *pending_start(fuse_req_t request, struct pending wanted);
/* For a reply that has its request wait once more. Returns NULL likewise. */
struct pending *pending_restart(const struct pending *pending);
/* It is about to ask the peer. */
void pending_note_start(struct pending *pending);
/* Ends it. One that a lane is replying to is freed when that is done. */
void pending_free(struct pending *pending);
void pending_watch(void *context);
void reply_done(struct pending *pending, const struct result *result);
void reply_ioctl_done(struct pending *pending, const struct result *result);

/* inode.c */
struct inode *inode_find(const struct fs *fs, struct inode_key key);
/* Finds or makes the inode, and counts a lookup of it. NULL: out of memory. */
struct inode *inode_get(struct fs *fs, struct inode_key key);
/* The key of what is in `parent`. */
struct inode_key key_of_entry(struct inode *parent, uint64_t node, bool directory);
/* Follows a rename that the kernel has made. Only a directory's key changes. */
void inode_move(struct fs *fs, struct inode *inode, struct inode *to);
/* It serves those who have it, but the next lookup makes another. */
void inode_retire(struct fs *fs, struct inode *inode);
/* Retires it, and moves the lookup that has just been counted to a new inode. Or NULL. */
struct inode *inode_get_another(struct fs *fs, struct inode *inode);
void inode_forget(struct fs *fs, struct inode *inode, uint64_t lookups);
/* Leaves their peers to client_destroy(). */
void inodes_free(struct fs *fs);
struct stat inode_stat(const struct fs *fs, struct inode *inode,
                       const struct attributes *attributes);
/* For the root, a status file or a peer's directory, which never wait for a peer. */
struct stat inode_local_stat(const struct fs *fs, struct inode *inode);

/* root.c */
int root_init(struct fs *fs);
/* Whether the mount itself has that name, and not a peer. */
bool root_has(const struct fs *fs, const struct inode *parent, const char *name);
void root_look_up(fuse_req_t request, const char *name);
void root_list(const struct pending *asked);
void root_statfs(fuse_req_t request);

/* Each of these files fills in its own operations. */
void add_name_operations(struct fuse_lowlevel_ops *operations);
void add_directory_operations(struct fuse_lowlevel_ops *operations);
void add_file_operations(struct fuse_lowlevel_ops *operations);
void add_lock_operations(struct fuse_lowlevel_ops *operations);
void add_xattr_operations(struct fuse_lowlevel_ops *operations);
void add_event_operations(struct fuse_lowlevel_ops *operations);
void add_control_operations(struct fuse_lowlevel_ops *operations);

/* names.c */
/* Returns false, having replied, if `parent` is the mount's root. */
bool describe_new_node(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                       struct new_node *node);
/* Describes `inode`, which has that name in the request's inode, with its lifetimes. */
struct fuse_entry_param make_entry(const struct pending *pending, struct inode *inode,
                                   struct lookup name, const struct attributes *attributes,
                                   uint64_t now);
void add_space(struct statvfs *total, const struct space *space);

/* files.c */
void files_free(struct fs *fs);

/* locks.c */
/* Fails those that are between two calls to the client, which has ended all others. */
void lock_waits_end(struct fs *fs);

/* events.c */
bool watch_exists(const struct fs *fs, struct handle *handle);
/* Due before the handle is closed. */
void watch_end(struct fs *fs, struct handle *handle);
/* For a change of the peer's state. */
void watches_resume(const struct fs *fs, const struct peer *peer);
void watches_free(struct fs *fs);

/* directory.c */
#define DOTS 2 /* the offsets that "." and ".." take */

/* A reply to readdir. */
struct entries {
	fuse_req_t request;
	bool plus; /* with room for attributes */
	size_t size, used;
	off_t after;
	_Alignas(uint64_t) char buffer[64 * KIB];
};

/* Both return false if there was no room. */
bool start_entries(struct entries *reply, const struct pending *asked, uint64_t self,
                   uint64_t parent);
bool add_entry(struct entries *reply, off_t offset, const char *name, uint64_t number, mode_t type);
void directories_free(struct fs *fs);
