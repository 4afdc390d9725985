/* The files that one session has open, and its grants: the layouts that it may be using. */
#pragma once

#include "fabric/control/operations.h"
#include "fabric/server/layouts.h"
#include "fabric/server/locks.h"
#include "fabric/server/tree.h"

#define OPENS_MAX 65536 /* of a session */

struct open_files;
struct open_file; /* all of a session's opens of one file */

/* What the files need of their session. */
struct open_files_events {
	void (*recall)(void *session, uint64_t node, uint64_t grant);
	/* Ends its connection, and so calls open_files_disconnect(). */
	void (*cut_off)(void *session, const char *why);
	/* How long a client may keep others waiting. */
	uint64_t (*grace)(const void *session);
};

struct open_files_settings {
	struct loop *loop;
	struct lock_client *locks;
	bool may_write;
	bool takes_holes; /* the client can use a sparse layout */
	bool pinned;      /* as buffers_are_pinned() */
	const struct open_files_events *events;
	void *session;
	uint64_t *last_grant;  /* the whole peer's, so that no later session has the same number */
	struct volume *volume; /* of the pool, or NULL */
};

struct open_files *open_files_create(const struct open_files_settings *settings);
/* Its client has said that it is leaving, and so has told of every write that failed. */
void open_files_take_leave(struct open_files *files);
/* Closes them all, with their locks. It must be disconnected. */
void open_files_destroy(struct open_files *files);
size_t open_files_count(const struct open_files *files);

/* `takes_bounced` is the client's, from its handshake. */
void open_files_connect(struct open_files *files, struct endpoint *endpoint, bool takes_bounced);
/* The endpoint has been closed, which ends every grant. */
void open_files_disconnect(struct open_files *files);
/* Or NULL, between connections. */
struct endpoint *open_files_endpoint(const struct open_files *files);
/* As volume_admit(). The pass ends with this connection. */
int open_files_visit(struct open_files *files, uint64_t number, struct visit_reply *reply,
                     struct error *error);
/* Whether this connection reaches the node through its bounce buffer. */
bool open_files_bounce(const struct open_files *files, const struct node *node);

/* A pool file's extents with no grant, for a lease. The caller frees them, even on failure. */
int open_files_list_for_reading(const struct open_files *files, const struct node *node,
                                struct wire_layout *layout);

/* Closes a buffer in every session, once none has a grant. */
void open_files_close_everywhere(struct buffer *buffer);
/* Ends the connection of every session that has a grant of the buffer. */
void open_files_cut_off_users(struct buffer *buffer, const char *why);

struct open_file *open_file_find(const struct open_files *files, const struct node *node);
/* Counts one more open. NULL: out of memory. */
struct open_file *open_file_open(struct open_files *files, struct node *node, bool write);
/* Gives -EBADF if there is no open of that kind. The last close frees it. */
int open_file_close(struct open_file *file, bool write);

struct node *open_file_node(const struct open_file *file);
bool open_file_is_writable(const struct open_file *file);

/* The one that was opened next after `*cookie`, which becomes its own. `last` is a hint, or NULL.
 */
struct open_file *open_files_next(const struct open_files *files, const struct open_file *last,
                                  uint64_t *cookie);
void open_file_count(const struct open_file *file, uint64_t *readers, uint64_t *writers);
/* Whether another session has the buffer open for writing. */
bool open_files_others_write(const struct open_files *files, const struct buffer *buffer);
/* The number of the newest grant to any session. */
uint64_t open_files_last_grant(const struct open_files *files);

/*
 * Grants that part of the layout. The caller frees its extents, even after a failure. If the client
 * takes no holes, the file must have none inside its length.
 */
int open_file_grant(struct open_file *file, struct layout_range range, struct wire_layout *layout,
                    struct error *error);
/* Whether the layout of that number is still good. */
bool open_file_has_grant(const struct open_file *file, uint64_t grant);
/* How far the client may have written under it. */
uint64_t open_file_reach(const struct open_file *file);
/* The client has answered a recall. */
void open_file_give_up_grant(struct open_file *file);
/* Moves bytes between the file and the start of the connection's bounce buffer. */
int open_file_copy(struct open_file *file, uint64_t offset, uint64_t size, bool write);

/*
 * Whether any client has the buffer's append lock. If so, it is cut off unless it releases the
 * lock in time.
 */
bool open_file_await_append_lock(const struct open_file *file);
/* Both do nothing for a file that has no grant. */
void open_file_take_append_lock(struct open_file *file);
void open_file_release_append_lock(struct open_file *file);
