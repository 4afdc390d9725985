/* What only the dmafs program needs of the library's client. Not exported. */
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

/* As dmafs_stat(), and whether the peer serves the file to this client through a bounce buffer. */
int library_look_up(struct dmafs_peer *peer, const char *path, struct attributes *attributes,
                    bool *bounced);
/* As dmafs_get_space(), with what it says of a pool or a volume. */
int library_space(struct dmafs_peer *peer, struct space *space);
/* Whether its length can never change. */
bool library_is_fixed(struct dmafs_file *file);

/* As in fabric/client/clients.h. The caller frees the lists. */
int library_list_clients(struct dmafs_peer *peer, uint64_t after, struct client_list *clients);
int library_list_opens(struct dmafs_peer *peer, uint64_t client, uint64_t after,
                       struct open_list *opens);
int library_list_members(struct dmafs_peer *peer, uint64_t after, struct member_list *members);
