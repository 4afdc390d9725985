/*
 * The directory in which a peer keeps its pool between runs.
 *
 * A pool is saved into a draft, which is then renamed. The draft is there, empty, for as long as a
 * peer serves, so one that is found at the start shows that the last run ended without saving.
 */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/log.h"
#include "fabric/server/store.h"

#include <stdbool.h>

struct keep;

/* Locks the directory, and changes nothing in it. */
int keep_open(const char *path, const struct log *log, struct keep **opened, struct error *error);
void keep_close(struct keep *keep);
/* Whether `path` leads to its directory. */
bool keep_is_at(const struct keep *keep, const char *path);

/* Loads the saved pool, if there is one, as load_pool() does. */
int keep_load(struct keep *keep, const struct store *store, struct error *error);

/* Due before serving. Fails if there is a saved pool that has not been loaded. */
int keep_begin(const struct keep *keep, struct error *error);
/* Undoes that, for a peer that will not serve with this directory after all. */
void keep_cancel(const struct keep *keep);

/* Due as save_pool() is. If it fails, the pool that was saved before stays, and the peer may serve
 * on. */
int keep_save(struct keep *keep, const struct store *store, struct error *error);
