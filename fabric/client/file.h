/* Open files. A handle is one open, and the handles of one file share its layout and its locks. */
#pragma once

#include "fabric/client/calls.h"

struct handle;
struct lease;

/* `flags` are open(2)'s. Gives `handle`. */
void peer_open(struct peer *peer, uint64_t node, int flags, struct waiter *waiter);
struct peer *handle_peer(const struct handle *handle);

/* Gives `generation`, once that is above `after`. It has no deadline, unless `after` is 0. */
void handle_watch(struct handle *handle, uint64_t after, struct waiter *waiter);
/* The newest generation that had been heard of when it was opened, last read, or caught up. */
uint64_t handle_seen(const struct handle *handle);
void handle_catch_up(struct handle *handle);
/* Returns 0, or why its file's data may not be touched through it now. */
int handle_check(const struct handle *handle);
/* Its file's lease, if that has a stamp. Else NULL. */
const struct lease *handle_lease(const struct handle *handle);
/* Whether it was known, when it was opened, to be a file in a pool. */
bool handle_is_in_pool(const struct handle *handle);
/* Whether its length can never change. */
bool handle_is_fixed(const struct handle *handle);

/* `mode` is fallocate(2)'s. */
void handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t size,
                     struct waiter *waiter);
/* lseek(2) with SEEK_DATA, or with `hole` SEEK_HOLE. Gives `offset`. */
void handle_seek(struct handle *handle, uint64_t offset, bool hole, struct waiter *waiter);
void handle_sync(struct handle *handle, struct waiter *waiter);

/* The rest is for the client's other parts. */

/* What io.c keeps for each file. */
struct file_writes {
	unsigned abandoned;   /* which later ones must not overtake */
	struct io *extending; /* those that may raise the length, oldest first */
};

/* Sends an `open`, or a `make` that opens. Gives `handle`. */
void files_start_open(struct peer *peer, const struct request *request, bool truncates,
                      struct waiter *waiter);
void handle_get(struct handle *handle);
/* The last reference closes it at the peer. */
void handle_put(struct handle *handle);
struct call_owner *handle_as_owner(struct handle *handle);
/* As call_start(), with the handle as the owner. */
void handle_call(struct handle *handle, const struct request *request, struct call_options options);

uint64_t handle_node(const struct handle *handle);
struct layout *handle_layout(const struct handle *handle);
struct lock_owners *handle_lock_owners(const struct handle *handle);
struct file_writes *handle_writes(const struct handle *handle);

/* That stamp, if the lease's extents can be read now. Else 0. */
uint64_t handle_placed_stamp(const struct handle *handle);
/* Takes in a layout from the reply of a call that has ended. */
int handle_accept_layout(struct handle *handle, const struct call_end *end,
                         const struct wire_layout *layout);
/* Answers a recall of its file, if there is one and the layout is no longer in use. */
void handle_answer_recall(struct handle *handle);
/* A write that needs no `extend` has landed under that grant. */
void handle_note_modified(struct handle *handle, uint64_t grant);
bool handle_has_pending_mtime(const struct handle *handle);

struct files *files_create(struct peer *peer);
/* Frees the handles that are left, and tells the peer nothing. */
void files_destroy(struct files *files);
void files_recall(struct files *files, uint64_t node, uint64_t grant);
void files_void_layouts(struct files *files);
void files_lose_locks(struct files *files);
/* Tells a new session of the files that are open. */
void files_open_again(struct files *files);
