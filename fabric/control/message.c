#include "fabric/control/message.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define WAITING_WEIGHT_MAX (4 * KIB)

/* Checked before parsing, because the parser recurses. */
static bool too_deep(const char *line, size_t size)
{
	bool in_string = false;
	int depth = 0;

	for (size_t i = 0; i < size && depth <= MESSAGE_DEPTH_MAX; i++) {
		if (line[i] == '"')
			in_string = !in_string;
		else if (in_string)
			i += line[i] == '\\';
		else if (line[i] == '{' || line[i] == '[')
			depth++;
		else if (line[i] == '}' || line[i] == ']')
			depth--;
	}
	return depth > MESSAGE_DEPTH_MAX;
}

message_t *message_decode(const char *line, size_t size)
{
	json_t *message;

	if (size > MESSAGE_SIZE_MAX || too_deep(line, size))
		return NULL;
	message = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);
	if (json_is_object(message))
		return message;
	json_decref(message);
	return NULL;
}

char *message_encode(const message_t *message)
{
	char *line = json_dumps(message, JSON_COMPACT);

	if (line && strlen(line) <= MESSAGE_SIZE_MAX)
		return line;
	free(line);
	return NULL;
}

/* About what a value costs in memory, up to two levels down. Any deeper costs too much. */
static size_t weight(const json_t *value)
{
	size_t total = 64 + json_string_length(value), index;
	const json_t *item;

	json_array_foreach(value, index, item)
		total += json_is_integer(item) || json_is_boolean(item) || json_is_string(item)
		                 ? 64 + json_string_length(item)
		                 : WAITING_WEIGHT_MAX;
	return json_is_object(value) ? WAITING_WEIGHT_MAX : total;
}

bool message_may_wait(const message_t *message)
{
	const json_t *value;
	size_t total = 0;
	const char *key;

	json_object_foreach((json_t *)message, key, value)
		total += strlen(key) + weight(value);
	return total < WAITING_WEIGHT_MAX;
}
