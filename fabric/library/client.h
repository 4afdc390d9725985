/* What the files behind the public client share. All of it is touched from inside the loop. */
#pragma once

#include "fabric/base/hash.h"
#include "fabric/library/forks.h"
#include "fabric/library/program.h"
#include "fabric/library/report.h"
#include "fabric/library/shared_loop.h"

#include <errno.h>

struct dmafs_client {
	struct shared_loop shared;
	struct client *client;
	struct dmafs_peer *peers;
	void *registered;             /* a tsearch() tree of struct registered */
	struct submission *completed; /* oldest first */
	size_t started;               /* submissions whose completion has not been taken */
};

struct dmafs_peer {
	struct dmafs_client *client;
	struct peer *peer;
	struct dmafs_file *files;
	struct dmafs_peer *prev, *next;
};

struct dmafs_file {
	struct dmafs_peer *peer;
	struct handle *handle;
	uint64_t node;
	bool readable, writable;
	size_t transfers; /* under way */
	struct dmafs_file *prev, *next;
	char path[];
};

/* A call that a thread waits for. */
struct answer {
	struct waiter waiter;
	bool given;
	struct result result;
	struct error advice;
};

/* connecting.c */
/* Gives the waiter to make the call with. */
struct waiter *answer_expect(struct answer *answer);
int answer_await(struct dmafs_peer *peer, struct answer *answer);
/* Says why `action` failed on `path`. `advice` is the peer's, or empty. Returns `status`. */
int peer_explain(const struct dmafs_peer *peer, const char *action, const char *path, int status,
                 const char *advice, struct error *error);
/* Leaves the loop, and reports the answer's failure, if `status` is one. Returns `status`. */
int leave_with(struct dmafs_peer *peer, const char *action, const char *path, int status,
               const struct answer *answer);

/* paths.c */
/* A path's last name, which is empty for the top, and the directory that holds it. */
struct place {
	uint64_t parent;
	char name[NAME_MAX + 1];
};

/* Enters the loop. */
int place_find(struct dmafs_peer *peer, const char *path, struct place *place,
               struct answer *answer);
int place_look_up(struct dmafs_peer *peer, const struct place *place, struct answer *answer);

/* opening.c */
void file_discard(struct dmafs_file *file);

/* memory.c */
struct registered {
	struct area area;
	size_t users;
};

/* The registration that holds all of this, or NULL. */
struct registered *registered_find(struct dmafs_client *client, const void *memory, size_t size);
void registered_free_all(struct dmafs_client *client);

/* transfers.c */
void completions_free(struct dmafs_client *client);
