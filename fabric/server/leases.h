/*
 * Leases: who may answer for which node without asking.
 *
 * A lease covers a node's attributes, and a directory's names or a file's bytes. It lasts until it
 * is recalled, but its holder may use it only for LEASE_TIME after each reply that it gets. A
 * recall reaches the holder before any later reply does. So a change waits for the holder's answer
 * or, at most, until the time that it had at the recall has run out.
 *
 * A lease keeps its node until it is released, because its holder may have opened that by itself.
 */
#pragma once

#include "fabric/server/tree.h"

#define LEASES_OF_PEER_MAX (1U << 21)
/* After a recall, a node is leased for this long only to the session that changes it. */
#define LEASE_QUIET_TIME (LEASE_TIME + 100 * MILLISECOND)

struct leases;
struct holder; /* one session's part */

/* `root`: only requests and rare reloads change the root's names, so it can be leased. */
struct leases *leases_create(struct loop *loop, struct scheduler *scheduler, bool root);
/* Every holder must have left. Due before the tree is destroyed. */
void leases_destroy(struct leases *leases);
/* When the last holder's time runs out, of those that have left too. */
uint64_t leases_end(const struct leases *leases);

/* `recall` is to have the client answer with lease_release(). */
struct holder *holder_create(struct leases *leases, void (*recall)(void *context, uint64_t node),
                             void *context);
/* Its session has ended. Unless the client has `released` all, its time is still waited out. */
void holder_leave(struct holder *holder, bool released);
/* It is being sent a reply. */
void holder_renew(struct holder *holder);

/*
 * Due before a reply is granted that many leases. A recall would overtake the reply, so none may be
 * of a lease in it.
 */
void holder_make_room(struct holder *holder, size_t count);

/* Returns whether the holder has a lease on the node now. */
bool lease_grant(struct holder *holder, struct node *node);
/* The holder of that lease has been told enough to open the file by itself. */
void lease_allow_opening(struct holder *holder, struct node *node);
/* Recalls its lease, if it has one. */
void lease_recall(struct holder *holder, struct node *node);
/* The answer to a recall. */
void lease_release(struct holder *holder, struct node *node);
/* Ends a lease with no recall, which may free the node. Returns whether there was one. */
bool lease_end(struct holder *holder, struct node *node);

/*
 * Recalls all leases on a node but that of `changer`, which may be NULL. Returns NULL if the node
 * may change now, and else a queue to wait in before asking again.
 */
struct wait_queue *leases_recall(struct node *node, const struct holder *changer);
/*
 * A recalled lease may keep a removed file's memory. Returns NULL once each that was recalled by
 * that time has been released or its holder is silent, and else a queue to wait in.
 */
struct wait_queue *leases_await_releases(struct leases *leases, uint64_t recalled_by);
/* Ends the leases on removed files that no holder can have open. Returns whether there were any. */
bool leases_free_removed(struct leases *leases);
/* Recalls them and ends them at once, for a node that is going away whatever its holders do. */
void leases_revoke(struct node *node);
