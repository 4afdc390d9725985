#include "fabric/control/message.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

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

void message_free(message_t *message)
{
	json_decref(message);
}
