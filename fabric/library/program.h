/* The library's client, for the dmafs program, whose settings are already parsed. Not exported. */
#pragma once

#include "fabric/client/client.h"
#include "fabric/include/dmafs.h"

/* As dmafs_client_start() and dmafs_connect(). They keep no pointer into the settings. */
int library_client_start(const struct fabric_settings *fabric, struct dmafs_client **started);
int library_connect(struct dmafs_client *client, const struct peer_settings *settings,
                    struct dmafs_peer **connected);

/* Copies what is known of the peer. `status->transport` is not to be followed. */
void library_describe(struct dmafs_peer *peer, struct peer_status *status,
                      struct transport_info *transport);

/* Paths are as for dmafs_open(), and "" is the peer's top. */
int library_stat(struct dmafs_peer *peer, const char *path, struct attributes *attributes);
/* The same, and whether the peer serves the file to this client through a bounce buffer. */
int library_look_up(struct dmafs_peer *peer, const char *path, struct attributes *attributes,
                    bool *bounced);
/* The entries after the cookie `after`, or 0. The caller frees `*listing`. */
int library_list(struct dmafs_peer *peer, const char *path, uint64_t after,
                 struct listing **listing);
int library_space(struct dmafs_peer *peer, struct space *space);
/* Whether its length can never change. */
bool library_is_fixed(struct dmafs_file *file);
/* Sets memory aside for the first `size` bytes, and changes neither them nor the length. */
int library_reserve(struct dmafs_file *file, uint64_t size);
/* Removes a file, which lives on while it is open. */
int library_remove(struct dmafs_peer *peer, const char *path);
/* Makes a directory, or with a `target` a symbolic link. */
int library_make(struct dmafs_peer *peer, const char *path, mode_t mode, const char *target);
int library_link(struct dmafs_peer *peer, const char *existing, const char *path);
int library_read_link(struct dmafs_peer *peer, const char *path, char target[PATH_MAX]);
int library_set(struct dmafs_peer *peer, const char *path, const struct new_attributes *wanted);
/* For an entry of a listing. The path is for the message. */
int library_stat_node(struct dmafs_peer *peer, uint64_t node, const char *path,
                      struct attributes *attributes);

/* As in fabric/client/clients.h. The caller frees the lists. */
int library_list_clients(struct dmafs_peer *peer, uint64_t after, struct client_list *clients);
int library_list_opens(struct dmafs_peer *peer, uint64_t client, uint64_t after,
                       struct open_list *opens);
int library_list_members(struct dmafs_peer *peer, uint64_t after, struct member_list *members);
