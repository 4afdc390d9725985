/* Loads a config from text in memory, and turns one back into text. */
#pragma once

#include "config/config.h"

/* The INI file's folder, as messages and relative paths show it. */
#define LOADING_FOLDER "/proc/self/fd/"

/*
 * `line` is what follows "dmafs", with words parted by spaces. Unless `ini` is NULL, its `size`
 * bytes are given with -c. Returns what config_load() does.
 */
int loading_run(struct config *config, const char *line, const void *ini, size_t size,
                struct error *error);

/* The line that a message blames in that INI file, or 0. Sets `cause` to the rest of it. */
unsigned loading_blamed_line(const struct error *error, const char **cause);

/*
 * Writes all that an INI file can set, but for mount(8)'s flags. The caller frees it. Sets
 * `faithful` unless a value, such as a relative path, would read back as something else.
 */
char *loading_describe(const struct config *config, bool *faithful);

/* Aborts unless `config` keeps every promise that its users rely on. */
void loading_require_valid(const struct config *config);
