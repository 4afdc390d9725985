/*
 * The file is read whole, and cut into lines and words in place.
 *
 * inih, the usual library, would lose text in silence: it cuts a line at 199 bytes, a section's
 * name at 49 bytes or its first ']', and a quoted value at " ;". It also hides a section that has
 * no keys.
 */
#include "config/ini_reader.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\f\v"
#define COMMENT_MARKS ";#"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
	const struct ini_visitor *visitor;
	void *context;
	char *next, *end; /* the text not read yet; a NUL follows it */
	char *text;       /* the present line, without its indent */
	unsigned line;
	unsigned header_line; /* 0 before the first section */
	struct error *error;
};

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static char *skip_blanks(char *text)
{
	return text + strspn(text, BLANKS);
}

static void cut_before_blanks(const char *start, char *end)
{
	while (end > start && strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';
}

static bool is_comment_or_empty(char *text)
{
	return strchr(COMMENT_MARKS, *skip_blanks(text));
}

/* Only after a blank, so that verbs;ofi_rxm and /data/run#2 are values. */
static char *find_comment(char *text, const char *marks)
{
	while (*text && !(strchr(BLANKS, text[0]) && text[1] && strchr(marks, text[1])))
		text++;
	return text;
}

/* Leaves in *text what is between the quotes, or else what is before the comment. */
static int unwrap(char **text, struct error *error)
{
	char *start = skip_blanks(*text), *close;

	if (starts_with(start, "\u201c") || starts_with(start, "\u2018") ||
	    starts_with(start, "\u201e"))
		return fail(error, -EINVAL, "the quotes are curly; use plain ones, or none");
	if (*start != '"' && *start != '\'') {
		cut_before_blanks(*text, find_comment(*text, COMMENT_MARKS));
		*text = skip_blanks(*text);
		return 0;
	}
	close = strchr(start + 1, *start);
	if (!close)
		return fail(error, -EINVAL, "the closing quote is missing");
	if (!is_comment_or_empty(close + 1))
		return fail(error, -EINVAL, "there is text after the closing quote");
	*close = '\0';
	*text = start + 1;
	return 0;
}

static int close_section(struct reader *reader)
{
	int result =
		reader->header_line ? reader->visitor->close(reader->context, reader->error) : 0;

	if (result)
		reader->line = reader->header_line;
	return result;
}

/* The bracket that closes the section, seen from just after its kind, or NULL. */
static char *find_header_end(char *name)
{
	char *at = skip_blanks(name);

	if ((*at == '"' || *at == '\'') && strchr(at + 1, *at))
		at = strchr(at + 1, *at);
	for (size_t depth = 1; *at; at++) {
		if (*at == '[')
			depth++;
		else if (*at == ']' && !--depth)
			return at;
	}
	return NULL;
}

static int read_header(struct reader *reader)
{
	char *kind = skip_blanks(reader->text + 1), *name = kind + strcspn(kind, BLANKS "]");
	char *end = find_header_end(name);
	int result = close_section(reader);

	if (result)
		return result;
	if (!end)
		return fail(reader->error, -EINVAL, "the section's closing ] is missing");
	if (!is_comment_or_empty(end + 1))
		return fail(
			reader->error, -EINVAL,
			"there is text after the section's closing ]; give it a line of its own");
	*end = '\0';
	if (*find_comment(name, COMMENT_MARKS) && !strchr("\"'", *skip_blanks(name)))
		return fail(reader->error, -EINVAL,
		            "put the comment after the closing ], or the name in quotes");
	if (*name)
		*name++ = '\0';
	result = unwrap(&name, reader->error);
	if (result)
		return result;
	reader->header_line = reader->line;
	return reader->visitor->open(reader->context, kind, name, reader->line, reader->error);
}

/* Text pasted from a web page has no-break spaces, which would pass unseen into a path. */
static void make_spaces_plain(char *text)
{
	char *out = text;

	for (; *text && !strchr("\"'", *text); text++) {
		if (starts_with(text, NO_BREAK_SPACE))
			*++text = ' ';
		*out++ = *text;
	}
	memmove(out, text, strlen(text) + 1);
}

/* Lines end with LF, CRLF or CR. Files that were joined have a byte-order mark in the middle. */
static int take_line(struct reader *reader)
{
	char *start = reader->next, *end = start + strcspn(start, "\r\n");

	reader->line++;
	if (!*end && end < reader->end)
		return fail(reader->error, -EINVAL,
		            "there is a NUL byte, as in UTF-16 or a binary file; save it as UTF-8");
	if ((size_t)(end - start) > INI_LINE_MAX)
		return fail(reader->error, -EINVAL, "the line is longer than 64 KiB");
	reader->next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
	*end = '\0';
	while (starts_with(start, BYTE_ORDER_MARK))
		start += strlen(BYTE_ORDER_MARK);
	make_spaces_plain(start);
	reader->text = skip_blanks(start);
	return 0;
}

/* A key may hold a #, as the x- options of mount(8) can. */
static int read_key(struct reader *reader)
{
	char *key = reader->text, *separator = strpbrk(key, "=:"), *value;
	int result;

	if (!separator || separator == key || find_comment(key, ";") < separator)
		return fail(reader->error, -EINVAL,
		            "\"%.80s\" is not KEY = VALUE, a [section] or a comment", key);
	value = separator + 1;
	cut_before_blanks(key, separator);
	result = unwrap(&value, reader->error);
	if (result)
		return result;
	return reader->visitor->set(reader->context, key, value, reader->line, reader->error);
}

static int read_file(const char *path, char *text, size_t *length, struct error *error)
{
	FILE *file = fopen(path, "re");
	int result = file ? 0 : -errno;

	if (file) {
		*length = fread(text, 1, INI_FILE_MAX + 1, file);
		result = ferror(file) ? -errno : 0;
		fclose(file);
	}
	if (result)
		return fail(error, result, "cannot read %s: %s", path, strerror(-result));
	if (*length > INI_FILE_MAX)
		return fail(error, -EINVAL, "%s: the file is larger than 1 MiB", path);
	text[*length] = '\0';
	return 0;
}

static int read_text(struct reader *reader, const char *path)
{
	int result = 0;

	while (!result && reader->next < reader->end) {
		result = take_line(reader);
		if (!result && !is_comment_or_empty(reader->text))
			result = *reader->text == '[' ? read_header(reader) : read_key(reader);
	}
	if (!result)
		result = close_section(reader);
	if (result)
		error_format(reader->error, "%s:%u: %s", path, reader->line, reader->error->text);
	return result;
}

int ini_read(const char *path, const struct ini_visitor *visitor, void *context,
             struct error *error)
{
	char *text = malloc(INI_FILE_MAX + 1);
	struct reader reader = { visitor, context, .next = text, .error = error };
	size_t length = 0;
	int result;

	if (!text)
		return fail(error, -ENOMEM, "out of memory");
	result = read_file(path, text, &length, error);
	reader.end = text + length;
	if (!result)
		result = read_text(&reader, path);
	free(text);
	return result;
}
