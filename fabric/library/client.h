/* What the files behind the public client share. All of it is touched from inside the loop. */
#pragma once

#include "fabric/base/hash.h"
#include "fabric/library/forks.h"
#include "fabric/library/queue.h"
#include "fabric/library/report.h"
#include "fabric/library/shared_loop.h"

#include <errno.h>

struct interrupt {
	int (*check)(void *context); /* or NULL */
	void *context;
};

struct dmafs_client {
	struct shared_loop shared;
	struct client *client;
	struct dmafs_peer *peers;
	void *registered;          /* a tsearch() tree of struct registered */
	struct dmafs_queue common; /* for dmafs_next_completion() */
	struct dmafs_queue *queues;
	struct interrupt interrupt;
	uint64_t last_lock_owner;
};

struct dmafs_peer {
	struct dmafs_client *client;
	struct peer *peer;
	struct dmafs_file *files;
	struct dmafs_peer *prev, *next;
};

struct dmafs_file {
	struct dmafs_peer *peer;
	struct handle *handle; /* NULL while it is being opened */
	uint64_t node;
	uint64_t lock_owner;
	bool readable, writable;
	size_t started;             /* submissions that have not completed */
	bool is_unwanted;           /* so the last of those discards it */
	struct queued_wait *waits;  /* among those */
	struct submission *opening; /* until its caller has been given the file */
	struct dmafs_file *prev, *next;
	char path[];
};

/* answers.c */
/* As shared_loop_wait_for(). Gives -EAGAIN at the limit, and -EINTR if the program's check says. */
int client_wait(struct dmafs_client *client, bool (*done)(const void *context), const void *context,
                int timeout_ms);

/* A call that a thread waits for. */
struct answer {
	struct waiter waiter;
	bool given;
	struct result result;
	struct error advice;
	void *data; /* gets a copy of the result's, if that fits */
	size_t capacity;
	uint64_t restarts; /* the peer's, at enter_with_path() */
};

/* These give the waiter to make the call with. */
struct waiter *answer_expect(struct answer *answer);
struct waiter *answer_expect_data(struct answer *answer, void *data, size_t capacity);
/* Returns the call's status, or -EINTR, having given the call up. */
int answer_await(struct dmafs_peer *peer, struct answer *answer);
/* Whether or not it has been given. */
void answer_give_up(struct answer *answer);
/* Says why `action` failed on `path`. `advice` is the peer's, or empty. Returns `status`. */
int peer_explain(const struct dmafs_peer *peer, const char *action, const char *path, int status,
                 const char *advice, struct error *error);
/* Leaves the loop, and reports the answer's failure, if `status` is one. Returns `status`. */
int leave_with(struct dmafs_peer *peer, const char *action, const char *path, int status,
               const struct answer *answer);
/* The same, once the call that has been made on `file` is answered. */
int file_conclude(struct dmafs_file *file, const char *action, struct answer *answer);

/* paths.c */
/* A path's last name, which is empty for the top, and the directory that holds it. */
struct place {
	uint64_t parent;
	char name[NAME_MAX + 1];
};

/* The lookups that lead to a place. */
struct walk {
	struct place place;
	struct peer *peer;
	const char *rest;
	struct waiter step, *waiter;
};

/* Gives the walk's `place`. The walk and the path are in use until then. */
void walk_start(struct walk *walk, struct peer *peer, const char *path, struct waiter *waiter);
/* Gives `attributes` and `bounced`. */
void place_look_up(struct peer *peer, const struct place *place, struct waiter *waiter);
/* These two wait. The second leaves the node's attributes in the answer. */
int place_find(struct dmafs_peer *peer, const char *path, struct place *place,
               struct answer *answer);
int node_find(struct dmafs_peer *peer, const char *path, struct answer *answer);
/* For the start of a public call. Enters the loop, or reports why not. */
int enter_with_path(struct dmafs_peer *peer, const char *path, struct answer *answer);
/* For its end. As leave_with(), with the status that path_status() makes of it. */
int leave_with_path(struct dmafs_peer *peer, const char *action, const char *path, int status,
                    const struct answer *answer);
/* ESTALE from a peer that has not restarted means that a part of the path was just removed. */
int path_status(const struct peer *peer, uint64_t restarts, int status);

/* attributes.c */
/* Fills a struct whose size has been checked. */
void attributes_store(struct dmafs_attributes *theirs, const struct attributes *ours);

/* opening.c */
void file_discard(struct dmafs_file *file);

/* waiting.c */
void file_cancel_waits(struct dmafs_file *file);

/* memory.c */
struct registered {
	struct area area;
	size_t users;
};

/* The registration that holds all of this, or NULL. */
struct registered *registered_find(struct dmafs_client *client, const void *memory, size_t size);
void registered_free_all(struct dmafs_client *client);
