/* Putting a peer together from its parts, and taking it apart. */
#include "fabric/server/server.h"

#include "fabric/base/memory.h"
#include "fabric/server/admission.h"
#include "fabric/server/custody.h"
#include "fabric/server/keep.h"
#include "fabric/server/leases.h"
#include "fabric/server/locks.h"
#include "fabric/server/recorder.h"
#include "fabric/server/replay.h"
#include "fabric/server/save.h"
#include "fabric/server/tree.h"
#include "fabric/transport/pinning.h"
#include "fabric/volume/volume.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct server {
	struct store store;
	struct address_text address;
	struct admission *admission;
	struct listener *listener;
	struct network *network;
	struct sessions *sessions;
	struct volume *volume; /* or NULL */
	struct recorder recorder;
	struct pool *pool;      /* which store.buffers owns */
	uint64_t pool_size;     /* as it was asked for */
	uint64_t registrations; /* of writable memory: those who only read get their own */
};

static int open_network(struct server *server, const struct fabric_settings *fabric,
                        const struct server_settings *settings, struct error *error)
{
	union socket_address address = listener_address(server->listener);
	struct loop *loop = server->store.loop;
	struct pinning pinning = {
		.buffers = settings->declared_read_only +
		           server->registrations * settings->declared_writable,
		.pool = server->registrations * roundup(settings->pool, page_size()),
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

static int refuse_pool(uint64_t size, uint64_t available, struct error *error)
{
	return fail(error, -ENOMEM,
	            "a pool of %" PRIu64 " MiB is more than the %" PRIu64
	            " MiB of memory available",
	            size / MIB, available / MIB);
}

static int cannot_map_pool(uint64_t size, struct error *error)
{
	return fail(error, -ENOMEM, "cannot get memory for a pool of %" PRIu64 " MiB: %m",
	            size / MIB);
}

static int make_store(struct server *server, const struct server_settings *settings,
                      struct error *error)
{
	uint64_t available = memory_available(), random;
	bool pinned = pins_memory(server->network);
	struct store *store = &server->store;

	if (random_fill(&random, sizeof(random)))
		return fail(error, -EIO, "cannot get random bytes: %m");
	if (server->pool_size > available)
		return refuse_pool(server->pool_size, available, error);
	server->pool = server->volume ? pool_of_volume(server->volume, pinned)
	                              : pool_create(server->pool_size, pinned);
	if (!server->pool)
		return cannot_map_pool(server->pool_size, error);

	store->scheduler = scheduler_create(store->loop);
	store->buffers = buffers_create(store->loop, store->scheduler, server->pool, pinned);
	/* From a random start, so that a node of an earlier run is never taken for one of ours. */
	store->tree = tree_create(store->loop, store->buffers, (random >> 2) + UINT32_MAX);
	store->declared = declared_create(store, server->network, available);
	store->leases = leases_create(store->loop, store->scheduler, !settings->in_program);
	store->locks = locks_create(store->scheduler);
	store->custody = custody_create();
	if (store->scheduler && store->buffers && store->tree && store->declared && store->leases &&
	    store->locks && store->custody)
		return 0;
	return fail(error, -ENOMEM, "out of memory");
}

static int start(struct server *server, const struct fabric_settings *fabric,
                 const struct server_settings *settings, struct error *error)
{
	struct loop *loop = server->store.loop;
	union socket_address address;
	int status = settings->in_program ? network_check_bounds(fabric, error) : 0;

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
	if (!status && settings->is_head)
		status = volume_create(loop, fabric, (unsigned)MAX(settings->copies, 1),
		                       server->address, &server->volume, error);
	if (!status)
		status = make_store(server, settings, error);
	if (status)
		return status;
	server->sessions = sessions_create(&server->store, fabric->timeout);
	address = listener_address(server->listener);
	admission_start(server->admission, server->network, server->sessions, &server->store,
	                socket_address_is_wildcard(&address));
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
	server->pool_size = settings->pool;
	server->registrations = settings->read_key_file ? 2 : 1;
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
	leases_destroy(server->store.leases);
	declared_destroy(server->store.declared);
	tree_destroy(server->store.tree);
	buffers_destroy(server->store.buffers);
	volume_destroy(server->volume);
	locks_destroy(server->store.locks);
	custody_destroy(server->store.custody);
	scheduler_destroy(server->store.scheduler);
	admission_destroy(server->admission);
	network_close(server->network);
	free(server);
}

struct declared *server_declared(const struct server *server)
{
	return server->store.declared;
}

struct volume *server_volume(const struct server *server)
{
	return server->volume;
}

static void flush(void *server)
{
	recorder_flush(&((struct server *)server)->recorder);
}

static bool sweep(void *server, bool first)
{
	return recorder_sweep(&((struct server *)server)->recorder, first);
}

static void on_committed(void *server)
{
	sessions_release(((struct server *)server)->sessions);
}

static void on_lapsed(void *server)
{
	sessions_disconnect(((struct server *)server)->sessions);
}

int server_take_over(struct server *server, const struct address *members, size_t count,
                     struct error *error)
{
	struct journal *journal = volume_journal(server->volume);
	struct tree *tree = server->store.tree;
	struct packer batches = { 0 };
	int status;

	if (!journal)
		return 0;
	status = volume_take_over(server->volume, members, count, &batches, error);
	if (!status && batches.size &&
	    !replay_tree(tree, server->volume,
	                 (struct unpacker){ batches.data, batches.size, false }))
		status = fail(
			error, -EBADMSG,
			"the volume's journal is damaged, or this host lacks the memory for it");
	if (!status && batches.size)
		log_print(&server->store.loop->log, LOG_NOTICE,
		          "has taken the volume over, with %" PRIu64 " name%s", tree_count(tree),
		          tree_count(tree) == 1 ? "" : "s");
	packer_free(&batches);
	if (status)
		return status;
	server->recorder = (struct recorder){ tree, .journal = journal };
	recorder_start(&server->recorder);
	journal_set_user(journal,
	                 (struct journal_user){ flush, sweep, on_committed, on_lapsed, server });
	return 0;
}

static void log_resized(const struct server *server)
{
	const struct log *log = &server->store.loop->log;
	uint64_t wanted = roundup(server->pool_size, page_size());

	if (pool_size(server->pool) > wanted)
		log_print(log, LOG_NOTICE,
		          "the pool has %" PRIu64 " KiB in use, and shrinks to %" PRIu64
		          " KiB as files are removed",
		          pool_size(server->pool) / KIB, wanted / KIB);
	else
		log_print(log, LOG_INFO, "the pool now has %" PRIu64 " KiB", wanted / KIB);
}

int server_resize_pool(struct server *server, uint64_t size, struct error *error)
{
	uint64_t wanted = roundup(size, page_size());
	uint64_t available = pool_size(server->pool) + declared_memory_left(server->store.declared);
	/* What the pool has once had stays claimed of the memlock limit. */
	uint64_t to_pin = server->registrations * (wanted - MIN(wanted, pool_mapped(server->pool)));

	if (size == server->pool_size)
		return 0;
	if (size > available)
		return refuse_pool(size, available, error);
	if (pinning_check_growth(server->network, to_pin, error))
		return fail(error, -ENOMEM, "a pool of %" PRIu64 " MiB %s", size / MIB,
		            error->text);
	if (pool_resize(server->pool, size))
		return cannot_map_pool(size, error);
	pinning_grow(server->network, to_pin);
	server->pool_size = size;
	log_resized(server);
	return 0;
}

int server_load(struct server *server, struct keep *keep, struct error *error)
{
	return keep_load(keep, &server->store, error);
}

int server_save(struct server *server, struct keep *keep, struct error *error)
{
	uint64_t end = leases_end(server->store.leases);

	sessions_disconnect(server->sessions);
	/* The next run knows nothing of these leases, so they must have run out by then. */
	while (clock_now() < end)
		usleep((end - MIN(end, clock_now())) / MICROSECOND);
	/* Or a truncate or a punch would be saved half done. */
	backlog_finish(buffers_zeroing(server->store.buffers));
	return keep_save(keep, &server->store, error);
}

void server_log_dropped(const struct server *server)
{
	struct pool_totals totals = save_totals(server->store.tree);

	if (volume_journal(server->volume))
		log_print(&server->store.loop->log, LOG_NOTICE,
		          "the members keep the volume's %s for the next head", totals.text);
	else if (totals.files)
		log_print(&server->store.loop->log, LOG_NOTICE, "dropped the %s's %s%s",
		          server->volume ? "volume" : "pool", totals.text,
		          server->volume ? "" : ": --keep DIRECTORY saves a pool");
}

const char *server_address(const struct server *server)
{
	return server->address.text;
}
