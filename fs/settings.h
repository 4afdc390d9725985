/* What users can set on a mount, as plain values. */
#pragma once

#include "fabric/base/util.h"

#include <stdbool.h>

#define STAGING_MIN (4 * MIB)
#define STAGING_MAX (64 * GIB)
#define ID_UNSET UINT32_MAX

enum cache_mode {
	CACHE_NONE,
	CACHE_OPEN,
	CACHE_AUTO,
};

static inline const char *cache_mode_name(enum cache_mode mode)
{
	return mode == CACHE_NONE ? "none" : mode == CACHE_OPEN ? "open" : "auto";
}

struct mount_settings {
	enum cache_mode cache;
	uint64_t staging;  /* bytes; 0: the default, which shrinks to fit the memlock limit */
	uint32_t uid, gid; /* shown as the owner of every file, unless ID_UNSET */
	bool read_only;
	bool allow_other;
	bool allow_offline;
	bool auto_unmount;
	bool peer_root;     /* its one peer is the mount's root */
	const char *source; /* as mount(8) knows it, or NULL. Not owned */
	/* Flags of mount(8) that libfuse understands, joined by commas ("noexec,noatime"), or NULL.
	 */
	char *kernel_flags;
};
