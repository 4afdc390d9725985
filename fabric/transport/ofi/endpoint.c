/* One FI_EP_RDM endpoint, which talks to one other, and its transfers. */
#include "fabric/transport/ofi/ofi.h"

#include <stdlib.h>
#include <string.h>

/* FI_OPT_MAX_RMA_SIZE, which older headers lack and older providers refuse. */
#define OPTION_MAX_RMA_SIZE 14
#if FI_MAJOR_VERSION >= 2
_Static_assert(OPTION_MAX_RMA_SIZE == FI_OPT_MAX_RMA_SIZE, "the option has another number");
#endif

/* Over TCP, 1 MiB moves faster as two transfers than as one, or as more. */
#define SOCKET_TRANSFER_MAX (512 * KIB)

#define RXM_CORE_QUEUE_SIZE 128

_Static_assert(sizeof(((struct transfer *)0)->context) >= sizeof(struct fi_context2),
               "a transfer must have room for the provider's context");

void ofi_close_endpoint(struct endpoint *base)
{
	struct ofi_endpoint *endpoint = ofi_endpoint(base);

	if (endpoint->listening.any.sa_family)
		ofi_end_sockets(endpoint);
	ofi_links_close(endpoint);
	ofi_close(endpoint->ep);
	ofi_close_queues(endpoint);
	ofi_close(endpoint->addresses);
	free(endpoint);
}

static int enable(struct ofi_endpoint *endpoint, struct fi_info *info)
{
	struct ofi_transport *transport = ofi_transport(endpoint->base.transport);
	struct fi_av_attr table = { .type = FI_AV_TABLE, .count = 1 };
	struct blob *address = &endpoint->base.address;
	struct ofi_queue *queue =
		ofi_queues_per_endpoint(transport) ? &endpoint->own : &transport->shared;
	int status = ofi_open_queues(endpoint);

	if (status)
		return status;
	if (transport->quirks->flags & QUIRK_LINKS)
		return ofi_links_listen(endpoint, info);
	status = fi_av_open(transport->domain, &table, &endpoint->addresses, NULL);
	if (status)
		return status;
	status = fi_endpoint(transport->domain, info, &endpoint->ep, NULL);
	if (status)
		return status;
	status = fi_ep_bind(endpoint->ep, &endpoint->addresses->fid, 0);
	if (status)
		return status;
	status = fi_ep_bind(endpoint->ep, &queue->cq->fid, FI_TRANSMIT | FI_RECV);
	if (status)
		return status;
	status = endpoint->events ? fi_ep_bind(endpoint->ep, &endpoint->events->fid, 0) : 0;
	if (status)
		return status;
	status = fi_enable(endpoint->ep);
	if (status)
		return status;
	address->size = sizeof(address->bytes);
	return fi_getname(&endpoint->ep->fid, address->bytes, &address->size);
}

static int open_at(struct ofi_transport *transport, struct fi_info *info,
                   struct ofi_endpoint **opened)
{
	struct ofi_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	int status;

	if (!endpoint)
		return -FI_ENOMEM;
	endpoint->base.transport = &transport->base;
	endpoint->base.wait_fd = -1;
	status = enable(endpoint, info);
	if (status) {
		ofi_close_endpoint(&endpoint->base);
		return status;
	}
	*opened = endpoint;
	return 0;
}

static int open_in_range(struct ofi_transport *transport, struct fi_info *info,
                         struct port_range ports, struct ofi_endpoint **opened)
{
	int status = -FI_EADDRINUSE;

	for (unsigned i = 0; i < port_count(ports) && status == -FI_EADDRINUSE; i++) {
		socket_address_set_port(info->src_addr,
		                        transport_next_port(&transport->base, ports));
		status = open_at(transport, info, opened);
	}
	return status;
}

/*
 * An address that follows the control stream is sent without its host, and the other side puts
 * in the one that it reached us at. That also works across address translation.
 */
static void hide_host(struct blob *address)
{
	union socket_address full, bare = { .v6 = { 0 } };

	memcpy(&full, address->bytes, sizeof(full));
	bare.any.sa_family = full.any.sa_family;
	socket_address_set_port(&bare, socket_address_port(&full));
	memcpy(address->bytes, &bare, sizeof(bare));
}

static void read_limits(struct ofi_endpoint *endpoint, const struct fi_info *info)
{
	size_t limit = 0, size = sizeof(limit);

	endpoint->base.queue_size = MIN(info->tx_attr->size, OFI_QUEUE_SIZE);
	/* Each write takes two places, in the shorter queue that rxm has under its own. */
	if (ofi_transport(endpoint->base.transport)->quirks->flags & QUIRK_EARLY_COMPLETION)
		endpoint->base.queue_size = MIN(info->tx_attr->size, RXM_CORE_QUEUE_SIZE) / 2;
	endpoint->base.size_limit = info->ep_attr->max_msg_size;
	if (endpoint->ep &&
	    !fi_getopt(&endpoint->ep->fid, FI_OPT_ENDPOINT, OPTION_MAX_RMA_SIZE, &limit, &size) &&
	    limit)
		endpoint->base.size_limit = limit;
	if (endpoint->listening.any.sa_family) {
		endpoint->base.provider_size_limit = endpoint->base.size_limit;
		endpoint->base.size_limit = MIN(endpoint->base.size_limit, SOCKET_TRANSFER_MAX);
	}
}

int ofi_open_endpoint(struct transport *base, const union socket_address *local,
                      struct port_range ports, struct endpoint **opened, struct error *error)
{
	struct ofi_transport *transport = ofi_transport(base);
	struct fi_info *info = ofi.dupinfo(transport->info);
	struct ofi_endpoint *endpoint = NULL;
	int status;

	if (!info)
		return fail(error, -ENOMEM, "out of memory");
	if (transport->follows_control)
		memcpy(info->src_addr, local, MIN(info->src_addrlen, sizeof(*local)));
	if (transport->quirks->flags & QUIRK_SOCKETS)
		status = open_in_range(transport, info, ports, &endpoint);
	else
		status = open_at(transport, info, &endpoint);
	ofi.freeinfo(info);

	if (status == -FI_EADDRINUSE && ports.first)
		return fail(
			error, -EADDRINUSE,
			"all of data_ports %u-%u are in use: each path of a connection needs one",
			ports.first, ports.last);
	if (status)
		return fail(error, ofi_errno(status), "provider %s: cannot open an endpoint: %s%s",
		            base->info.name, ofi.strerror(-status),
		            ofi_endpoint_advice(transport->info, status));
	if (transport->quirks->flags & QUIRK_SOCKETS)
		memcpy(&endpoint->listening, endpoint->base.address.bytes,
		       sizeof(endpoint->listening));
	if (transport->follows_control)
		hide_host(&endpoint->base.address);
	read_limits(endpoint, transport->info);
	ofi_wake(&endpoint->base);
	*opened = &endpoint->base;
	return 0;
}

/* libfabric reads as many bytes as the format has, whatever it is given. */
static bool well_formed(const struct ofi_transport *transport, const struct blob *ours,
                        const struct blob *theirs)
{
	switch (transport->info->addr_format) {
	case FI_ADDR_STR:
		return memchr(theirs->bytes, '\0', theirs->size);
	case FI_SOCKADDR:
	case FI_SOCKADDR_IN:
	case FI_SOCKADDR_IN6:
	case FI_SOCKADDR_IB:
		return ours->size == theirs->size &&
		       !memcmp(ours->bytes, theirs->bytes, sizeof(sa_family_t));
	default:
		return ours->size == theirs->size;
	}
}

int ofi_connect(struct endpoint *base, const struct blob *address,
                const union socket_address *remote, struct error *error)
{
	struct ofi_transport *transport = ofi_transport(base->transport);
	struct ofi_endpoint *endpoint = ofi_endpoint(base);
	const void *bytes = address->bytes;
	union socket_address given, filled = *remote;

	if (transport->base.target && !(transport->quirks->flags & QUIRK_KNOWS_INITIATOR))
		return 0;
	if (!well_formed(transport, &base->address, address))
		return fail(error, -EPROTO, "provider %s: the two sides' addresses differ in kind",
		            transport->base.info.name);
	if (transport->quirks->flags & QUIRK_SOCKETS) {
		memcpy(&given, bytes, sizeof(given));
		socket_address_set_port(&filled, socket_address_port(&given));
		if (socket_address_is_wildcard(&given))
			bytes = &filled;
		memcpy(&endpoint->connected, bytes, sizeof(endpoint->connected));
	}
	if (endpoint->addresses &&
	    fi_av_insert(endpoint->addresses, bytes, 1, &endpoint->peer, 0, NULL) != 1)
		return fail(error, -EADDRNOTAVAIL, "provider %s refuses the other side's address",
		            transport->base.info.name);
	return 0;
}

static int post(struct ofi_endpoint *endpoint, struct transfer *transfer, void *descriptor)
{
	void *descriptors[2] = { descriptor };
	struct iovec pieces[] = {
		{ transfer->memory, transfer->size },
		{ &transfer->guard, sizeof(transfer->guard) },
	};
	struct fi_rma_iov remotes[] = {
		{ transfer->remote.address, transfer->size, transfer->remote.key },
		{ transfer->guard_source.address, sizeof(transfer->guard),
		  transfer->guard_source.key },
	};
	struct fi_msg_rma message = {
		.msg_iov = pieces,
		.desc = descriptors,
		.iov_count = transfer->guarded ? 2 : 1,
		.addr = endpoint->peer,
		.rma_iov = remotes,
		.rma_iov_count = transfer->guarded ? 2 : 1,
		.context = transfer->context,
		.data = transfer->tag,
	};

	/* Without FI_DELIVERY_COMPLETE a write completes before it lands. */
	if (transfer->write)
		return ofi_errno(fi_writemsg(endpoint->ep, &message,
		                             FI_COMPLETION | FI_DELIVERY_COMPLETE |
		                                     (transfer->tag ? FI_REMOTE_CQ_DATA : 0)));
	if (transfer->guarded)
		return ofi_errno(fi_readmsg(endpoint->ep, &message, FI_COMPLETION));
	return ofi_errno(fi_read(endpoint->ep, transfer->memory, transfer->size, descriptors[0],
	                         endpoint->peer, transfer->remote.address, transfer->remote.key,
	                         transfer->context));
}

int ofi_post(struct endpoint *base, struct transfer *transfer, const struct registration *local)
{
	struct ofi_endpoint *endpoint = ofi_endpoint(base);
	int status;

	ofi_wake(base);
	if (!endpoint->ep)
		return ofi_errno(ofi_links_dial(endpoint));
	status = endpoint->failure ?: post(endpoint, transfer, ofi_descriptor(local));
	if (!status)
		ofi_await(endpoint, transfer);
	return status;
}
