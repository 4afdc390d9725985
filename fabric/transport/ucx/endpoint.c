/* One worker, which talks to one other. */
#include "fabric/transport/ucx/ucx.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#define QUEUE_SIZE 256

/* Cancelling needs nothing from the other side, so this bounds only a fault in UCX. */
#define CANCEL_TIME_MAX (100 * MILLISECOND)

static void cancel_transfers(struct ucx_endpoint *endpoint)
{
	const ucp_request_param_t force = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = UCP_EP_CLOSE_FLAG_FORCE,
	};
	ucs_status_ptr_t request = ucp.ep_close_nbx(endpoint->ep, &force);
	uint64_t deadline = clock_now() + CANCEL_TIME_MAX;

	if (UCS_PTR_IS_PTR(request))
		ucp.request_free(request);
	while ((ucp.worker_progress(endpoint->worker) || endpoint->requests) &&
	       clock_now() < deadline)
		;
}

static void close_worker(struct ucx_endpoint *endpoint)
{
	struct ucx_transport *transport = ucx_transport(endpoint->base.transport);

	if (endpoint->worker_fd >= 0)
		epoll_ctl(transport->base.wait_fd, EPOLL_CTL_DEL, endpoint->worker_fd, NULL);
	if (endpoint->worker)
		ucp.worker_destroy(endpoint->worker);
	if (endpoint->context != transport->context)
		ucp.cleanup(endpoint->context);
}

/* A target makes no more progress, so what still lies in its sockets never lands. */
void ucx_close_endpoint(struct endpoint *base)
{
	struct ucx_endpoint *endpoint = ucx_endpoint(base);

	ucx_leave_alone(endpoint);
	if (endpoint->ep)
		cancel_transfers(endpoint);
	ucx_forget_keys(endpoint);
	close_worker(endpoint);
	free(endpoint);
}

static ucs_status_t read_address(struct ucx_endpoint *endpoint)
{
	struct blob *blob = &endpoint->base.address;
	ucp_address_t *address;
	ucs_status_t status = ucp.worker_get_address(endpoint->worker, &address, &blob->size);

	if (status)
		return status;
	if (blob->size <= sizeof(blob->bytes))
		memcpy(blob->bytes, address, blob->size);
	else
		status = UCS_ERR_EXCEEDS_LIMIT;
	ucp.worker_release_address(endpoint->worker, address);
	return status;
}

static ucs_status_t open_worker(struct ucx_endpoint *endpoint)
{
	/* Not _SINGLE, as the thread that opens it need not be the one that runs the loop. */
	const ucp_worker_params_t parameters = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED,
	};
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = endpoint };
	ucs_status_t status = ucp.worker_create(endpoint->context, &parameters, &endpoint->worker);

	if (!status)
		status = read_address(endpoint);
	if (!status)
		status = ucp.worker_get_efd(endpoint->worker, &endpoint->worker_fd);
	if (!status && epoll_ctl(endpoint->base.transport->wait_fd, EPOLL_CTL_ADD,
	                         endpoint->worker_fd, &event))
		status = UCS_ERR_NO_MEMORY;
	return status;
}

static ucs_status_t open_at(struct ucx_transport *transport, const struct ucx_place *place,
                            struct endpoint **opened)
{
	struct ucx_endpoint *endpoint = malloc(sizeof(*endpoint));
	ucs_status_t status = UCS_OK;

	ucx_forget_complaint();
	if (!endpoint)
		return UCS_ERR_NO_MEMORY;
	*endpoint = (struct ucx_endpoint){
		.base.transport = &transport->base,
		.base.size_limit = SIZE_MAX,
		.base.queue_size = QUEUE_SIZE,
		.base.wait_fd = -1,
		.context = transport->context,
		.worker_fd = -1,
	};
	if (!endpoint->context)
		status = ucx_open_context(place, &endpoint->context);
	if (!status)
		status = open_worker(endpoint);
	if (status) {
		ucx_close_endpoint(&endpoint->base);
		return status;
	}
	ucx_wake(endpoint);
	transport->base.wants_progress = true;
	*opened = &endpoint->base;
	return UCS_OK;
}

static bool has_address(const struct ifaddrs *interface, const union socket_address *address)
{
	const union socket_address *own = (const union socket_address *)interface->ifa_addr;

	if (!own || own->any.sa_family != address->any.sa_family)
		return false;
	if (socket_address_is_loopback(address))
		return interface->ifa_flags & IFF_LOOPBACK;
	if (address->any.sa_family == AF_INET)
		return own->v4.sin_addr.s_addr == address->v4.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&own->v6.sin6_addr, &address->v6.sin6_addr);
}

/* Left to itself, UCX would listen on every interface, even for a peer that is on loopback. */
static int find_interface(const union socket_address *local, char name[IF_NAMESIZE],
                          struct error *error)
{
	struct ifaddrs *list, *found;

	if (getifaddrs(&list))
		return fail(error, -errno, "provider ucx: cannot list the interfaces: %m");
	for (found = list; found && !has_address(found, local);)
		found = found->ifa_next;
	/* An alias, such as eth0:1, is no device of its own. */
	if (found)
		snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(found->ifa_name, ":"),
		         found->ifa_name);
	freeifaddrs(list);
	if (!found)
		return fail(
			error, -EADDRNOTAVAIL,
			"provider ucx: no interface has the address %s: name one with -o domain",
			socket_address_format(local).text);
	return 0;
}

int ucx_open_endpoint(struct transport *base, const union socket_address *local,
                      struct port_range ports, struct endpoint **opened, struct error *error)
{
	struct ucx_transport *transport = ucx_transport(base);
	struct ucx_place place = { transport->devices.text, local->any.sa_family, 0 };
	unsigned count = transport->context ? 1 : port_count(ports);
	ucs_status_t status = UCS_ERR_BUSY;
	char interface[IF_NAMESIZE];

	if (!*place.devices) {
		int result = find_interface(local, interface, error);

		if (result)
			return result;
		place.devices = interface;
	}
	for (unsigned i = 0; i < count && status == UCS_ERR_BUSY; i++) {
		place.port = transport_next_port(base, ports);
		status = open_at(transport, &place, opened);
	}
	if (status == UCS_ERR_BUSY && ports.first)
		return fail(
			error, -EADDRINUSE,
			"all of data_ports %u-%u are in use: each connection needs one, and UCX "
			"may leave it unusable for a minute afterwards",
			ports.first, ports.last);
	return status ? ucx_fail(status, "open a worker", error) : 0;
}

static void on_failure(void *context, ucp_ep_h ep UNUSED, ucs_status_t status)
{
	struct ucx_endpoint *endpoint = context;

	endpoint->failure = ucx_errno(status);
}

int ucx_connect(struct endpoint *base, const struct blob *address,
                const union socket_address *remote UNUSED, struct error *error)
{
	struct ucx_endpoint *endpoint = ucx_endpoint(base);
	const ucp_ep_params_t parameters = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
		              UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = (const ucp_address_t *)address->bytes,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = { on_failure, endpoint },
	};
	ucs_status_t status;

	if (base->transport->target)
		return 0;
	if (!address->size)
		return fail(error, -EPROTO, "provider ucx: the other side's address is empty");
	ucx_forget_complaint();
	status = ucp.ep_create(endpoint->worker, &parameters, &endpoint->ep);
	ucx_wake(endpoint);
	return status ? ucx_fail(status, "reach the other side", error) : 0;
}
