/* Starting and stopping, and the listening socket. */
#include "fabric/server/internal.h"

#include "fabric/base/memory.h"
#include "fabric/transport/pinning.h"

#include <inttypes.h>
#include <malloc.h>
#include <netdb.h>

#define ACCEPT_PAUSE (100 * MILLISECOND)

static void on_acceptable(evutil_socket_t listener, short what UNUSED, void *context)
{
	struct server *server = context;
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		connection_accept(server, fd);
	} else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
		/* The listener stays readable, and would spin the loop. */
		event_del(&server->acceptable);
		timer_start(&server->accept_pause, ACCEPT_PAUSE);
	}
}

static void resume_accepting(void *context)
{
	struct server *server = context;

	event_add(&server->acceptable, NULL);
}

static int start_listening(struct server *server, const struct address *address, int *family,
                           struct error *error)
{
	struct resolution found;
	union socket_address *local = &found.addresses[0];

	resolve(address, false, &found);
	if (found.status) {
		resolve(address, true, &found);
		if (found.status)
			return fail(error, -EADDRNOTAVAIL, "cannot listen on %s: %s", address->host,
			            gai_strerror(found.status));
		if (socket_address_is_loopback(local))
			log_print(&server->loop->log, LOG_WARNING,
			          "%s resolves to loopback, which other hosts cannot reach: "
			          "to serve them, listen on 0.0.0.0",
			          address->host);
	}

	*family = local->any.sa_family;
	server->listener = socket(*family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (server->listener < 0 ||
	    setsockopt(server->listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(server->listener, &local->any, socket_address_size(local)) ||
	    listen(server->listener, SOMAXCONN))
		return fail(error, -errno, "cannot listen on %s: %m", address_format(address).text);
	*local = socket_local_address(server->listener);
	server->address = socket_address_format(local);

	event_assign(&server->acceptable, server->loop->base, server->listener,
	             EV_READ | EV_PERSIST, on_acceptable, server);
	if (event_add(&server->acceptable, NULL))
		return fail(error, -ENOMEM, "out of memory");
	return 0;
}

static int load_keys(struct server *server, const char *key_file, const char *read_key_file,
                     struct error *error)
{
	int status = key_file ? 0 : key_ensure_default(&server->loop->log, error);

	if (!status)
		status = key_load(&server->keys[0], key_file, error);
	if (!status && read_key_file)
		status = key_load(&server->keys[1], read_key_file, error);
	if (status)
		return status;
	if (!strcmp(server->keys[0].identity, server->keys[1].identity))
		return fail(error, -EINVAL,
		            "read_key_file %s holds the full key: make another with dmafs keygen",
		            read_key_file);
	server->tls = tls_for_server(server->keys, read_key_file ? 2 : 1);
	return server->tls ? 0 : fail(error, -ENOMEM, "cannot set up TLS");
}

static int make_identity(struct server *server, struct error *error)
{
	uint64_t random[3], *words;

	if (random_fill(random, sizeof(random)))
		return fail(error, -EIO, "cannot get random bytes: %m");
	hex_encode(server->instance, &random[0], sizeof(random[0]));
	/* From a random start, so that a node of an earlier run is never taken for one of ours. */
	server->next_node = (random[1] >> 2) + UINT32_MAX;
	server->guard_seed = random[2] >> 1;

	server->guard.size = GUARD_WORDS * sizeof(*words);
	server->guard.memory = memory_map(server->guard.size, server->guard.size);
	server->root = node_create(server, S_IFDIR | 0755, NULL);
	if (!server->guard.memory || !server->root)
		return fail(error, -ENOMEM, "out of memory");
	words = (uint64_t *)server->guard.memory;
	for (unsigned i = 0; i < GUARD_WORDS; i++)
		words[i] = guard_word(server->guard_seed, i);
	return 0;
}

static int make_pool(struct server *server, uint64_t size, struct error *error)
{
	if (size > server->memory_left)
		return fail(error, -ENOMEM,
		            "a pool of %" PRIu64 " MiB is more than the %" PRIu64
		            " MiB of memory available",
		            size / MIB, server->memory_left / MIB);
	server->memory_left -= size;
	server->pool = pool_create(size, server->pins);
	if (!server->pool)
		return fail(error, -ENOMEM, "cannot get memory for a pool of %" PRIu64 " MiB: %m",
		            size / MIB);
	server->nodes_max = MAX(server->nodes_max, size / (4 * KIB));
	return 0;
}

static void tidy(void *context)
{
	struct server *server = context;

	/* Without a pool there is little to give back, and the heap may be another program's. */
	if (!server->pool)
		return;
	pool_tidy(server->pool);
	malloc_trim(0);
}

static int claim_pinning(struct server *server, const struct server_settings *settings,
                         struct error *error)
{
	/* Those who may only read get a registration of their own. */
	uint64_t copies = settings->read_key_file ? 2 : 1;
	struct pinning pinning = {
		.buffers = settings->declared_read_only + copies * settings->declared_writable,
		.pool = copies * roundup(settings->pool, page_size()),
		.connections = 1,
	};

	return pinning_claim(server->network, &pinning, &server->loop->log, error);
}

static int start(struct server *server, const struct fabric_settings *fabric,
                 const struct server_settings *settings, struct error *error)
{
	int family = AF_INET;
	int status = settings->needs_bounds ? network_check_bounds(fabric, error) : 0;

	if (!status)
		status = load_keys(server, fabric->key_file, settings->read_key_file, error);
	if (!status)
		status = make_identity(server, error);
	if (!status)
		status = start_listening(server, &settings->listen, &family, error);
	if (!status)
		status = network_open(server->loop, fabric, family, true, &server->network, error);
	if (!status)
		status = claim_pinning(server, settings, error);
	if (status)
		return status;
	for (size_t i = 0; i < network_count(server->network); i++)
		server->pins |= transport_info(network_choice(server->network, i))->pins;
	server->memory_left = memory_available();
	return settings->pool ? make_pool(server, settings->pool, error) : 0;
}

int server_create(struct loop *loop, const struct fabric_settings *fabric,
                  const struct server_settings *settings, struct server **created,
                  struct error *error)
{
	struct server *server = calloc(1, sizeof(*server));
	int status;

	if (!server)
		return fail(error, -ENOMEM, "out of memory");
	server->loop = loop;
	server->timeout = fabric->timeout;
	server->data_ports = settings->data_ports;
	server->nodes_max = FILES_AT_LEAST;
	server->listener = server->zero_fd = -1;
	timer_init(&server->accept_pause, loop, resume_accepting, server);
	timer_init(&server->linger_timer, loop, nodes_age, server);
	timer_init(&server->zero_step, loop, buffers_zero_step, server);
	timer_init(&server->tidy, loop, tidy, server);
	timer_init(&server->file_check, loop, backings_check, server);
	timer_init(&server->withdrawal, loop, backings_end_withdrawn, server);
	timer_init(&server->ready_timer, loop, requests_run_ready, server);

	status = start(server, fabric, settings, error);
	if (status) {
		server_destroy(server);
		return status;
	}
	*created = server;
	return 0;
}

void server_destroy(struct server *server)
{
	struct backing *backing, *next;

	if (!server)
		return;
	if (event_initialized(&server->acceptable))
		event_del(&server->acceptable);
	if (server->listener >= 0)
		socket_end(server->listener);
	/* First, or the end of a writer's connection would zero the tail of its owner's memory. */
	DL_FOREACH_SAFE(server->declared, backing, next)
		if (backing->buffer->kind == BUFFER_LENT)
			server_withdraw(backing->buffer);
	while (server->handshakes)
		connection_end(server->handshakes, NULL);
	while (server->sessions)
		session_end(server->sessions, NULL);

	nodes_free(server);
	while (server->zeroing)
		buffer_free(server->zeroing);
	pool_destroy(server->pool);
	region_revoke(&server->guard);
	memory_unmap(server->guard.memory, server->guard.size);
	network_close(server->network);
	tls_free(server->tls);
	if (server->zero_fd >= 0)
		close(server->zero_fd);

	timer_stop(&server->accept_pause);
	timer_stop(&server->linger_timer);
	timer_stop(&server->zero_step);
	timer_stop(&server->tidy);
	timer_stop(&server->file_check);
	timer_stop(&server->withdrawal);
	timer_stop(&server->ready_timer);
	explicit_bzero(server->keys, sizeof(server->keys));
	free(server);
}

const char *server_address(const struct server *server)
{
	return server->address.text;
}
