/*
 * The transport, and its workers' progress.
 *
 * A worker is either awake or armed. The descriptors of all are in one epoll set, so that idle
 * connections cost nothing.
 */
#include "fabric/transport/ucx/ucx.h"

#include "fabric/base/hash.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define BATCH 64

static void close_transport(struct transport *base)
{
	struct ucx_transport *transport = ucx_transport(base);

	if (transport->context)
		ucp.cleanup(transport->context);
	if (base->wait_fd >= 0)
		close(base->wait_fd);
	free(transport);
}

static int start(struct ucx_transport *transport, const char *domain, struct error *error)
{
	const struct ucx_place cards = { .devices = transport->devices.text };
	ucs_status_t result = UCS_OK;
	int status;

	transport->base.wait_fd = epoll_create1(EPOLL_CLOEXEC);
	if (transport->base.wait_fd < 0)
		return fail(error, -errno, "provider ucx: cannot open an epoll set: %m");
	status = ucx_load(error);
	if (!status)
		status = ucx_choose(transport, domain, error)
		                 ?: transport_claim(&transport->base.info, error);
	if (status)
		return status;
	transport->base.family = AF_UNSPEC;
	transport->base.registers_per_endpoint = !transport->base.info.pins;
	if (transport->base.info.pins)
		result = ucx_open_context(&cards, &transport->context);
	return result ? ucx_fail(result, "open its cards", error) : 0;
}

static int open_transport(const struct transport_request *request, const struct log *log,
                          struct transport **opened, struct error *error)
{
	struct ucx_transport *transport = calloc(1, sizeof(*transport));
	int status;

	if (!transport)
		return fail(error, -ENOMEM, "out of memory");
	status = start(transport, request->domain, error);
	if (status) {
		close_transport(&transport->base);
		return status;
	}
	if (request->target && !transport->context && !ucx_can_serve_safely())
		log_print(log, LOG_WARNING,
		          "provider ucx: a client that dies can abort this process: link it with "
		          "-Wl,--export-dynamic-symbol=ucs_socket_send_nb");
	*opened = &transport->base;
	return 0;
}

void ucx_wake(struct ucx_endpoint *endpoint)
{
	if (!endpoint->prev)
		DL_APPEND(ucx_transport(endpoint->base.transport)->awake, endpoint);
}

void ucx_leave_alone(struct ucx_endpoint *endpoint)
{
	if (endpoint->prev)
		DL_DELETE(ucx_transport(endpoint->base.transport)->awake, endpoint);
	endpoint->prev = NULL;
}

/* Returns whether the worker had anything to do. */
static bool work(struct ucx_endpoint *endpoint)
{
	unsigned count = endpoint->base.transport->target ? ucx_serve(endpoint->worker)
	                                                  : ucp.worker_progress(endpoint->worker);

	ucx_deliver_completions(endpoint);
	return count;
}

/* Due only when the worker has just had nothing to do. */
static bool arm_worker(struct ucx_endpoint *endpoint)
{
	if (ucp.worker_arm(endpoint->worker) == UCS_ERR_BUSY)
		return false;
	ucx_leave_alone(endpoint);
	return true;
}

/* There is nothing to drain: a closed endpoint's completions have gone with its worker. */
static void progress(struct transport *base, bool drain UNUSED)
{
	struct ucx_endpoint *endpoint, *next;
	struct epoll_event events[BATCH];
	int count = epoll_wait(base->wait_fd, events, BATCH, 0);

	for (int i = 0; i < count; i++)
		ucx_wake(events[i].data.ptr);
	/* One with no requests is armed at once, as a loop that never sleeps would forget it. */
	DL_FOREACH_SAFE(ucx_transport(base)->awake, endpoint, next)
		if (work(endpoint) || (!endpoint->requests && !arm_worker(endpoint)))
			base->wants_progress = true;
}

static bool arm(struct transport *base)
{
	struct ucx_endpoint *endpoint, *next;

	DL_FOREACH_SAFE(ucx_transport(base)->awake, endpoint, next)
		if (work(endpoint) || !arm_worker(endpoint))
			return false;
	return true;
}

const struct driver ucx_driver = {
	.open = open_transport,
	.close = close_transport,
	.progress = progress,
	.arm = arm,
	.open_endpoint = ucx_open_endpoint,
	.connect = ucx_connect,
	.close_endpoint = ucx_close_endpoint,
	.add_registration = ucx_add_registration,
	.close_registration = ucx_close_registration,
	.export = ucx_export,
	.import_key = ucx_import_key,
	.post = ucx_post,
};
