/* What `dmafs serve --volume` does as it starts, and again on a reload. */
#pragma once

#include "fabric/volume/volume.h"

/* Adds those of a host list that are not members yet. */
int head_add_members(struct volume *volume, const char *list, struct error *error);
/*
 * Runs the loop until all are up, or `time` has passed or the loop is stopped. Logs those that are
 * missing then, and fails if all are.
 */
int head_await_members(struct volume *volume, struct loop *loop, uint64_t time,
                       struct error *error);
