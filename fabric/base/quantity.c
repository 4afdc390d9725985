#include "fabric/base/quantity.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

struct unit {
	uint64_t factor;
	const char *names[8];
};

static const struct unit size_units[] = {
	{ 1, { "", "B" } },
	{ KIB, { "K", "KB", "Ki", "KiB" } },
	{ MIB, { "M", "MB", "Mi", "MiB" } },
	{ GIB, { "G", "GB", "Gi", "GiB" } },
	{ 1024 * GIB, { "T", "TB", "Ti", "TiB" } },
	{ 0 },
};

static const struct unit duration_units[] = {
	{ MILLISECOND, { "ms", "msec" } },
	{ SECOND, { "", "s", "sec", "secs", "second", "seconds" } },
	{ 60 * SECOND, { "m", "min", "mins", "minute", "minutes" } },
	{ 3600 * SECOND, { "h", "hour", "hours" } },
	{ 0 },
};

bool number_scan(const char **text, uint64_t *value)
{
	size_t length = strspn(*text, DIGITS);

	*value = 0;
	for (size_t i = 0; i < length; i++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, (*text)[i] - '0', value))
			return false;
	*text += length;
	return length > 0;
}

bool number_parse(const char *text, uint64_t max, uint64_t *value)
{
	return number_scan(&text, value) && !*text && *value <= max;
}

static uint64_t unit_factor(const struct unit *units, const char *name)
{
	for (const struct unit *unit = units; unit->factor; unit++)
		for (const char *const *known = unit->names; *known; known++)
			if (!strcasecmp(name, *known))
				return unit->factor;
	return 0;
}

/* In integers, because strtod() follows the locale and a double loses bytes past 2^53. */
static int quantity_parse(const char *text, const struct unit *units, uint64_t *value)
{
	size_t whole_digits = strspn(text, DIGITS);
	bool point = text[whole_digits] == '.';
	const char *fraction = text + whole_digits + point;
	size_t fraction_digits = strspn(fraction, DIGITS);
	const char *unit = fraction + fraction_digits;
	uint64_t factor = unit_factor(units, unit + strspn(unit, " \t"));
	uint64_t whole = 0, part = 0;

	/* A point in a count of bytes is a slip, or a separator of thousands. */
	if (!factor || !(point ? fraction_digits : whole_digits) || (point && factor == 1))
		return -EINVAL;
	while (fraction_digits--)
		part = ((uint64_t)(fraction[fraction_digits] - '0') * factor + part) / 10;
	if ((whole_digits && !number_scan(&text, &whole)) || whole > (INT64_MAX - part) / factor)
		return -ERANGE;
	*value = whole * factor + part;
	return 0;
}

static int explain(int result, const char *text, const char *expected, struct error *error)
{
	if (result == -ERANGE)
		return fail(error, -EINVAL, "\"%.80s\" is too large", text);
	if (result)
		return fail(error, -EINVAL, "\"%.80s\" is not %s", text, expected);
	return 0;
}

int size_parse(const char *text, uint64_t *bytes, struct error *error)
{
	return explain(quantity_parse(text, size_units, bytes), text,
	               "a size, such as 4096, 64M or 1.5G", error);
}

int duration_parse(const char *text, uint64_t *nanoseconds, struct error *error)
{
	return explain(quantity_parse(text, duration_units, nanoseconds), text,
	               "a duration, such as 500ms, 10s or 2m", error);
}
