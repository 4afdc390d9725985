/* Completion queues, and sleeping on them. */
#include "fabric/transport/ofi/ofi.h"

#include "fabric/base/hash.h"

#define BATCH 32

/* Wait sets are deprecated in libfabric 2, but are used only on 1.17. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Gives 0 if we may sleep on the queue's descriptor, and -FI_EAGAIN if there is work first. */
static int arm(const struct ofi_transport *transport, const struct ofi_queue *queue)
{
	struct fid *cq = &queue->cq->fid;

	errno = 0; /* as in read_queue() */
	if (queue->wait_set)
		return fi_wait(queue->wait_set, 0) ? 0 : -FI_EAGAIN;
	return fi_trywait(transport->fabric, &cq, 1);
}

/* Some builds of efa-direct give a descriptor, but cannot arm it. */
static int open_with_wait(const struct ofi_transport *transport, struct ofi_queue *queue,
                          struct fi_cq_attr attributes, int *wait_fd)
{
	struct fid_cq *cq;
	int fd, status;

	attributes.wait_obj = queue->wait_set ? FI_WAIT_SET : FI_WAIT_FD;
	attributes.wait_set = queue->wait_set;
	status = fi_cq_open(transport->domain, &attributes, &cq, NULL);
	if (status)
		return status;
	queue->cq = cq;
	if (!fi_control(&cq->fid, FI_GETWAIT, &fd) && arm(transport, queue) != -FI_ENOSYS) {
		*wait_fd = fd;
		return 0;
	}
	ofi_close(cq);
	queue->cq = NULL;
	return -FI_ENOSYS;
}

int ofi_open_queue(struct ofi_transport *transport, struct ofi_queue *queue, int *wait_fd)
{
	struct fi_cq_attr attributes = { .size = OFI_QUEUE_SIZE, .format = FI_CQ_FORMAT_DATA };

	if (transport->quirks->flags & QUIRK_STICKY_WAIT) {
		int status = fi_wait_open(transport->fabric,
		                          &(struct fi_wait_attr){ .wait_obj = FI_WAIT_FD },
		                          &queue->wait_set);

		if (status)
			return status;
	}
	if (!(transport->quirks->flags & QUIRK_SILENT_WAIT)) {
		int status = open_with_wait(transport, queue, attributes, wait_fd);

		/* A shortage must not pass for a provider that cannot wait, and so cost a core. */
		if (!status || status == -FI_ENOMEM)
			return status;
		status = shortage_of_descriptors();
		if (status)
			return status;
	}
	transport->base.needs_polling = true;
	return fi_cq_open(transport->domain, &attributes, &queue->cq, NULL);
}

#pragma GCC diagnostic pop

void ofi_close_queue(struct ofi_queue *queue)
{
	ofi_close(queue->cq);
	ofi_close(queue->wait_set);
}

int ofi_open_queues(struct ofi_endpoint *endpoint)
{
	struct ofi_transport *transport = ofi_transport(endpoint->base.transport);
	struct fi_eq_attr attributes = { .wait_obj = FI_WAIT_FD };
	int status = 0;

	if (ofi_queues_per_endpoint(transport))
		status = ofi_open_queue(transport, &endpoint->own, &endpoint->base.wait_fd);
	if (!status && (transport->quirks->flags & QUIRK_NEEDS_EVENTS))
		return fi_eq_open(transport->fabric,
		                  &(struct fi_eq_attr){ .wait_obj = FI_WAIT_NONE },
		                  &endpoint->events, NULL);
	if (status || !(transport->quirks->flags & QUIRK_LINKS))
		return status;
	status = fi_eq_open(transport->fabric, &attributes, &endpoint->events, NULL);
	return status ?: fi_control(&endpoint->events->fid, FI_GETWAIT, &endpoint->base.wait_fd);
}

static void put_to_sleep(struct ofi_endpoint *endpoint)
{
	DL_DELETE(ofi_transport(endpoint->base.transport)->awake, endpoint);
	endpoint->prev = NULL;
}

void ofi_close_queues(struct ofi_endpoint *endpoint)
{
	if (endpoint->prev)
		put_to_sleep(endpoint);
	ofi_close_queue(&endpoint->own);
	ofi_close(endpoint->events);
}

void ofi_wake(struct endpoint *base)
{
	struct ofi_endpoint *endpoint = ofi_endpoint(base);

	if (!endpoint->prev && (endpoint->own.cq || endpoint->events))
		DL_APPEND(ofi_transport(base->transport)->awake, endpoint);
}

static int arm_endpoint(const struct ofi_transport *transport, const struct ofi_endpoint *endpoint)
{
	if (endpoint->unconfirmed)
		return -FI_EAGAIN;
	if (endpoint->own.cq)
		return arm(transport, &endpoint->own);
	return fi_trywait(transport->fabric, &(struct fid *){ &endpoint->events->fid }, 1);
}

/* An endpoint that is armed is left alone until it wakes, so idle ones cost the others nothing. */
bool ofi_arm(struct transport *base)
{
	struct ofi_transport *transport = ofi_transport(base);
	struct ofi_endpoint *endpoint, *next;

	DL_FOREACH_SAFE(transport->awake, endpoint, next) {
		if (arm_endpoint(transport, endpoint) == -FI_EAGAIN)
			return false;
		if (!endpoint->base.in_flight)
			put_to_sleep(endpoint);
	}
	return !transport->shared.cq || arm(transport, &transport->shared) != -FI_EAGAIN;
}

/* An entry with no context reports something that we did not post. */
static void finish(struct transport *transport, void *context, int status)
{
	if (context && !transport->target)
		ofi_complete(transport, context, status);
}

static void take_entry(struct transport *transport, const struct fi_cq_data_entry *entry)
{
	transport->signalled = transport->target;
	if (transport->target && (entry->flags & FI_REMOTE_CQ_DATA))
		transport_note_tag(transport, (uint32_t)entry->data);
	else
		finish(transport, entry->op_context, 0);
}

static bool read_error(struct transport *transport, struct fid_cq *cq)
{
	struct fi_cq_err_entry entry = { 0 };

	if (fi_cq_readerr(cq, &entry, 0) != 1)
		return false;
	transport->signalled = transport->target;
	finish(transport, entry.op_context, entry.err > 0 ? ofi_errno(-entry.err) : -EIO);
	return true;
}

static void read_queue(struct transport *transport, struct fid_cq *cq, bool drain)
{
	struct fi_cq_data_entry entries[BATCH];
	ssize_t count;

	do {
		/* tcp takes an old EAGAIN for news of a socket that has ended, and keeps the
		 * socket. */
		errno = 0;
		count = fi_cq_read(cq, entries, BATCH);
		for (ssize_t i = 0; i < count; i++)
			take_entry(transport, &entries[i]);
	} while (count == BATCH || (drain && count > 0) ||
	         (count == -FI_EAVAIL && read_error(transport, cq)));
}

/* An endpoint that has reported an error of its own refuses transfers, and so is replaced. */
static void read_failures(struct ofi_endpoint *endpoint)
{
	struct fi_eq_err_entry entry = { 0 };

	while (fi_eq_readerr(endpoint->events, &entry, 0) > 0) {
		endpoint->failure = -EIO;
		entry = (struct fi_eq_err_entry){ 0 };
	}
}

void ofi_progress(struct transport *base, bool drain)
{
	struct ofi_transport *transport = ofi_transport(base);
	struct ofi_endpoint *endpoint;

	/* First, so that a link which fails here is closed before anything more is posted to it. */
	if (transport->shared.cq)
		read_queue(base, transport->shared.cq, drain);
	DL_FOREACH(transport->awake, endpoint) {
		if (endpoint->listener)
			ofi_links_progress(endpoint);
		else if (endpoint->events)
			read_failures(endpoint);
		if (endpoint->own.cq)
			read_queue(base, endpoint->own.cq, drain);
		ofi_post_confirmations(endpoint);
	}
}
