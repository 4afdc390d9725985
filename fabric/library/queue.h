/* Work that has been started, and the queues that it completes on. Used from inside the loop. */
#pragma once

#include "fabric/library/program.h"

struct submission;

struct submission_kind {
	const char *action; /* for a message */
	/* Has submission_complete() called soon. */
	void (*cancel)(struct submission *submission);
	/* Or NULL. After a success: gives the caller its outputs if `taken`, or else undoes it. */
	void (*deliver)(struct submission *submission, bool taken);
};

/*
 * An open, a transfer or a wait, from its start until its completion is taken. It is the first
 * member of an allocation, which is then freed. Fill in the first group, and zero the rest.
 */
struct submission {
	struct waiter waiter;
	const struct submission_kind *kind;
	struct dmafs_queue *queue; /* NULL if its caller waits for it */
	struct dmafs_file *file;   /* which stays until it has completed */
	struct dmafs_completion completion;

	bool cancelled, completed;
	struct error *failure;    /* or NULL */
	struct submission **list; /* the one of its queue's that it is on */
	struct submission *prev, *next;
};

struct dmafs_queue {
	struct dmafs_client *client;
	struct submission *running, *completed; /* oldest first */
	size_t running_count;
	int fd; /* -1 until it is asked for. Readable exactly while `completed` is not empty */
	struct dmafs_queue *prev, *next;
};

void queue_init(struct dmafs_queue *queue, struct dmafs_client *client);
/* For a client that has no peer left. */
void queues_free(struct dmafs_client *client);
/* Returns 0, or reports why this thread may not start work on that peer there. Needs no loop. */
int queue_check(const struct dmafs_queue *queue, const struct dmafs_peer *peer);

/* Due before its work starts. */
void submission_begin(struct submission *submission);
/* Takes the status, and any advice, from `result`. */
void submission_complete(struct submission *submission, const struct result *result);
/* Turns a completion that has not been taken into a failure. */
void submission_fail(struct submission *submission, int status, const char *advice);
void submission_cancel(struct submission *submission);
/*
 * Leaves the loop, for the call that has started it. If it has no queue, this first waits for it,
 * frees it, and returns its status. After a success it then sets `*size`, unless that is NULL.
 */
int submission_leave(struct dmafs_client *client, struct submission *submission, size_t *size);
