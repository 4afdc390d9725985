/* A client's peers as a FUSE filesystem, on the client's loop. */
#pragma once

#include "fabric/client/client.h"
#include "fs/settings.h"

struct fs;

/*
 * Mounts at `path`, which is absolute. `ready` is called from the loop when the kernel has
 * accepted the mount. The loop is stopped when someone else unmounts it.
 */
int fs_mount(struct loop *loop, struct client *client, const struct mount_settings *settings,
             const char *path, void (*ready)(void *context), void *context, struct fs **mounted,
             struct error *error);

/* While it is mounted, the client's peers are added and dropped through these. */
int fs_add_peer(struct fs *fs, const struct peer_settings *settings, struct error *error);
/* Its name goes at once, and what is open on it gives ESTALE. */
void fs_drop_peer(struct fs *fs, struct peer *peer);

/* Due before the client is destroyed, so that its lanes are done with the mount. Takes NULL. */
void fs_stop(struct fs *fs);
/* Destroy the client first, so that what still waits on it is answered. */
void fs_unmount(struct fs *fs);
