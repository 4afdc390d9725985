#include "config/hostlist.h"

#include "fabric/base/quantity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Room for the longest host with its brackets and port. It also bounds the recursion. */
#define ITEM_MAX 300

struct expansion {
	struct hostlist *list;
	const char *end;  /* of the item being expanded */
	const char *text; /* the whole list, for messages */
	char built[ITEM_MAX + 1];
	struct error *error;
};

const char *hostlist_item_end(const char *text)
{
	bool inside = false;

	for (; *text && (inside || *text != ','); text++)
		if (*text == '[' || *text == ']')
			inside = *text == '[';
	return text;
}

static int refuse(const struct expansion *expansion, const char *cause)
{
	return fail(expansion->error, -EINVAL, "\"%.80s\": %s", expansion->text, cause);
}

static int append_built(struct expansion *expansion, size_t length)
{
	struct hostlist *list = expansion->list;

	if (list->count == PEERS_MAX)
		return fail(expansion->error, -EINVAL,
		            "\"%.80s\" names more than %d peers, the limit for a mount",
		            expansion->text, PEERS_MAX);
	list->items[list->count] = strndup(expansion->built, length);
	if (!list->items[list->count])
		return fail(expansion->error, -ENOMEM, "out of memory");
	list->count++;
	return 0;
}

/* Reads N or FIRST-LAST, which a comma or the closing bracket must follow. */
static bool scan_range(const char **at, uint64_t *first, uint64_t *last)
{
	if (!number_scan(at, first))
		return false;
	*last = *first;
	if (**at == '-') {
		++*at;
		if (!number_scan(at, last))
			return false;
	}
	return *first <= *last && *last < UINT64_MAX && (**at == ',' || **at == ']');
}

/*
 * Adds every item that starts with the `used` bytes built so far and goes on as `at` says. The
 * first `literal` bytes at `at` hold no range.
 */
/* NOLINTNEXTLINE(misc-no-recursion): each level builds at least one byte of ITEM_MAX. */
static int expand(struct expansion *expansion, const char *at, size_t literal, size_t used)
{
	static const char too_long[] = "a name or address in it is too long";
	const char *close;
	int result = 0;

	while (at + literal < expansion->end && !strchr("[]", at[literal]))
		literal++;
	if (used + literal > ITEM_MAX)
		return refuse(expansion, too_long);
	memcpy(expansion->built + used, at, literal);
	used += literal;
	at += literal;
	if (at == expansion->end)
		return append_built(expansion, used);
	close = memchr(at, ']', (size_t)(expansion->end - at));
	if (*at == ']' || !close)
		return refuse(expansion, "its brackets do not pair up");
	while (at++ < close && !result) {
		/* As in Slurm, the first number's leading zeros set the width. */
		int width = (int)MIN(strspn(at, DIGITS), ITEM_MAX + 1);
		uint64_t first, last;

		if (!scan_range(&at, &first, &last))
			return refuse(expansion, "brackets hold rising ranges, as in node[1,3-5], "
			                         "or an IPv6 address, as in [::1]");
		for (uint64_t number = first; number <= last && !result; number++) {
			size_t length =
				(size_t)snprintf(expansion->built + used, ITEM_MAX + 1 - used,
			                         "%0*" PRIu64, width, number);

			result = expand(expansion, close + 1, 0, used + length);
		}
	}
	return result;
}

static int expand_item(struct expansion *expansion, const char *start, const char *end)
{
	const char *close;
	bool ipv6;

	start += strspn(start, " \t");
	while (end > start && strchr(" \t", end[-1]))
		end--;
	if (start == end)
		return refuse(expansion, "a name or address is missing");
	expansion->end = end;
	close = memchr(start, ']', (size_t)(end - start));
	ipv6 = *start == '[' && close && memchr(start, ':', (size_t)(close - start));
	return expand(expansion, start, ipv6 ? (size_t)(close + 1 - start) : 0, 0);
}

int hostlist_expand(struct hostlist *list, const char *text, struct error *error)
{
	struct expansion expansion = { .list = list, .text = text, .error = error };
	int result;

	*list = (struct hostlist){ .items = malloc(PEERS_MAX * sizeof(char *)) };
	if (!list->items)
		return fail(error, -ENOMEM, "out of memory");
	do {
		const char *end = hostlist_item_end(text);

		result = expand_item(&expansion, text, end);
		text = end;
	} while (!result && *text++);
	return result;
}

void hostlist_free(struct hostlist *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct hostlist){ 0 };
}
