/* What the commands that move data with no mount share: a client, its peers, and its memory. */
#pragma once

#include "config/config.h"
#include "fabric/library/program.h"

/* Of the largest size. More would not stay in the processor's cache. */
#define LINK_BLOCKS 4

/* Starts out zeroed. */
struct link {
	struct dmafs_client *client;
	uint64_t pinned; /* by the endpoints */
	char *memory;    /* LINK_BLOCKS blocks */
	size_t block_size;
};

/* Starts the client if need be. The peer lasts until link_close(). */
int link_connect(struct link *link, const struct fabric_settings *fabric,
                 const struct peer_settings *settings, struct dmafs_peer **peer,
                 struct error *error);
/* Registers the blocks, once all peers are connected. They have 1 MiB, or what memlock allows. */
int link_allocate(struct link *link, struct error *error);
/* The same with blocks of up to `block_size`, which will be registered so many times in all. */
int link_allocate_up_to(struct link *link, size_t block_size, unsigned registrations,
                        struct error *error);
/* Ends the transfers and files that are left. */
void link_close(struct link *link);
