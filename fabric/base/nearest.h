/* Finds the known name that a mistyped one was most likely meant to be. */
#pragma once

#include <stddef.h>

/* Start with { .typed = text }, and offer every known name. */
struct nearest {
	const char *typed;
	const char *name; /* the best so far; among equals, the first */
	size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);
