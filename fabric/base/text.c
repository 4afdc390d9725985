#include "fabric/base/text.h"

#include <errno.h>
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

/*
 * Returns the end of the character that starts with the byte at `at`, which is not ASCII, or NULL.
 * The ranges are those of RFC 3629, section 4.
 */
static const unsigned char *skip_sequence(const unsigned char *at)
{
	size_t size = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
	/* These rule out overlong forms, surrogates and what lies beyond U+10FFFF. */
	int least = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
	int most = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;

	if (at[0] < 0xc2 || at[0] > 0xf4 || at[1] < least || at[1] > most)
		return NULL;
	for (size_t i = 2; i < size; i++)
		if (at[i] < 0x80 || at[i] > 0xbf)
			return NULL;
	return at + size;
}

/* glibc's decoders need a locale or a module to be installed, or else take more than JSON does. */
int text_check(const char *text)
{
	const unsigned char *at = (const unsigned char *)text;

	while (at && *at)
		at = *at < 0x80 ? at + 1 : skip_sequence(at);
	return at ? 0 : -EILSEQ;
}

int name_check(const char *name)
{
	if (!*name || strchr(name, '/') || !strcmp(name, ".") || !strcmp(name, ".."))
		return -EINVAL;
	return strlen(name) > NAME_MAX ? -ENAMETOOLONG : 0;
}
