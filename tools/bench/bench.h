/* The file that dmafs bench works on. */
#pragma once

#include "tools/common/link.h"

#define SMALL_REQUEST (4 * KIB)

struct subject {
	struct dmafs_file *file;
	uint64_t size;   /* of the part to use */
	bool is_own;     /* it is new and has no name, so it may be written */
	char name[256];  /* of one that is not our own */
	const char *why; /* it is not our own */
};

/* Makes a file in the peer's pool or, failing that, opens the largest there is for reading. */
int subject_open(struct dmafs_peer *peer, const char *peer_name, struct subject *subject,
                 struct error *error);
