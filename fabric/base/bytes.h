/* Random bytes, and bytes as hex. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define HEX_SIZE(bytes) (2 * (bytes) + 1)

/* Fit for secrets. Returns 0 or a negative errno. At most 256 bytes. */
int random_fill(void *bytes, size_t size);

/* Writes HEX_SIZE(size) characters. */
void hex_encode(char *text, const void *bytes, size_t size);

/* Returns the number of bytes, or -EINVAL if `text` is not hex or does not fit. */
ssize_t hex_decode(void *bytes, size_t capacity, const char *text);
