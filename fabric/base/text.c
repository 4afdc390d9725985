#include "fabric/base/text.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* U+0080 to U+009F steer terminals as the ASCII controls do. */
static bool starts_c1_control(const unsigned char *at)
{
	return at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f;
}

const char *text_escape(char *out, size_t size, const char *text)
{
	const unsigned char *start = (const unsigned char *)text;
	bool utf8 = text_check(text) == 0;
	size_t used = 0;

	for (const unsigned char *at = start; *at && used + sizeof("\\xNN") <= size; at++) {
		if (*at < 0x20 || *at == 0x7f || (*at > 0x7f && !utf8) || starts_c1_control(at) ||
		    (at > start && starts_c1_control(at - 1)))
			used += (size_t)snprintf(out + used, size - used, "\\x%02x", *at);
		else
			out[used++] = (char)*at;
	}
	out[used] = '\0';
	return out;
}

int text_check(const char *text)
{
	json_t *string = json_string(text);

	if (!string)
		return -EILSEQ;
	json_decref(string);
	return 0;
}

int name_check(const char *name)
{
	if (!*name || strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, ".."))
		return -EINVAL;
	if (strlen(name) > NAME_MAX)
		return -ENAMETOOLONG;
	return text_check(name);
}
