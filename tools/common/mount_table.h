/* Finding a mount without asking its daemon, which may be dead or stopped. */
#pragma once

#include "fabric/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Whether files with this st_dev are on a mount of dmafs. */
bool mount_table_has_device(dev_t device);

/* Succeeds if the mount on top at `typed` is of dmafs, and gives its canonical `path`. */
int mount_table_find(const char *typed, char path[PATH_MAX], struct error *error);

/* Opens one of the status files of such a mount. Returns a descriptor or a negative errno. */
int mount_table_open(const char *typed, const char *name, struct error *error);

/* Unmounts such a mount. `lazily`, it goes even while it is in use. */
int mount_table_unmount(const char *typed, bool lazily, struct error *error);
