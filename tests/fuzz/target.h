/*
 * Each target takes any bytes, aborts if the code under test breaks a promise, and returns whether
 * that code accepted them. libFuzzer drives them in `make fuzz`, and tests/unit/properties.c with
 * a fixed seed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Unlike assert(), it stays when NDEBUG is set. */
#define REQUIRE(condition)                                                                         \
	((condition) ? (void)0                                                                     \
	             : (fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #condition),    \
	                abort()))

typedef bool fuzz_target(const uint8_t *data, size_t size);

fuzz_target fuzz_address; /* a PEER */
fuzz_target fuzz_config;  /* a command line, a newline, and an INI file */
fuzz_target fuzz_message; /* one line of the control stream */
fuzz_target fuzz_saved;   /* a saved pool without its header */
