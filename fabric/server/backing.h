/* The memory of a buffer that is not in the pool: zeroed memory, a mapped file, or a program's own.
 */
#pragma once

#include "fabric/transport/transport.h"

#include <sys/uio.h>

struct backing;

enum buffer_event {
	BUFFER_WRITTEN = 1 << 0,
	BUFFER_SYNCED = 1 << 1,
	BUFFER_CLOSED = 1 << 2,
	BUFFER_GONE = 1 << 3, /* the last, after which the memory is the owner's again */
};

/* A program's own memory. */
struct user_memory {
	const struct iovec *pieces; /* only lent to backing_borrow() */
	size_t count;
	bool writable, resizable, reports_writes;
	/* May not call the server. */
	void (*notify)(void *owner, enum buffer_event event);
	void *owner;
};

/* A buffer's memory, in order. None is empty. */
struct areas {
	struct area *items;
	size_t count;
};

/* How a buffer's memory behaves. */
struct buffer_traits {
	bool writable;
	bool fixed;         /* in length */
	bool may_shrink;    /* it is a mapped file, which others can truncate */
	bool owner_changes; /* its bytes can change with no client's doing */
	uint32_t tag;       /* that writes carry so that the owner hears of them, or 0 */
};

/* Each returns NULL, with `*status` and `error` set, if it fails. */
struct backing *backing_allocate(uint64_t size, bool writable, int *status, struct error *error);
struct backing *backing_map_file(const char *path, bool writable, int *status, struct error *error);
/* Its owner hears nothing before backing_publish(). */
struct backing *backing_borrow(const struct user_memory *user, uint32_t tag, int *status,
                               struct error *error);
void backing_publish(struct backing *backing);
void backing_free(struct backing *backing);

const struct buffer_traits *backing_traits(const struct backing *backing);
struct areas backing_areas(struct backing *backing);

/* Registers it with a transport that shares registrations. If that fails, it is bounced there. */
int backing_register(struct backing *backing, struct transport *transport, struct error *error);
/* Whether clients of that transport must reach it through a bounce buffer. */
bool backing_is_bounced(const struct backing *backing, const struct transport_info *transport);
void backing_set_bounced(struct backing *backing, const struct transport_info *transport);
void backing_log_bounced(const struct log *log, const char *name, const struct error *why);
/* Copies between a bounce buffer and the memory. Gives -EIO if the memory is not there. */
int backing_copy(const struct backing *backing, uint64_t offset, void *bounce, size_t size,
                 bool write);

/* Whether its file is now shorter than its mapping. */
bool backing_has_shrunk(const struct backing *backing);
/* `pinned` is as for memory_zero(). */
void backing_zero(const struct backing *backing, char *memory, uint64_t size, bool pinned);
/* The descriptor of a file that has to be written back, or -1. */
int backing_dirty_file(const struct backing *backing);
void backing_notify(const struct backing *backing, enum buffer_event event);
