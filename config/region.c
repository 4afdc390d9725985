/* The values of a [region NAME] section. They are checked as read, and kept as text until its end.
 */
#include "config/loader.h"
#include "fabric/base/bytes.h"
#include "fabric/base/quantity.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define HEX_DIGITS DIGITS "abcdefABCDEF"

static const char *after_0x(const char *text)
{
	return strncasecmp(text, "0x", 2) ? NULL : text + 2;
}

/* Takes the bytes with or without 0x before them, and blanks or colons between them. */
static bool read_address(const char *text, struct blob *address)
{
	char digits[HEX_SIZE(sizeof(address->bytes))];
	size_t count = 0;
	ssize_t size;

	for (text = after_0x(text) ? after_0x(text) : text; *text; text++) {
		if (count % 2 == 0 && strchr(" :", *text))
			continue;
		if (count == sizeof(digits) - 1)
			return false;
		digits[count++] = *text;
	}
	digits[count] = '\0';
	size = hex_decode(address->bytes, sizeof(address->bytes), digits);
	address->size = (size_t)MAX(size, 0);
	return size > 0;
}

/* A leading zero could be octal, or hex that has lost its 0x, so it is not guessed at. */
static bool read_number(const char *text, uint64_t *number)
{
	const char *digits = after_0x(text);

	if (!digits)
		return (text[0] != '0' || !text[1]) && number_parse(text, UINT64_MAX, number);
	errno = 0;
	*number = strtoull(digits, NULL, 16);
	return *digits && !digits[strspn(digits, HEX_DIGITS)] && !errno;
}

static int parse_address(const char *text, void *field, struct error *error)
{
	struct blob address;

	if (!read_address(text, &address))
		return fail(error, -EINVAL, "\"%.80s\" is not the bytes of fi_getname() in hex",
		            text);
	return option_text.parse(text, field, error);
}

static int parse_number(const char *text, void *field, struct error *error)
{
	uint64_t number;

	if (!read_number(text, &number))
		return fail(error, -EINVAL,
		            "\"%.80s\" is not a 64-bit number, in decimal with no leading zero or "
		            "in hex "
		            "after 0x",
		            text);
	return option_text.parse(text, field, error);
}

static int parse_provider(const char *text, void *field, struct error *error)
{
	if (strlen(text) >= sizeof(((struct region_settings *)0)->provider) || strchr(text, '+') ||
	    !strcasecmp(text, "auto"))
		return fail(error, -EINVAL,
		            "\"%.80s\" is not one provider: give the name that the region's "
		            "program uses",
		            text);
	return option_text.parse(text, field, error);
}

const struct option_type region_address_type = { "HEX", parse_address, true };
const struct option_type region_number_type = { "NUMBER", parse_number, true };
const struct option_type region_provider_type = { "NAME", parse_provider, true };

static const char *first_missing(const struct draft *draft)
{
	if (!draft->provider)
		return "provider";
	if (!draft->fabric_address)
		return "address";
	if (!draft->key)
		return "rkey";
	return draft->size ? NULL : "size";
}

int regions_add_draft(struct loader *loader, const char *name, struct error *error)
{
	const struct draft *draft = &loader->draft;
	struct region_settings *region;
	uint64_t base = 0;

	if (first_missing(draft))
		return fail(error, -EINVAL, "the region \"%.80s\" needs %s", name,
		            first_missing(draft));
	if (draft->base)
		read_number(draft->base, &base);
	if (base > UINT64_MAX - draft->size)
		return fail(error, -EINVAL, "the region \"%.80s\" runs past the last address",
		            name);
	region = calloc(1, sizeof(*region));
	if (!region)
		return fail(error, -ENOMEM, "out of memory");

	snprintf(region->provider, sizeof(region->provider), "%s", draft->provider);
	read_address(draft->fabric_address, &region->address);
	read_number(draft->key, &region->key);
	region->base = base;
	region->size = draft->size;
	region->writable = draft->writable == CHOICE_YES;
	return peers_add_region(loader, name, region, error);
}
