/* What `dmafs wait` asks of a mount. It is between the program's own parts, and not public. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

/* Gives the open file's generation as it is now at the peer, and clears POLLPRI up to that. */
#define IOCTL_GENERATION _IOR(0xDA, 1, uint64_t)
