/*
 * libdmafs: expose a program's memory as files, and reach other programs' memory without a mount.
 * libdmafs(3) is the manual. Build with `pkg-config --cflags --libs dmafs`.
 *
 * A function that returns int gives 0 or a negative errno, and sets its outputs only on success.
 * Any thread may call any function, but none may use an object while or after it is ended. In the
 * child of a fork(), the parent's objects give -ECHILD, and the child may start its own.
 */
#ifndef DMAFS_H
#define DMAFS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "0.1.0". */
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
 * until it is withdrawn. `buffer` may be NULL, if it is to stay until the server stops.
 */
int dmafs_expose(struct dmafs_server *server, const char *name, void *memory, size_t size,
                 unsigned flags, struct dmafs_buffer **buffer);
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

#define DMAFS_EVENT_WRITTEN 0x1U
#define DMAFS_EVENT_SYNCED 0x2U /* by a writer */
#define DMAFS_EVENT_CLOSED 0x4U /* by a writer */

/* A descriptor that polls as readable while there is an event. Do not read or close it. */
int dmafs_server_event_fd(struct dmafs_server *server, int *fd);
/* Takes all that has happened to one buffer since it was last given, or gives -EAGAIN. */
int dmafs_server_next_event(struct dmafs_server *server, struct dmafs_buffer **buffer,
                            unsigned *events);

/* Reading and writing */

struct dmafs_client;
struct dmafs_peer;
struct dmafs_file;

/* `options` is NULL, or a list such as "provider=verbs+tcp,timeout=5s". */
int dmafs_client_start(const char *options, struct dmafs_client **client);
/* Ends its peers, files, registrations and transfers too. Takes NULL. */
void dmafs_client_stop(struct dmafs_client *client);

/*
 * `address` is "HOST[:PORT]". From then on the client reconnects by itself. Gives -EKEYREJECTED
 * or -EPROTO if the two sides do not fit, and else -EHOSTDOWN, which may pass.
 */
int dmafs_connect(struct dmafs_client *client, const char *address, struct dmafs_peer **peer);
/* Ends its files too. Its started transfers complete with -ESHUTDOWN. Takes NULL. */
void dmafs_disconnect(struct dmafs_peer *peer);

/*
 * `path` starts at the peer's top, and may lead through no symbolic link. `flags` is O_RDONLY,
 * O_WRONLY or O_RDWR, with any of O_CREAT, O_EXCL and O_TRUNC. A new file gets `mode` as it is.
 */
int dmafs_open(struct dmafs_peer *peer, const char *path, int flags, unsigned mode,
               struct dmafs_file **file);
/* Waits for its started transfers, and ends the file even if it fails. */
int dmafs_close(struct dmafs_file *file);

int dmafs_file_get_length(struct dmafs_file *file, uint64_t *length);
/* As ftruncate(). In a pool it reserves no memory, so a later write can give -ENOSPC. */
int dmafs_file_set_length(struct dmafs_file *file, uint64_t length);
/* As fsync(): tells the owner and those who wait, and writes a peer's mapped file back. */
int dmafs_sync(struct dmafs_file *file);
/*
 * Waits until the file's generation, which starts at 1, is above `*generation`, and stores it
 * there. Gives -EAGAIN within 100 ms after `timeout_ms`, unless that is negative.
 */
int dmafs_wait(struct dmafs_file *file, int timeout_ms, uint64_t *generation);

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

/*
 * The same without waiting. Each that returns 0 gives one completion, in no fixed order, and its
 * memory is in use until then. The list of pieces is copied.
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

#ifdef __cplusplus
}
#endif

#endif
