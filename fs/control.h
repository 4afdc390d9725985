/*
 * What `dmafs wait`, `cp` and `info` ask of a mount. It is not public, yet must never change: an
 * upgrade restarts no daemon, so a new command will meet an old mount.
 */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

/* Gives the open file's generation as it is now at the peer, and clears POLLPRI up to that. */
#define IOCTL_GENERATION _IOR(0xDA, 1, uint64_t)
/* Returns 1 if the open file's length cannot change, and otherwise 0. */
#define IOCTL_IS_FIXED _IO(0xDA, 2)

/* The next few of the members that have some of a file. There are none outside a volume. */
struct places {
	uint64_t after; /* the number that they follow, or 0 */
	uint64_t count;
	struct place_entry {
		uint64_t number, bytes;
		char state[16], address[272];
	} items[48];
};

#define IOCTL_PLACES _IOWR(0xDA, 6, struct places)
