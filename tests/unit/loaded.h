/* Assertions on what config_load() makes of a command line and, unless it is NULL, an INI text. */
#pragma once

#include "tests/fuzz/loading.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* cmocka has a fail() of its own. */
#undef fail
#include <cmocka.h>

/* The caller frees the result. */
static inline struct config load(const char *line, const char *ini)
{
	struct config config;
	struct error error;

	if (loading_run(&config, line, ini, ini ? strlen(ini) : 0, &error))
		fail_msg("%s with %.200s: %s", line, ini ? ini : "no file", error.text);
	return config;
}

/* `blamed` is a line of the file, or 0 for the command line. */
static inline void assert_refused(const char *line, const char *ini, unsigned blamed,
                                  const char *words)
{
	struct config config;
	struct error error = { "" };
	int result = loading_run(&config, line, ini, ini ? strlen(ini) : 0, &error);
	const char *cause;

	config_free(&config);
	if (result != -EINVAL || loading_blamed_line(&error, &cause) != blamed ||
	    !strstr(cause, words))
		fail_msg("%.200s with %.200s: wanted line %u and <%s>, got %d <%s>", line,
		         ini ? ini : "no file", blamed, words, result, error.text);
}
