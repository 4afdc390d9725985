/*
 * What a peer holds as a member of a volume, beside its slab: which head it obeys, and with two
 * copies the charter and perhaps the journal. To the peer those two are only bytes.
 */
#pragma once

#include "fabric/control/handshake.h"
#include "fabric/server/task.h"

/* NULL: out of memory. */
struct custody *custody_create(void);
void custody_destroy(struct custody *custody);

/* Says in a greeting where the newest head is. It points into the custody. */
void custody_greet(const struct custody *custody, struct greeting *greeting);
/* These give -EPERM unless the caller is the head that has claimed this peer. */
int custody_check_head(struct task *task);
/* This one only if the node is a slab in use, and not for that head's guests either. */
int custody_check_change(struct task *task, const struct node *node);
