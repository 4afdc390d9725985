/*
 * KEY=VALUE options, driven by tables. A row says where in a struct its value goes, so one table
 * gives the parser, the defaults, the help and the clean-up.
 *
 * Functions that can fail return 0, -EINVAL or -ENOMEM.
 */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/nearest.h"

#include <stdbool.h>

#define PROVIDERS_MAX 8

struct option_type {
	/* Stands for the value in help. NULL: a switch, whose bare key means yes. */
	const char *placeholder;
	/* `text` is not empty. On failure the field keeps its value. NULL: the value is ignored. */
	int (*parse)(const char *text, void *field, struct error *error);
	bool allocates; /* the field is a char * from malloc() */
};

/* A table of rows ends with one that has no name. */
struct option_row {
	const char *name; /* a final '*' matches anything */
	const struct option_type *type;
	size_t offset;
	const char *initial; /* the default as a user would type it; NULL: zero */
	const char *help;    /* NULL: not listed */
};

/* A table, and where its struct lies in the caller's. A list of them ends with NULL rows. */
struct option_group {
	const struct option_row *rows;
	size_t offset;
};

extern const struct option_type option_text;    /* char * */
extern const struct option_type option_path;    /* char * */
extern const struct option_type option_size;    /* uint64_t */
extern const struct option_type option_boolean; /* bool */

extern const struct option_row fabric_options[]; /* struct fabric_settings */
extern const struct option_row server_options[]; /* struct server_settings */

/* Gives zeroed `settings` their defaults. options_free() is due even after a failure. */
int options_init(const struct option_group *groups, void *settings, struct error *error);
void options_free(const struct option_group *groups, void *settings);

/* Applies a list such as "listen=127.0.0.1:0,provider=tcp". The last value of a key wins. */
int options_parse(const struct option_group *groups, void *settings, const char *list,
                  struct error *error);

/* The parts of options_parse(), for callers that choose among groups. */

/* `value` is NULL for a bare key. */
typedef int option_visitor(void *context, const char *key, const char *value, struct error *error);

/* Visits each item until one fails. Double quotes around a value protect its commas. */
int options_split(const char *list, option_visitor *visit, void *context, struct error *error);

/* Ignores letter case, and takes '-' for '_'. Sets `offset` to that of the field in `settings`. */
const struct option_row *options_find(const struct option_group *groups, const char *key,
                                      size_t *offset);

int option_set(const struct option_row *row, void *field, const char *value, struct error *error);

void options_offer(const struct option_group *groups, struct nearest *nearest);

/* Says that the typed key is unknown and which is nearest. Returns -EINVAL. */
int options_unknown(const struct nearest *nearest, struct error *error);
