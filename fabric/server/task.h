/*
 * A request that the peer is serving, and what its handler may use.
 *
 * A handler fills in the reply and returns 0, or returns a negative errno. -EPROTO ends the
 * session. One that cannot finish parks its task, and runs again from the top when that is woken.
 */
#pragma once

#include "fabric/base/job.h"
#include "fabric/control/operations.h"
#include "fabric/server/leases.h"
#include "fabric/server/open_file.h"
#include "fabric/server/store.h"

#define TASKS_MAX 16384                       /* that wait, of one session */
#define CANCELLABLE_TASKS_MAX (TASKS_MAX / 2) /* of those, for locks and generations */
#define TASK_TEXT_MAX (64 * MIB)              /* in the names and values of those that wait */

/* What else a handler may return. */
#define TASK_PARKED 1
#define TASK_ENDS_SESSION 2

/* Who is at the other end of a session. */
struct client_info {
	uint64_t version, timeout;
	bool guest;
	struct client_entry
		shown; /* but for its state and its counts. Each session has a higher number */
};

/* How far a session has shown that it has told us of its closes. The marks are the peer's. */
struct catch_up {
	uint64_t asked, answered;
	uint64_t deadline; /* after which it counts as silent, until it answers */
	struct timer timer;
	struct wait_queue waiters;
};

/* What the callers of one peer share. Starts out zeroed. */
struct callers {
	struct caller *first; /* in the order of their numbers */
	uint64_t last_mark;
	struct invitation *invitations; /* by pass */
};

/* The session whose request it is. */
struct caller {
	const struct store *store;
	const struct client_info *client;
	struct callers *all;
	/* Sends its client a request that gets no reply. */
	void (*notify)(struct caller *caller, const struct request *request);
	/* Ends its connection. */
	void (*cut_off)(struct caller *caller);
	/* Ends its session, for a request of another. `why` is for the log. */
	void (*expel)(struct caller *caller, const char *why);
	struct open_files *files;
	struct lock_client *locks;
	struct holder *holder; /* NULL unless its client takes leases */
	struct task *tasks;
	size_t task_count;
	struct catch_up catch_up;
	struct invitation *invitations; /* that it has made */
	size_t invitation_count;
	struct invitation *invited_by; /* or NULL */
	struct caller *prev, *next;
};

/* A rename has two directories, and a node in each. */
#define OUTCOME_NODES_MAX 4

/* What lasts for one run of a handler. */
struct outcome {
	struct reply reply;
	/* What it has looked at or changed, on which the reply offers leases. */
	uint64_t nodes[OUTCOME_NODES_MAX];
	size_t node_count;
	bool changes;
	char *scratch;       /* from malloc(), for the reply to point into; or NULL */
	struct error advice; /* for the client's log, with a failure. Empty at first */
};

struct task {
	struct caller *caller;
	struct request request;
	struct outcome *outcome; /* while it runs */
	struct wait_entry wait;
	bool cancellable; /* it waits, and has begun nothing */

	/* What earlier runs have done. */
	uint64_t changed;                       /* the node that one began its work on, or 0 */
	bool freed_removed;                     /* see task_await_space() */
	uint64_t wanted_space_at, zeroing_mark; /* likewise */
	uint64_t freeing_mark;
	uint64_t volume_mark;    /* see task_await_fences() */
	unsigned reclaim_rounds; /* of taking preallocated memory back from other files */
	uint64_t last_grant;     /* when a change of mtime began to recall the file's writers */
	uint64_t catch_up_mark;
	struct lock_waiter lock_waiter;
	struct job *job;
	int job_status;

	struct task *prev, *next; /* of the caller */
	char text[];              /* the request's strings */
};

#define OPERATION(NAME, name, ...)                                                                 \
	int serve_##name(struct task *task, const struct name##_request *request,                  \
	                 struct name##_reply *reply);
#include "fabric/control/operations.def"

/* Returns TASK_PARKED. */
int task_park(struct task *task, struct wait_queue *queue);

/* These return 0 if the task can go on, and else park it. */

int task_await_idle(struct task *task, struct buffer *buffer);
/*
 * Due before a node's attributes, names or bytes change, for each node that does. It waits until
 * other sessions' leases have ended. Later requests of this session may overtake it.
 */
int task_await_leases(struct task *task, struct node *node);
/* Waits, once, for memory that is on its way back to the pool. */
int task_await_space(struct task *task);
/* In a volume, waits until the members have shut out every client that has been cut off. */
int task_await_fences(struct task *task);

/* Or NULL. */
struct volume *task_volume(const struct task *task);

/* Whether its client speaks protocol 1, and so knows of no holes, special files or raw names. */
static inline bool task_is_version_1(const struct task *task)
{
	return task->caller->client->version == 1;
}

/* Returns `status`, and has the reply carry advice for the client's log. */
#define task_refuse(task, status, ...) fail(&(task)->outcome->advice, status, __VA_ARGS__)

/* Has the reply offer a lease on the node. */
void task_offer_lease(struct task *task, const struct node *node);
/* The last step of a handler whose reply has the node's attributes. Returns 0. */
int task_describe(struct task *task, const struct node *node);

/* NULL if there is none. A removed directory is none, though a lease may still keep it. */
struct node *task_find(const struct task *task, uint64_t id);
/* Both find the request's `node`. They give -ESTALE, and the second -EBADF if it is not open. */
int task_node(const struct task *task, struct node **node);
int task_file(const struct task *task, struct open_file **file);
