/* A control message is one JSON object on one line. Only fabric/control/ looks inside one. */
#pragma once

#include "fabric/base/util.h"

#include <stdbool.h>

#define MESSAGE_SIZE_MAX (256 * KIB)
#define MESSAGE_DEPTH_MAX 8

typedef struct json_t message_t;

/* Takes a line without its newline. Returns NULL unless it is an object within the limits. */
message_t *message_decode(const char *line, size_t size);

/* Returns the line without a newline, to be freed, or NULL if it cannot be made or is too long. */
char *message_encode(const message_t *message);
/* Takes NULL. */
void message_free(message_t *message);
