/* Running out of file descriptors, which libraries tend to report as something else. */
#pragma once

#include "fabric/base/error.h"

#define DESCRIPTORS_CHECK_MAX 16

/*
 * Returns 0 if `count` more descriptors can be opened now. Otherwise it gives -EMFILE or -ENFILE,
 * and words that follow the name of who has run out, as in "is out of file descriptors: ...".
 */
int descriptors_check(unsigned count, struct error *error);

/* Adds the cause and remedy of -EMFILE or -ENFILE to the text. `whose` is "its" or "the". */
void descriptors_advise(int status, const char *whose, struct error *error);

/* How many this process may have open. */
uint64_t descriptors_limit(void);
