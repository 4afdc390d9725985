/*
 * dmafs job. The command that the user types is the leader, and keeps nothing. For each role it has
 * srun start `dmafs job ROLE MOUNTPOINT` on every node. Such a task reads the record from standard
 * input, says how it has fared on standard output, and if it is a daemon stays on.
 *
 * Functions that return int give 0, or a negative errno with `error` set.
 */
#pragma once

#include "config/config.h"
#include "config/hostlist.h"
#include "tools/common/link.h"
#include "tools/tree/tree.h"

#include <jansson.h>

#define ROLE_REPORT "node-report"
#define ROLE_MEMBER "node-member"
#define ROLE_HEAD "node-head"
#define ROLE_MOUNT "node-mount"
#define ROLE_COPY "node-copy"
#define ROLE_END "node-end"

/*
 * The record is a JSON object, of which every node keeps a copy while one of its daemons runs:
 *
 *   key       the text of the key file
 *   options   those of the fabric, as for -o
 *   pool      each member's, in bytes
 * copies    1 or 2
 *   mounted   false with --no-mount
 *   members   an object with each node's HOST:PORT, once that is known
 *   head      HOST:PORT, likewise
 *   staged    there once --in has been copied whole to this head
 */
static inline const char *record_text(const json_t *record, const char *name)
{
	return json_string_value(json_object_get(record, name));
}

static inline unsigned record_copies(const json_t *record)
{
	return (unsigned)json_integer_value(json_object_get(record, "copies"));
}

/* The leader's. */
struct job {
	char mountpoint[PATH_MAX];
	struct hostlist nodes;
	json_t *record;
};

static inline bool is_in_slurm(void)
{
	return getenv("SLURM_JOB_ID");
}

/* step.c */

struct step {
	const char *role;
	const char *doing; /* for a message, as in "cannot start a member" */
	const char *node;  /* the only one to run on, or NULL */
	int input;         /* a file that holds what follows the record, or 0 */
	bool patient;      /* it may take any time, while every node keeps speaking */
	bool stays;        /* its tasks go on after they have answered */
	/* Or NULL. Is told the sum of the bytes that the tasks have moved. */
	void (*report)(void *context, uint64_t moved);
	void *context;
};

/* Waits for every task's word. Gives an object with each node's answer, even after a failure. */
int step_run(const struct job *job, const struct step *step, json_t **answers, struct error *error);

/* Fills in the nodes that the job has now, which are fewer once Slurm has given up on one. */
int find_nodes(struct job *job, struct error *error);

/* What a task says. Each takes its JSON. */
void say_ready(json_t *answer);
void say_moved(uint64_t bytes);
void say_failed(const char *why);
const char *this_node(void);

/* state.c: a node's own directory for one volume. */

struct state {
	char path[64], key[96];
	int fd;
};

/* Gives -ENOENT if it is not there, unless it is to be made. It is locked until state_close(). */
int state_open(struct state *state, const char *mountpoint, bool make, struct error *error);
/* Removes it, and the mountpoint if we made that, unless a daemon is running. */
void state_close(struct state *state, const char *mountpoint);
/* Or NULL. */
json_t *state_read(const struct state *state, const char *name);
int state_write(const struct state *state, const char *name, const json_t *value,
                struct error *error);
int state_keep_record(const struct state *state, const json_t *record, struct error *error);
int state_make_mountpoint(const struct state *state, const char *mountpoint, struct error *error);
/* The process that has the role, or 0. */
pid_t state_holder(const struct state *state, const char *role);
bool state_has_daemon(const struct state *state);
/* Takes the role until the descriptor that it returns is closed. That file is for its log. */
int state_claim(const struct state *state, const char *role, struct error *error);

/* node.c. Gives EXIT_WRONG_CALL if there is no such role. */
int node_run(const char *role, const char *mountpoint, struct error *error);

/* head.c */
int head_connect(struct link *link, const json_t *record, struct dmafs_peer **peer,
                 struct error *error);
/* Waits until it has every member, or names the node whose member it lacks. */
int head_await_all(const struct job *job, struct error *error);
/* Waits for as long as the volume is repaired and that makes progress. */
int head_await_repair(const struct job *job, struct error *error);

/* staging.c. `local` is copied to the volume, or with `out` the volume to it. */
int staging_lead(const struct job *job, const char *local, bool out, struct error *error);
int staging_work(const json_t *record, const char *mountpoint, struct error *error);
