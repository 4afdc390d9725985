/* A provider's fabric, domain and completion queue. */
#include "fabric/transport/ofi/ofi.h"

#include <stdlib.h>

#define QUEUE_SIZE 1024
#define BATCH 32

static void close_transport(struct transport *base)
{
	struct ofi_transport *transport = ofi_transport(base);

	ofi_close(transport->queue);
	ofi_close(transport->wait_set);
	ofi_close(transport->domain);
	ofi_close(transport->fabric);
	ofi.freeinfo(transport->info);
	free(transport);
}

/* Wait sets are deprecated in libfabric 2, but are used only on 1.17. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static int open_queue(struct ofi_transport *transport)
{
	struct fi_cq_attr attributes = {
		.size = QUEUE_SIZE,
		.format = FI_CQ_FORMAT_CONTEXT,
		.wait_obj = FI_WAIT_FD,
	};

	if (transport->quirks->flags & QUIRK_STICKY_WAIT) {
		int status = fi_wait_open(transport->fabric,
		                          &(struct fi_wait_attr){ .wait_obj = FI_WAIT_FD },
		                          &transport->wait_set);

		if (status)
			return status;
		attributes.wait_obj = FI_WAIT_SET;
		attributes.wait_set = transport->wait_set;
	}
	if (!fi_cq_open(transport->domain, &attributes, &transport->queue, NULL))
		return fi_control(&transport->queue->fid, FI_GETWAIT, &transport->base.wait_fd);

	/* efa often has no wait descriptor. */
	attributes.wait_obj = FI_WAIT_NONE;
	transport->queue = NULL;
	return fi_cq_open(transport->domain, &attributes, &transport->queue, NULL);
}

static bool arm(struct transport *base)
{
	struct ofi_transport *transport = ofi_transport(base);
	struct fid *queue = &transport->queue->fid;

	if (transport->wait_set)
		return fi_wait(transport->wait_set, 0) != 0;
	return fi_trywait(transport->fabric, &queue, 1) != -FI_EAGAIN;
}

#pragma GCC diagnostic pop

static int open_objects(struct ofi_transport *transport, struct error *error)
{
	const char *step = "fabric";
	int status = ofi.fabric(transport->info->fabric_attr, &transport->fabric, NULL);

	if (!status) {
		step = "domain";
		status = fi_domain(transport->fabric, transport->info, &transport->domain, NULL);
	}
	if (!status) {
		step = "completion queue";
		status = open_queue(transport);
	}
	if (status)
		return fail(error, ofi_errno(status), "provider %s: cannot open its %s: %s",
		            transport->base.info.name, step, ofi.strerror(-status));
	return 0;
}

static int open_transport(const struct transport_request *request, const struct log *log,
                          struct transport **opened, struct error *error)
{
	struct ofi_transport *transport;
	struct fi_info *info;
	bool sockets;
	int status = ofi_load(error);

	if (!status)
		status = ofi_choose(request, &info, error);
	if (status)
		return status;
	transport = calloc(1, sizeof(*transport));
	if (!transport) {
		ofi.freeinfo(info);
		return fail(error, -ENOMEM, "out of memory");
	}

	transport->info = info;
	transport->quirks = quirks_by_info(info);
	sockets = transport->quirks->flags & QUIRK_SOCKETS;
	transport->follows_control = sockets && !request->domain;
	transport->base.family = sockets ? request->family : AF_UNSPEC;
	transport->base.registers_per_endpoint =
		sockets || (info->domain_attr->mr_mode & FI_MR_ENDPOINT);
	transport->base.wait_fd = -1;
	transport->base.queue_size = QUEUE_SIZE;
	ofi_describe(info, request, &transport->base.info);
	if (transport->quirks->flags & QUIRK_UNSAFE)
		log_print(log, LOG_WARNING,
		          "provider %s can hang or lose data when the other side dies: prefer tcp",
		          request->name);

	status = ofi_check_environment(transport->quirks, request->target, log, error);
	if (!status)
		status = open_objects(transport, error);
	if (status) {
		close_transport(&transport->base);
		return status;
	}
	*opened = &transport->base;
	return 0;
}

/* An entry with no context reports something that we did not post. */
static void finish(struct transport *transport, void *context, int status)
{
	if (context)
		transport_finish(transport, CONTAINER_OF(context, struct transfer, context),
		                 status);
}

static bool read_error(struct ofi_transport *transport)
{
	struct fi_cq_err_entry entry = { 0 };

	if (fi_cq_readerr(transport->queue, &entry, 0) != 1)
		return false;
	finish(&transport->base, entry.op_context, entry.err > 0 ? ofi_errno(-entry.err) : -EIO);
	return true;
}

static void progress(struct transport *base, bool drain)
{
	struct ofi_transport *transport = ofi_transport(base);
	struct fi_cq_entry entries[BATCH];
	ssize_t count;

	do {
		count = fi_cq_read(transport->queue, entries, BATCH);
		for (ssize_t i = 0; i < count; i++)
			finish(base, entries[i].op_context, 0);
	} while (count == BATCH || (drain && count > 0) ||
	         (count == -FI_EAVAIL && read_error(transport)));
}

const struct driver ofi_driver = {
	.open = open_transport,
	.close = close_transport,
	.progress = progress,
	.arm = arm,
	.open_endpoint = ofi_open_endpoint,
	.connect = ofi_connect,
	.close_endpoint = ofi_close_endpoint,
	.add_registration = ofi_add_registration,
	.close_registration = ofi_close_registration,
	.export = ofi_export,
	.import_key = ofi_import_key,
	.post = ofi_post,
};
