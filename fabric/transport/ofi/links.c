/*
 * tcp before libfabric 1.17, where it has only connected (FI_EP_MSG) endpoints.
 *
 * The FI_EP_RDM endpoint of later versions is a listener and a set of just those, with eight bytes
 * sent as each connects. This file is the same, so that every version talks to every other.
 */
#include "fabric/transport/ofi/ofi.h"

#include "fabric/base/hash.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The most that tcp lets the other side send with a request. */
#define HELLO_SIZE_MAX 256

/* What each side sends as it connects: version 0 of tcp's struct xnet_rdm_cm, in network order. */
struct hello {
	uint8_t version, features;
	uint16_t port;
	uint32_t process;
};

/* One TCP connection. */
struct ofi_link {
	struct fid_ep *ep;
	struct ofi_link *prev, *next;
};

static struct hello hello_of(const struct ofi_endpoint *endpoint)
{
	return (struct hello){ .port = htons(socket_address_port(&endpoint->listening)),
		               .process = htonl((uint32_t)getpid()) };
}

static void close_link(struct ofi_endpoint *endpoint, struct ofi_link *link)
{
	if (endpoint->ep == link->ep)
		endpoint->ep = NULL;
	ofi_close(link->ep);
	DL_DELETE(endpoint->links, link);
	free(link);
}

static int open_link(struct ofi_endpoint *endpoint, struct fi_info *info, struct ofi_link **opened)
{
	struct ofi_transport *transport = ofi_transport(endpoint->base.transport);
	struct ofi_link *link = calloc(1, sizeof(*link));
	int status;

	if (!link)
		return -FI_ENOMEM;
	DL_APPEND(endpoint->links, link);
	status = fi_endpoint(transport->domain, info, &link->ep, link);
	if (!status)
		status = fi_ep_bind(link->ep, &endpoint->events->fid, 0);
	if (!status)
		status = fi_ep_bind(link->ep, &transport->shared.cq->fid, FI_TRANSMIT | FI_RECV);
	if (!status)
		status = fi_enable(link->ep);
	if (status)
		close_link(endpoint, link);
	else
		*opened = link;
	return status;
}

int ofi_links_listen(struct ofi_endpoint *endpoint, struct fi_info *info)
{
	struct ofi_transport *transport = ofi_transport(endpoint->base.transport);
	struct blob *address = &endpoint->base.address;
	int status = fi_passive_ep(transport->fabric, info, &endpoint->listener, NULL);

	if (!status)
		status = fi_pep_bind(endpoint->listener, &endpoint->events->fid, 0);
	if (!status)
		status = fi_listen(endpoint->listener);
	address->size = sizeof(address->bytes);
	return status ?: fi_getname(&endpoint->listener->fid, address->bytes, &address->size);
}

int ofi_links_dial(struct ofi_endpoint *endpoint)
{
	struct hello hello = hello_of(endpoint);
	struct ofi_link *link;
	struct fi_info *info;
	int status;

	if (endpoint->links)
		return -FI_EAGAIN;
	info = ofi.dupinfo(ofi_transport(endpoint->base.transport)->info);
	if (!info)
		return -FI_ENOMEM;
	memcpy(info->src_addr, &endpoint->listening,
	       MIN(info->src_addrlen, sizeof(endpoint->listening)));
	socket_address_set_port(info->src_addr, 0);
	status = open_link(endpoint, info, &link);
	ofi.freeinfo(info);
	if (status)
		return status;
	status = fi_connect(link->ep, &endpoint->connected, &hello, sizeof(hello));
	if (status)
		close_link(endpoint, link);
	return status ?: -FI_EAGAIN;
}

static void answer(struct ofi_endpoint *endpoint, struct fi_info *request)
{
	struct hello hello = hello_of(endpoint);
	struct ofi_link *link = NULL;

	if (!endpoint->base.transport->target || open_link(endpoint, request, &link) ||
	    fi_accept(link->ep, &hello, sizeof(hello))) {
		if (link)
			close_link(endpoint, link);
		fi_reject(endpoint->listener, request->handle, NULL, 0);
	}
	ofi.freeinfo(request);
}

/* Closing a link takes its other events off the queue, so an event's link is always open. */
void ofi_links_progress(struct ofi_endpoint *endpoint)
{
	for (;;) {
		union {
			struct fi_eq_cm_entry entry;
			char room[sizeof(struct fi_eq_cm_entry) + HELLO_SIZE_MAX];
		} event;
		struct fi_eq_err_entry failure = { 0 };
		uint32_t kind;
		ssize_t size = fi_eq_read(endpoint->events, &kind, &event, sizeof(event), 0);

		if (size == -FI_EAVAIL && fi_eq_readerr(endpoint->events, &failure, 0) > 0) {
			if (failure.fid->fclass == FI_CLASS_EP)
				close_link(endpoint, failure.fid->context);
		} else if (size < 0) {
			return;
		} else if (kind == FI_CONNREQ) {
			answer(endpoint, event.entry.info);
		} else if (kind == FI_CONNECTED) {
			endpoint->ep = ((struct ofi_link *)event.entry.fid->context)->ep;
		} else if (kind == FI_SHUTDOWN) {
			close_link(endpoint, event.entry.fid->context);
		}
	}
}

void ofi_links_close(struct ofi_endpoint *endpoint)
{
	while (endpoint->links)
		close_link(endpoint, endpoint->links);
	ofi_close(endpoint->listener);
}
