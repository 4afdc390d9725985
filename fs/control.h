/*
 * What `dmafs wait` and `dmafs cp` ask of a mount. It is not public, yet must never change: an
 * upgrade restarts no daemon, so a new command will meet an old mount.
 */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

/* Gives the open file's generation as it is now at the peer, and clears POLLPRI up to that. */
#define IOCTL_GENERATION _IOR(0xDA, 1, uint64_t)
/* Returns 1 if the open file's length cannot change, and otherwise 0. */
#define IOCTL_IS_FIXED _IO(0xDA, 2)
