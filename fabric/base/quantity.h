/* Numbers, sizes and durations as people type them. Parsers return 0 or -EINVAL. */
#pragma once

#include "fabric/base/error.h"

#include <stdbool.h>

#define DIGITS "0123456789"

/* Reads the decimal digits at *text and steps over them. False if there are none, or too many. */
bool number_scan(const char **text, uint64_t *value);

/* True if all of `text` is one decimal number of at most `max`. */
bool number_parse(const char *text, uint64_t max, uint64_t *value);

/* Takes 4096, 8g, 8 GiB or 1.5G, up to what an off_t holds. Part of a byte is dropped. */
int size_parse(const char *text, uint64_t *bytes, struct error *error);

/* Takes 500ms, 10s, 2m or 1h. A bare number is seconds. */
int duration_parse(const char *text, uint64_t *nanoseconds, struct error *error);
