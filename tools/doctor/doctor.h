/* What the checks of dmafs doctor share. Each reports its own findings. */
#pragma once

#include "tools/commands.h"
#include "tools/common/daemon.h"

enum verdict {
	VERDICT_OK,
	VERDICT_WARN, /* a mount works, but less well than it could */
	VERDICT_FAIL,
	VERDICT_SKIP,
};

struct doctor {
	const struct config *config;
	struct daemon daemon;
	struct error warnings; /* what was logged since the last finding */
	unsigned failures;
};

/* `remedy` is NULL for what needs none. */
void doctor_report(struct doctor *doctor, const char *check, enum verdict verdict,
                   const char *remedy, const char *format, ...) PRINTF_LIKE(5, 6);

/* doctor_fuse.c */
void check_fuse_device(struct doctor *doctor);
void check_fusermount(struct doctor *doctor);

/* doctor_fabric.c: the providers, the cards and the memlock limit. Returns if they can be used. */
bool check_fabric(struct doctor *doctor);

/* doctor_peer.c: the control connection and a transfer. */
void check_peer(struct doctor *doctor);
