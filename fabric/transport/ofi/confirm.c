/*
 * Making sure that a write on verbs has landed.
 *
 * verbs ignores FI_DELIVERY_COMPLETE. A write completes when the target's card acknowledges it,
 * which may be before the data is in the target's memory. The card does not answer a later read
 * until it is. So a read of the last byte goes out right behind each write, and the transfer ends
 * when both have.
 */
#include "fabric/transport/ofi/ofi.h"

#include "fabric/base/hash.h"

/* Bits of `awaited` in struct transfer. */
enum {
	AWAITS_TRANSFER = 1 << 0,
	AWAITS_CONFIRMATION = 1 << 1,
	AWAITS_ROOM = 1 << 2, /* for the read: it is on its endpoint's `unconfirmed` */
};

/* The read's context is one byte into the transfer's. rxm treats a context as opaque. */
static void *confirmation_context(struct transfer *transfer)
{
	return (char *)transfer->context + 1;
}

void ofi_complete(struct transport *transport, void *context, int status)
{
	size_t offset = (uintptr_t)context & 1;
	struct transfer *transfer =
		CONTAINER_OF((void *)((char *)context - offset), struct transfer, context);
	unsigned ended = offset ? AWAITS_CONFIRMATION : AWAITS_TRANSFER;

	/* A provider may report a cancelled transfer twice. */
	if (!(transfer->awaited & ended))
		return;
	transfer->awaited &= ~ended;
	transfer->status = transfer->status ?: status;
	if (status && (transfer->awaited & AWAITS_ROOM)) {
		DL_DELETE(ofi_endpoint(transfer->endpoint)->unconfirmed, transfer);
		transfer->awaited &= AWAITS_TRANSFER;
	}
	if (!transfer->awaited)
		transport_finish(transport, transfer, transfer->status);
}

static int post_read(struct ofi_endpoint *endpoint, struct transfer *transfer)
{
	struct ofi_transport *transport = ofi_transport(endpoint->base.transport);
	struct area *scratch = &transport->scratch;
	struct registration *local;
	int status = area_register(scratch, scratch->memory, &transport->base, &endpoint->base,
	                           ACCESS_LOCAL, &local);

	if (status)
		return status;
	return ofi_errno(fi_read(endpoint->ep, scratch->memory, 1, ofi_descriptor(local),
	                         endpoint->peer, transfer->remote.address + transfer->size - 1,
	                         transfer->remote.key, confirmation_context(transfer)));
}

void ofi_post_confirmations(struct ofi_endpoint *endpoint)
{
	while (endpoint->unconfirmed) {
		struct transfer *transfer = endpoint->unconfirmed;
		int status = post_read(endpoint, transfer);

		if (status == -EAGAIN)
			return;
		DL_DELETE(endpoint->unconfirmed, transfer);
		transfer->awaited &= ~AWAITS_ROOM;
		if (status)
			ofi_complete(endpoint->base.transport, confirmation_context(transfer),
			             status);
	}
}

void ofi_await(struct ofi_endpoint *endpoint, struct transfer *transfer)
{
	transfer->status = 0;
	transfer->awaited = AWAITS_TRANSFER;
	if (!transfer->write ||
	    !(ofi_transport(endpoint->base.transport)->quirks->flags & QUIRK_EARLY_COMPLETION))
		return;
	transfer->awaited |= AWAITS_CONFIRMATION | AWAITS_ROOM;
	DL_APPEND(endpoint->unconfirmed, transfer);
	ofi_post_confirmations(endpoint);
}
