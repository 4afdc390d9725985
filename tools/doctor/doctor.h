/* What the checks of dmafs doctor share. Each reports its own findings. */
#pragma once

#include "tools/commands.h"
#include "tools/common/daemon.h"

enum verdict {
	VERDICT_OK,
	VERDICT_WARN, /* a mount works, but less well than it could */
	VERDICT_FAIL,
	VERDICT_SKIP,
	VERDICT_INFO, /* a fact for the report of --full */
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

/* fuse.c: /dev/fuse and fusermount3. Returns whether a mount is worth trying. */
bool check_fuse(struct doctor *doctor);

/* kernel.c: what this kernel lacks. Only with `can_mount` does it ask about FUSE. */
void check_kernel(struct doctor *doctor, bool can_mount);

/* fabric.c: the providers, the cards and the memlock limit. Returns whether they can be used. */
bool check_fabric(struct doctor *doctor);

/* peer.c: the control connection and a transfer. Returns whether both work. */
bool check_peer(struct doctor *doctor);

/* machine.c: versions, limits, variables and cards. Call it before we change any of them. */
void describe_machine(struct doctor *doctor);

/* full.c: rights, fencing, data and speed. */
void check_in_full(struct doctor *doctor);
