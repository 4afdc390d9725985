/* The parts of the handlers for files that those for names use too. Each may park the task. */
#pragma once

#include "fabric/server/task.h"

/* As `open`, on this node. */
int file_open(struct task *task, struct node *node, const struct open_request *request,
              struct open_reply *reply);
int file_resize(struct task *task, struct node *node, uint64_t length);
/*
 * Due before its mtime is set. Other sessions report their writes late, and a recall makes them do
 * so now. If there was one, the task's `last_grant` is set.
 */
int file_recall_writers(struct task *task, struct node *node);
