/*
 * libdmafs: expose a program's memory as files, and reach other programs' memory without a mount.
 * libdmafs(3) is the manual. Build with `pkg-config --cflags --libs dmafs`.
 *
 * A function that returns int gives 0 or a negative errno, and sets its outputs only on success.
 * Any thread may call any function, but none may use an object while or after it is ended. In the
 * child of a fork(), the parent's objects give -ECHILD, and the child may start its own.
 *
 * A struct that begins with `struct_size` may grow. Set that to its sizeof before each call.
 */
#ifndef DMAFS_H
#define DMAFS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of this header. */
#define DMAFS_VERSION_MAJOR 0
#define DMAFS_VERSION_MINOR 2
#define DMAFS_VERSION_PATCH 0

/* Of the library that is loaded, such as "0.2.0". */
const char *dmafs_version(void);

/* Why this thread's latest failed call failed, as one line. Good until its next call. */
const char *dmafs_last_error(void);

/*
 * Sends the library's log, which is otherwise dropped, to `callback`. `level` is one of syslog's,
 * and `line` has no control characters. The callback runs on any thread, but on one at a time. It
 * must be quick, and must not call the library. Once this returns, the former one has ended.
 */
void dmafs_set_log(void (*callback)(void *context, int level, const char *line), void *context);

/* Serving */

struct dmafs_server;
struct dmafs_buffer;

/*
 * Listens, and serves on a thread of its own. `options` is NULL, or a list such as
 * "listen=127.0.0.1:0,provider=tcp".
 */
int dmafs_server_start(const char *options, struct dmafs_server **server);
/* "HOST:PORT", with the port that was picked. It lasts as long as the server. */
const char *dmafs_server_address(const struct dmafs_server *server);
/* Withdraws every buffer that is left, and ends the server. Takes NULL. */
void dmafs_server_stop(struct dmafs_server *server);

#define DMAFS_WRITABLE 0x1U     /* clients may write to it */
#define DMAFS_RESIZABLE 0x2U    /* the owner may change its length, and so may a writer */
#define DMAFS_WRITE_EVENTS 0x4U /* every write gives DMAFS_EVENT_WRITTEN */

/*
 * Shows `size` bytes at `memory` as the file `name`, of that length. The memory must stay mapped
 * until it is withdrawn. `buffer` may be NULL, if it is to stay until the server stops. The
 * directories in a name such as "layer0/w" come and go with the buffers in them.
 */
int dmafs_expose(struct dmafs_server *server, const char *name, void *memory, size_t size,
                 unsigned flags, struct dmafs_buffer **buffer);
/*
 * The same for a file that is these pieces, one after the other. They may be empty, unaligned or
 * overlap, and without DMAFS_WRITABLE read-only. The list is copied. `context` comes with events.
 */
int dmafs_expose_pieces(struct dmafs_server *server, const char *name, const struct iovec *pieces,
                        size_t count, unsigned flags, void *context, struct dmafs_buffer **buffer);
/*
 * Ends the buffer. Whatever this returns, nothing can touch the memory afterwards. It waits for
 * the transfers that are under way, and cuts off a client that takes more than a third of the
 * timeout.
 */
int dmafs_withdraw(struct dmafs_buffer *buffer);

/* It lasts as long as the buffer. */
const char *dmafs_buffer_name(const struct dmafs_buffer *buffer);
int dmafs_buffer_get_length(struct dmafs_buffer *buffer, size_t *length);
/*
 * Needs DMAFS_RESIZABLE. Growing shows what the memory holds. Shrinking waits as dmafs_withdraw()
 * does. With DMAFS_WRITABLE, the bytes past the length are kept zero, so grow before you store.
 */
int dmafs_buffer_set_length(struct dmafs_buffer *buffer, size_t length);
/* Raises the buffer's generation, which wakes all who wait on it. Waits for no client. */
int dmafs_announce(struct dmafs_buffer *buffer);
/*
 * Put these around changes to the memory, for dmafs_wait_stable(). They wait for no client. Updates
 * that nest or overlap count as one, whose end is announced.
 */
int dmafs_begin_update(struct dmafs_buffer *buffer);
int dmafs_end_update(struct dmafs_buffer *buffer);

#define DMAFS_EVENT_WRITTEN 0x1U
#define DMAFS_EVENT_SYNCED 0x2U /* by a writer */
#define DMAFS_EVENT_CLOSED 0x4U /* by a writer */

/* A descriptor that polls as readable while there is an event. Do not read or close it. */
int dmafs_server_event_fd(struct dmafs_server *server, int *fd);
/* Takes all that has happened to one buffer since it was last given, or gives -EAGAIN. */
int dmafs_server_next_event(struct dmafs_server *server, struct dmafs_buffer **buffer,
                            unsigned *events);

struct dmafs_event {
	size_t struct_size;
	struct dmafs_buffer *buffer;
	void *context; /* from dmafs_expose_pieces(), or NULL */
	unsigned events;
};

/* The same with the context, which is of use even if another thread withdraws the buffer. */
int dmafs_server_take_event(struct dmafs_server *server, struct dmafs_event *event);

/* Reading and writing */

struct dmafs_client;
struct dmafs_peer;
struct dmafs_file;

/* `options` is NULL, or a list such as "provider=verbs+tcp,timeout=5s". */
int dmafs_client_start(const char *options, struct dmafs_client **client);
/* Ends its peers, files, queues, registrations and transfers too. Takes NULL. */
void dmafs_client_stop(struct dmafs_client *client);
/*
 * A thread that waits in any call on this client calls `check` every 50 ms, with no lock held. If
 * that returns other than 0, the call gives -EINTR within 300 ms, and no longer uses the caller's
 * memory. What it was to change may yet change. `check` may be NULL. It may call the library, but
 * may not end an object that the waiting call uses, or return in the child of a fork().
 */
int dmafs_client_set_interrupt(struct dmafs_client *client, int (*check)(void *context),
                               void *context);

/*
 * `address` is "HOST[:PORT]". From then on the client reconnects by itself. Gives -EKEYREJECTED
 * or -EPROTO if the two sides do not fit, and else -EHOSTDOWN, which may pass.
 */
int dmafs_connect(struct dmafs_client *client, const char *address, struct dmafs_peer **peer);
/* Ends its files too. What was started on it completes with -ESHUTDOWN. Takes NULL. */
void dmafs_disconnect(struct dmafs_peer *peer);

/*
 * `path` starts at the peer's top, and may lead through no symbolic link. `flags` is O_RDONLY,
 * O_WRONLY or O_RDWR, with any of O_CREAT, O_EXCL and O_TRUNC. A new file gets `mode` as it is.
 */
int dmafs_open(struct dmafs_peer *peer, const char *path, int flags, unsigned mode,
               struct dmafs_file **file);
/* Waits for its started transfers, cancels its started waits, and ends it even if it fails. */
int dmafs_close(struct dmafs_file *file);

int dmafs_file_get_length(struct dmafs_file *file, uint64_t *length);
/* As ftruncate(). In a pool it reserves no memory, so a later write can give -ENOSPC. */
int dmafs_file_set_length(struct dmafs_file *file, uint64_t length);
/* As fsync(): tells the owner and those who wait, and writes a peer's mapped file back. */
int dmafs_sync(struct dmafs_file *file);
/* As fallocate(), with its `mode`. */
int dmafs_allocate(struct dmafs_file *file, int mode, uint64_t offset, uint64_t size);
/* As lseek() from `*offset`, where `whence` is SEEK_DATA or SEEK_HOLE. */
int dmafs_seek(struct dmafs_file *file, int whence, uint64_t *offset);

/*
 * Waits until the file's generation, which starts at 1, is above `*generation`, and stores it
 * there. Gives -EAGAIN within 100 ms after `timeout_ms`, unless that is negative.
 */
int dmafs_wait(struct dmafs_file *file, int timeout_ms, uint64_t *generation);
/*
 * Waits likewise until the owner is in no update, and gives how many there have been. What is read
 * between two calls that give the same number lies wholly between two updates.
 */
int dmafs_wait_stable(struct dmafs_file *file, int timeout_ms, uint64_t *updates);

#define DMAFS_UNLOCK 0x0U
#define DMAFS_LOCK_SHARED 0x1U
#define DMAFS_LOCK_EXCLUSIVE 0x2U
#define DMAFS_LOCK_FLOCK 0x4U /* with one of those: as flock(), so `offset` and `size` are 0 */

/*
 * As fcntl() with F_OFD_SETLKW: the lock is this open file's, and a `size` of 0 has no end. Gives
 * -EAGAIN if another is still in the way after `timeout_ms`, unless that is negative.
 */
int dmafs_lock(struct dmafs_file *file, unsigned type, uint64_t offset, uint64_t size,
               int timeout_ms);
/* Replaces the three with those of a lock that is in the way, or `*type` with DMAFS_UNLOCK. */
int dmafs_test_lock(struct dmafs_file *file, unsigned *type, uint64_t *offset, uint64_t *size);

/*
 * Makes transfers to and from any part of this memory faster. It must stay mapped, and overlap none
 * that is registered.
 */
int dmafs_register(struct dmafs_client *client, void *memory, size_t size);
/* Takes the address that was registered. Gives -EBUSY while a transfer uses the memory. */
int dmafs_unregister(struct dmafs_client *client, void *memory);

/*
 * As preadv() and pwritev(), on any memory. `*size` is short only at the end of the file, or where
 * space ran out. A write has landed when it returns.
 */
int dmafs_read(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
               size_t *size);
int dmafs_write(struct dmafs_file *file, const struct iovec *pieces, size_t count, uint64_t offset,
                size_t *size);

#define DMAFS_APPEND_MAX 1048576U

/*
 * Writes at the end of the file, in one piece whoever else appends, and gives where in `*offset`.
 * `*size` is also short after DMAFS_APPEND_MAX bytes.
 */
int dmafs_append(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                 uint64_t *offset, size_t *size);

/*
 * Reading and writing without waiting, on a queue that all of the client's users share. Each that
 * returns 0 gives one completion, in no fixed order, and its memory is in use until then. The list
 * of pieces is copied.
 */
int dmafs_start_read(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                     uint64_t offset, void *tag);
int dmafs_start_write(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                      uint64_t offset, void *tag);

struct dmafs_completion {
	void *tag;
	size_t size;
	int status; /* 0 or a negative errno, which dmafs_last_error() then describes */
};

/*
 * Takes a completion from any of the client's peers. Gives -EAGAIN after `timeout_ms`. If that is
 * negative it has no limit, but gives -ENOENT when no transfer is started.
 */
int dmafs_next_completion(struct dmafs_client *client, int timeout_ms,
                          struct dmafs_completion *completion);

/* Queues */

struct dmafs_queue;

int dmafs_queue_create(struct dmafs_client *client, struct dmafs_queue **queue);
/*
 * Cancels what was started, and waits until that no longer uses any memory. Completions that were
 * not reaped are dropped, and the files that they would have brought are closed. Takes NULL.
 */
void dmafs_queue_destroy(struct dmafs_queue *queue);
/* A descriptor that polls as readable while there is a completion. Do not read or close it. */
int dmafs_queue_fd(struct dmafs_queue *queue, int *fd);

/*
 * These start the call of the same name, on any peer of the queue's client. Each that returns 0
 * gives one completion, in no fixed order. Paths and lists of pieces are copied, but the memory and
 * the outputs are in use until the completion is reaped. An open's `size` is the file's length.
 */
int dmafs_queue_open(struct dmafs_queue *queue, struct dmafs_peer *peer, const char *path,
                     int flags, unsigned mode, struct dmafs_file **file, void *tag);
int dmafs_queue_read(struct dmafs_queue *queue, struct dmafs_file *file, const struct iovec *pieces,
                     size_t count, uint64_t offset, void *tag);
int dmafs_queue_write(struct dmafs_queue *queue, struct dmafs_file *file,
                      const struct iovec *pieces, size_t count, uint64_t offset, void *tag);
int dmafs_queue_wait(struct dmafs_queue *queue, struct dmafs_file *file, uint64_t *generation,
                     void *tag);
int dmafs_queue_wait_stable(struct dmafs_queue *queue, struct dmafs_file *file, uint64_t *updates,
                            void *tag);

/*
 * Waits for one completion, and takes up to `capacity`. One that has failed is the last taken, and
 * dmafs_last_error() describes it. Gives -EAGAIN and -ENOENT as dmafs_next_completion() does.
 */
int dmafs_queue_reap(struct dmafs_queue *queue, int timeout_ms,
                     struct dmafs_completion *completions, size_t capacity, size_t *count);
/*
 * Has all that is under way with this tag complete within 300 ms, even if its peer is stopped, and
 * with -ECANCELED unless it was done first. Gives -ENOENT if there is none. Does not wait.
 */
int dmafs_queue_cancel(struct dmafs_queue *queue, void *tag);

/* Names and attributes. Paths are as for dmafs_open(), and "" is the peer's top. */

#define DMAFS_TIME_NOW (-1) /* as `nanoseconds`, to set the peer's present time */

struct dmafs_time {
	int64_t seconds, nanoseconds;
};

#define DMAFS_NO_OWNER 0xffffffffU /* as `uid` or `gid`: a mount shows its own user's */

struct dmafs_attributes {
	size_t struct_size;
	uint64_t node; /* the same for all names of a file */
	uint64_t length;
	uint64_t reserved; /* the bytes of memory that it has */
	struct dmafs_time atime, mtime, ctime;
	uint32_t mode, links, uid, gid;
	uint64_t device; /* as st_rdev */
};

/* As lstat() and fstat(). */
int dmafs_stat(struct dmafs_peer *peer, const char *path, struct dmafs_attributes *attributes);
int dmafs_file_stat(struct dmafs_file *file, struct dmafs_attributes *attributes);

#define DMAFS_SET_LENGTH 0x1U
#define DMAFS_SET_MODE 0x2U
#define DMAFS_SET_UID 0x4U
#define DMAFS_SET_GID 0x8U
#define DMAFS_SET_ATIME 0x10U
#define DMAFS_SET_MTIME 0x20U

/* Sets the members that `which` names, in one step. */
int dmafs_set_attributes(struct dmafs_peer *peer, const char *path,
                         const struct dmafs_attributes *attributes, unsigned which);

struct dmafs_listing;

#define DMAFS_LIST_ATTRIBUTES 0x1U /* else an entry has only `node` and the type in `mode` */

/* All of a directory's entries but "." and "..". The listing may outlive the client. */
int dmafs_list(struct dmafs_peer *peer, const char *path, unsigned flags,
               struct dmafs_listing **listing);
/* Gives -ENOENT after the last. The name lasts as long as the listing. `attributes` may be NULL. */
int dmafs_listing_next(struct dmafs_listing *listing, const char **name,
                       struct dmafs_attributes *attributes);
/* Takes NULL. */
void dmafs_listing_free(struct dmafs_listing *listing);

/* As the system calls of these names. No umask applies. */
int dmafs_mkdir(struct dmafs_peer *peer, const char *path, unsigned mode);
int dmafs_mknod(struct dmafs_peer *peer, const char *path, unsigned mode, uint64_t device);
int dmafs_rmdir(struct dmafs_peer *peer, const char *path);
int dmafs_unlink(struct dmafs_peer *peer, const char *path);
int dmafs_link(struct dmafs_peer *peer, const char *existing, const char *path);
int dmafs_symlink(struct dmafs_peer *peer, const char *target, const char *path);
/* Ends the target with a NUL, or gives -ERANGE. 4096 bytes hold any. */
int dmafs_readlink(struct dmafs_peer *peer, const char *path, char *target, size_t capacity);

#define DMAFS_RENAME_NOREPLACE 0x1U
#define DMAFS_RENAME_EXCHANGE 0x2U

int dmafs_rename(struct dmafs_peer *peer, const char *from, const char *to, unsigned flags);

#define DMAFS_XATTR_CREATE 0x1U
#define DMAFS_XATTR_REPLACE 0x2U

/* As lgetxattr() and the rest. A `capacity` of 0 asks only for the size. 65536 bytes hold any. */
int dmafs_getxattr(struct dmafs_peer *peer, const char *path, const char *name, void *value,
                   size_t capacity, size_t *size);
int dmafs_listxattr(struct dmafs_peer *peer, const char *path, char *names, size_t capacity,
                    size_t *size);
int dmafs_setxattr(struct dmafs_peer *peer, const char *path, const char *name, const void *value,
                   size_t size, unsigned flags);
int dmafs_removexattr(struct dmafs_peer *peer, const char *path, const char *name);

struct dmafs_space {
	size_t struct_size;
	uint64_t bytes, free_bytes, files, free_files;
};

/* As statfs(). */
int dmafs_get_space(struct dmafs_peer *peer, struct dmafs_space *space);

#ifdef __cplusplus
}
#endif

#endif
