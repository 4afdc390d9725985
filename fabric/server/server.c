/* Putting a peer together from its parts, and taking it apart. */
#include "fabric/server/server.h"

#include "fabric/base/memory.h"
#include "fabric/server/admission.h"
#include "fabric/server/leases.h"
#include "fabric/server/locks.h"
#include "fabric/server/tree.h"
#include "fabric/transport/pinning.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

struct server {
	struct store store;
	struct address_text address;
	struct admission *admission;
	struct listener *listener;
	struct network *network;
	struct sessions *sessions;
};

static int open_network(struct server *server, const struct fabric_settings *fabric,
                        const struct server_settings *settings, struct error *error)
{
	union socket_address address = listener_address(server->listener);
	struct loop *loop = server->store.loop;
	/* Those who may only read get a registration of their own. */
	uint64_t copies = settings->read_key_file ? 2 : 1;
	struct pinning pinning = {
		.buffers = settings->declared_read_only + copies * settings->declared_writable,
		.pool = copies * roundup(settings->pool, page_size()),
		.connections = 1,
	};
	int status =
		network_open(loop, fabric, address.any.sa_family, true, &server->network, error);

	server->address = socket_address_format(&address);
	return status ?: pinning_claim(server->network, &pinning, &loop->log, error);
}

static bool pins_memory(const struct network *network)
{
	for (size_t i = 0; i < network_count(network); i++)
		if (transport_info(network_choice(network, i))->pins)
			return true;
	return false;
}

static int make_store(struct store *store, struct network *network, uint64_t pool_bytes,
                      struct error *error)
{
	uint64_t available = memory_available(), random;
	bool pinned = pins_memory(network);
	struct pool *pool;

	if (random_fill(&random, sizeof(random)))
		return fail(error, -EIO, "cannot get random bytes: %m");
	if (pool_bytes > available)
		return fail(error, -ENOMEM,
		            "a pool of %" PRIu64 " MiB is more than the %" PRIu64
		            " MiB of memory available",
		            pool_bytes / MIB, available / MIB);
	pool = pool_create(pool_bytes, pinned);
	if (!pool)
		return fail(error, -ENOMEM, "cannot get memory for a pool of %" PRIu64 " MiB: %m",
		            pool_bytes / MIB);

	store->scheduler = scheduler_create(store->loop);
	store->buffers = buffers_create(store->loop, store->scheduler, pool, pinned);
	/* From a random start, so that a node of an earlier run is never taken for one of ours. */
	store->tree = tree_create(store->loop, store->buffers, (random >> 2) + UINT32_MAX);
	store->declared = declared_create(store, network, available - pool_bytes);
	store->leases = leases_create();
	store->locks = locks_create(store->scheduler);
	if (store->scheduler && store->buffers && store->tree && store->declared && store->leases &&
	    store->locks)
		return 0;
	return fail(error, -ENOMEM, "out of memory");
}

static int start(struct server *server, const struct fabric_settings *fabric,
                 const struct server_settings *settings, struct error *error)
{
	struct loop *loop = server->store.loop;
	int status = settings->needs_bounds ? network_check_bounds(fabric, error) : 0;

	if (!status)
		status = admission_create(&loop->log, fabric->key_file, settings,
		                          &server->admission, error);
	if (!status)
		status = listener_create(
			&(struct listener_settings){ loop, admission_tls(server->admission),
		                                     fabric->timeout, &admission_events,
		                                     server->admission },
			&settings->listen, &server->listener, error);
	if (!status)
		status = open_network(server, fabric, settings, error);
	if (!status)
		status = make_store(&server->store, server->network, settings->pool, error);
	if (status)
		return status;
	server->sessions = sessions_create(&server->store, fabric->timeout);
	admission_start(server->admission, server->network, server->sessions,
	                server->store.declared);
	return server->sessions ? 0 : fail(error, -ENOMEM, "out of memory");
}

int server_create(struct loop *loop, const struct fabric_settings *fabric,
                  const struct server_settings *settings, struct server **created,
                  struct error *error)
{
	struct server *server = calloc(1, sizeof(*server));
	int status;

	if (!server)
		return fail(error, -ENOMEM, "out of memory");
	server->store.loop = loop;
	status = start(server, fabric, settings, error);
	if (status)
		server_destroy(server);
	else
		*created = server;
	return status;
}

void server_destroy(struct server *server)
{
	if (!server)
		return;
	listener_destroy(server->listener);
	declared_withdraw_user_memory(server->store.declared);
	sessions_destroy(server->sessions);
	declared_destroy(server->store.declared);
	tree_destroy(server->store.tree);
	buffers_destroy(server->store.buffers);
	locks_destroy(server->store.locks);
	leases_destroy(server->store.leases);
	scheduler_destroy(server->store.scheduler);
	admission_destroy(server->admission);
	network_close(server->network);
	free(server);
}

struct declared *server_declared(const struct server *server)
{
	return server->store.declared;
}

const char *server_address(const struct server *server)
{
	return server->address.text;
}
