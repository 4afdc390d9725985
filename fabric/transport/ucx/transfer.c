/* A read is a get. A write is a put and a flush, because a put completes before it lands. */
#include "fabric/transport/ucx/ucx.h"

#include "fabric/base/hash.h"

/* The provider's context counts what a transfer still waits for. */
static uintptr_t add_waits(struct transfer *transfer, int change)
{
	transfer->context[0] = (void *)((uintptr_t)transfer->context[0] + (uintptr_t)change);
	return (uintptr_t)transfer->context[0];
}

static void end_wait(struct transfer *transfer, ucs_status_t status)
{
	if (!transfer->status)
		transfer->status = ucx_errno(status);
	if (!add_waits(transfer, -1))
		DL_APPEND(ucx_endpoint(transfer->endpoint)->completed, transfer);
}

static void on_completed(void *request, ucs_status_t status, void *context)
{
	struct transfer *transfer = context;

	ucx_endpoint(transfer->endpoint)->requests--;
	ucp.request_free(request);
	end_wait(transfer, status);
}

/*
 * When a link fails, UCX first completes the flushes that wait for an answer, with success, and
 * only then reports the failure. So no completion is believed until UCX has returned.
 */
void ucx_deliver_completions(struct ucx_endpoint *endpoint)
{
	while (endpoint->completed) {
		struct transfer *transfer = endpoint->completed;

		DL_DELETE(endpoint->completed, transfer);
		transport_finish(endpoint->base.transport, transfer,
		                 endpoint->failure ? endpoint->failure : transfer->status);
	}
}

/* Takes what a call of UCX returned: a request, or else its outcome. */
static void track(struct transfer *transfer, ucs_status_ptr_t request)
{
	if (UCS_PTR_IS_PTR(request))
		ucx_endpoint(transfer->endpoint)->requests++;
	else
		end_wait(transfer, UCS_PTR_STATUS(request));
}

int ucx_post(struct endpoint *base, struct transfer *transfer, const struct registration *local)
{
	struct ucx_endpoint *endpoint = ucx_endpoint(base);
	ucp_rkey_h key = (ucp_rkey_h)(uintptr_t)transfer->remote.key;
	const ucp_request_param_t notify = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
		.cb.send = on_completed,
		.user_data = transfer,
	};
	ucp_request_param_t move = notify;

	if (endpoint->failure)
		return endpoint->failure;
	if (local) {
		move.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
		move.memh = ((const struct ucx_registration *)local)->handle;
	}
	transfer->status = 0;
	transfer->context[0] = NULL;
	add_waits(transfer, transfer->write ? 2 : 1);
	if (transfer->write) {
		track(transfer, ucp.put_nbx(endpoint->ep, transfer->memory, transfer->size,
		                            transfer->remote.address, key, &move));
		track(transfer, ucp.ep_flush_nbx(endpoint->ep, &notify));
	} else {
		track(transfer, ucp.get_nbx(endpoint->ep, transfer->memory, transfer->size,
		                            transfer->remote.address, key, &move));
	}
	ucx_wake(endpoint);
	ucx_deliver_completions(endpoint);
	return 0;
}
