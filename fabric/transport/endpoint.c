/* The calls on an endpoint, which may be a bundle or on a lane. */
#include "fabric/transport/driver.h"

#include "fabric/base/hash.h"
#include "fabric/base/sequel.h"
#include "fabric/base/thread.h"

#include <errno.h>

static int open_here(struct transport *transport, const union socket_address *local,
                     struct port_range ports, struct endpoint **opened, struct error *error)
{
	struct endpoint *endpoint;
	int status = pinning_add_endpoint(transport, error);
	sigset_t mask;

	if (status)
		return status;
	mask = signals_block();
	status = transport->driver->open_endpoint(transport, local, ports, &endpoint, error);
	signals_restore(&mask);
	if (status) {
		pinning_remove_endpoint(transport);
		if (status != -EADDRINUSE && status != -ENOMEM)
			status = shortage_of_descriptors() ?: status;
		return transport_explain(transport, status, error);
	}
	status = transport_add_endpoint(transport, endpoint, error);
	if (status)
		endpoint_close(endpoint);
	else
		*opened = endpoint;
	return status;
}

int endpoint_open(struct transport *transport, const union socket_address *local,
                  struct port_range ports, struct endpoint **opened, struct error *error)
{
	int status;

	lane_pause(transport->lane);
	status = open_here(transport, local, ports, opened, error);
	lane_resume(transport->lane);
	return status;
}

const struct transport_info *endpoint_info(const struct endpoint *endpoint)
{
	return &endpoint->transport->info;
}

const struct blob *endpoint_address(const struct endpoint *endpoint)
{
	return &endpoint->address;
}

int endpoint_connect(struct endpoint *endpoint, const struct blob *address,
                     const union socket_address *remote, struct error *error)
{
	struct transport *transport = endpoint->transport;
	int status;

	if (endpoint->is_bundle)
		return bundle_connect(endpoint, address, remote, error);
	lane_pause(transport->lane);
	status = transport->driver->connect(endpoint, address, remote, error);
	lane_resume(transport->lane);
	return status;
}

static void close_here(struct endpoint *endpoint)
{
	struct transport *transport = endpoint->transport;
	struct crossings *crossings = endpoint->crossings;
	struct registration *registration, *following;
	uintptr_t closed = (uintptr_t)endpoint;
	struct loose *loose = endpoint->loose;
	struct transfer *transfer, *next;

	transport->endpoint_count--;
	pinning_remove_endpoint(transport);
	transport->in_flight -= endpoint->in_flight;
	event_del(&endpoint->readable);
	DL_FOREACH_SAFE2(endpoint->registrations, registration, following, endpoint_next)
		registration_close(registration);
	transport->driver->close_endpoint(endpoint);

	/* The queue is shared, and may still name transfers that are about to be reused. */
	transport->driver->progress(transport, true);
	DL_FOREACH_SAFE(transport->finished, transfer, next)
		if ((uintptr_t)transfer->endpoint == closed)
			DL_DELETE(transport->finished, transfer);
	loose_free(loose);
	crossings_free(crossings);
}

void endpoint_close(struct endpoint *endpoint)
{
	if (endpoint && endpoint->is_bundle) {
		bundle_close(endpoint);
	} else if (endpoint) {
		struct lane *lane = endpoint->transport->lane;

		lane_pause(lane);
		close_here(endpoint);
		lane_resume(lane);
	}
}

int endpoint_import_key(struct endpoint *endpoint, const struct blob *packed, uint64_t *key)
{
	if (endpoint->is_bundle)
		return bundle_import_key(endpoint, packed, key);
	return endpoint->transport->driver->import_key(endpoint, packed, key);
}

void endpoint_expect(struct endpoint *endpoint)
{
	struct transport *transport = endpoint->transport;

	if (!transport->info.needs_notice)
		return;
	if (endpoint->is_bundle)
		bundle_expect(endpoint);
	else if (transport->lane)
		inbox_post(&transport->lane->inbox, &transport->notes.expecting);
	else
		transport_expect(transport);
}

size_t endpoint_size_limit(const struct endpoint *endpoint)
{
	return endpoint->size_limit;
}

size_t endpoint_read_limit(const struct endpoint *endpoint, size_t total)
{
	return MAX(endpoint->size_limit, MIN(endpoint->provider_size_limit, total / 2));
}

int endpoint_post_here(struct endpoint *endpoint, struct transfer *transfer,
                       struct registration *local)
{
	struct transport *transport = endpoint->transport;
	int status = 0;

	/*
	 * Some providers accept any number, and overrun their queues. No limit is shared between
	 * endpoints, since stalled peers would use it up.
	 */
	if (endpoint->in_flight >= endpoint->queue_size)
		return -EAGAIN;
	if (is_loose(transport, transfer))
		status = loose_begin(endpoint, transfer, &local);

	if (status)
		return status;

	transfer->endpoint = endpoint;
	transfer->finished = false;
	status = transport->driver->post(endpoint, transfer, local);
	if (status) {
		if (is_loose(transport, transfer))
			loose_end(transfer, false);
		transport->wants_progress = true;
		return status;
	}
	/* A tick is far longer than a transfer takes. */
	if (transport->needs_polling)
		transport_expect(transport);
	endpoint->in_flight++;
	transport->in_flight++;
	loop_keep_awake(transport->loop);
	return 0;
}

int endpoint_post(struct endpoint *endpoint, struct transfer *transfer)
{
	struct transport *transport = endpoint->transport;
	struct registration *local = NULL;
	int status = 0;

	if (endpoint->is_bundle)
		return bundle_post(endpoint, transfer);
	if (transfer->area && transport->info.requires_local_mr)
		status = area_register(transfer->area, transfer->memory, transport, endpoint,
		                       ACCESS_LOCAL, &local);
	if (status)
		return status;
	if (transfer->sequel && (!transport->lane || transfer->guarded))
		transfer->sequel->barred = true;
	return transport->lane ? crossing_post(endpoint, transfer, local)
	                       : endpoint_post_here(endpoint, transfer, local);
}
