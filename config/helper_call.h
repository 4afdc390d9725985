/* How mount(8) calls its helper, and the call of dmafs mount that says the same. */
#pragma once

#include "fabric/base/error.h"

#include <stdbool.h>

#define HELPER_USAGE                                                                               \
	"mount.dmafs PEERS|/FILE MOUNTPOINT [-sfnv] [-N NAMESPACE] [-o OPTIONS] [-t TYPE]"

/* Its strings are those of the caller's argv, but for `options`. */
struct helper_call {
	char *source, *namespace; /* the second may be NULL */
	bool fake, verbose, help;
	int argc; /* with argv, for config_load() */
	char *argv[8];
	char *options;
};

/* Returns 0, -EINVAL or -ENOMEM. Either way, the caller frees `call->options`. */
int helper_call_parse(struct helper_call *call, int argc, char **argv, struct error *error);
