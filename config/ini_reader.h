/* The syntax of an INI file. It knows no section or key by name. */
#pragma once

#include "fabric/base/error.h"

#define INI_FILE_MAX MIB
#define INI_LINE_MAX (64 * KIB)

/* Strings last for the call. Each function returns 0, or a negative errno that ends the reading. */
struct ini_visitor {
	/* [KIND] or [KIND NAME]; `name` is empty in the first. */
	int (*open)(void *context, const char *kind, const char *name, unsigned line,
	            struct error *error);
	int (*set)(void *context, const char *key, const char *value, unsigned line,
	           struct error *error);
	/* The section has no more keys. A failure is reported at the line of its header. */
	int (*close)(void *context, struct error *error);
};

/*
 * Returns 0, -EINVAL for bad syntax, what the visitor returned, or another negative errno if the
 * file cannot be read. A fault in the text is told as "PATH:LINE: cause".
 */
int ini_read(const char *path, const struct ini_visitor *visitor, void *context,
             struct error *error);
