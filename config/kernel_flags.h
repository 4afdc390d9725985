/* The options that mount(8) passes to every filesystem. */
#pragma once

#include "fabric/base/options.h"

enum choice {
	CHOICE_UNSET,
	CHOICE_YES,
	CHOICE_NO,
};

/* A flag and its opposite share a field, so the last one given wins. */
struct kernel_flags {
	enum choice suid, dev, exec, sync, dirsync, atime, default_permissions;
	char *context, *fscontext, *defcontext, *rootcontext;
};

extern const struct option_row kernel_options[];

/* Sets `joined` to a list for libfuse, which the caller frees, or to NULL if nothing is set. */
int kernel_flags_join(const struct kernel_flags *flags, char **joined, struct error *error);
