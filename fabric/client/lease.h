/*
 * The names and attributes that a peer's replies have brought under a lease. It is told the time.
 *
 * They may answer a call only for LEASE_TIME after the latest such request left, which the peer
 * waits out before another client's change can show, and never while a change of ours is on its
 * way. So an answer from here is the one that the peer would give.
 */
#pragma once

#include "fabric/control/operations.h"

struct lease;

struct lease *lease_create(void);
void lease_destroy(struct lease *lease);

/* Takes in what a reply brings, if it has a lease. Its request left at `sent_at`. */
void lease_take(struct lease *lease, const struct request *request, const struct reply *reply,
                uint64_t sent_at);
/* Forgets everything. */
void lease_drop(struct lease *lease);
/* The same if no reply has brought a lease for a while, to give the memory back. */
void lease_drop_if_unused(struct lease *lease, uint64_t now);

/* Around each change of ours that the peer may not have yet. */
void lease_begin_change(struct lease *lease);
void lease_end_change(struct lease *lease);
/* A change has left that gets no reply, so replies to earlier requests are out of date. */
void lease_interrupt(struct lease *lease, uint64_t now);

/* Both return 0 and set `found`, or -ENOENT for a missing name, or -EAGAIN if the peer must be
 * asked. */
int lease_stat(struct lease *lease, uint64_t node, uint64_t now, struct attributes *found);
int lease_lookup(struct lease *lease, uint64_t parent, const char *name, uint64_t now,
                 struct attributes *found);

/* The cookie after which a lookup in the directory should ask for its names, if it should. */
struct optional_number lease_names_wanted(const struct lease *lease, uint64_t directory);
