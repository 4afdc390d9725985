/* Text that comes from users or from the network. */
#pragma once

#include <stddef.h>

#define ESCAPED_SIZE(size) (4 * (size))

/*
 * Copies `text` to `out` with each byte of a control character as \xNN, so that it cannot start
 * a new line or steer a terminal. Cuts what does not fit, and returns `out`.
 */
const char *text_escape(char *out, size_t size, const char *text);

/* Returns 0 if `text` is UTF-8, and so can be a string in JSON, else -EILSEQ. */
int text_check(const char *text);

/* Returns 0 if `name` can be a directory entry, else -EINVAL or -ENAMETOOLONG. */
int name_check(const char *name);
