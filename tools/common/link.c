#include "tools/common/link.h"

#include "fabric/base/memory.h"
#include "tools/common/daemon.h"

#include <errno.h>
#include <sys/resource.h>

#define BLOCK_MIN (64 * KIB)

int link_connect(struct link *link, const struct fabric_settings *fabric,
                 const struct peer_settings *settings, struct dmafs_peer **peer,
                 struct error *error)
{
	struct transport_info transport;
	struct peer_status described;
	int status = 0;

	if (!link->client) {
		/* A card pins its endpoints and the blocks. */
		raise_limit(RLIMIT_MEMLOCK);
		transport_prepare_environment(USE_ORDINARY);
		status = library_client_start(fabric, &link->client);
	}
	if (!status)
		status = library_connect(link->client, settings, peer);
	if (status)
		return fail(error, status, "%s", dmafs_last_error());
	library_describe(*peer, &described, &transport);
	link->pinned += transport.endpoint_pinned;
	return 0;
}

int link_allocate(struct link *link, struct error *error)
{
	return link_allocate_up_to(link, MIB, 1, error);
}

int link_allocate_up_to(struct link *link, size_t block_size, unsigned registrations,
                        struct error *error)
{
	int status;

	link->block_size = block_size;
	while (link->pinned && link->block_size > BLOCK_MIN &&
	       link->pinned + link->block_size * LINK_BLOCKS * registrations >= memory_lock_limit())
		link->block_size /= 2;
	link->memory = memory_map(LINK_BLOCKS * link->block_size, 0);
	if (!link->memory)
		return fail(error, -ENOMEM, "cannot allocate memory for transfers: %m");
	status = dmafs_register(link->client, link->memory, LINK_BLOCKS * link->block_size);
	return status ? fail(error, status, "%s", dmafs_last_error()) : 0;
}

void link_close(struct link *link)
{
	dmafs_client_stop(link->client);
	if (link->memory)
		memory_unmap(link->memory, LINK_BLOCKS * link->block_size);
}
