/* A control message is one JSON object on one line. */
#pragma once

#include "fabric/base/util.h"

#include <jansson.h>

#define PROTOCOL_VERSION 1
#define MESSAGE_SIZE_MAX (256 * KIB)
#define MESSAGE_DEPTH_MAX 8

/* Takes a line without its newline. Returns NULL unless it is an object within the limits. */
json_t *message_decode(const char *line, size_t size);

/* Returns the line without a newline, to be freed, or NULL if it cannot be made or is too long. */
char *message_encode(const json_t *message);
