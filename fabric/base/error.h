/* The words that go with a negative errno. */
#pragma once

#include "fabric/base/util.h"

/* Names the thing, the cause and, where there is one, the remedy. Not yet escaped. */
struct error {
	char text[1024];
};

/* Replaces the text, which may itself be among the arguments. */
void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets the text and evaluates to `code`: return fail(error, -EINVAL, "..."). */
#define fail(error, code, ...)                                                                     \
	({                                                                                         \
		int failure_code = (code);                                                         \
		error_format(error, __VA_ARGS__);                                                  \
		failure_code;                                                                      \
	})
