#pragma once

#include "fabric/base/address.h"

#include <limits.h>
#include <stdint.h>

/* What a guest needs to reach the peer as we do. Before changing it, see fs/lending.h. */
struct directions {
	struct address address; /* numeric */
	char provider[64], domain[DOMAIN_TEXT_MAX];
	char key_file[PATH_MAX];
	uint64_t timeout; /* ours */
};
