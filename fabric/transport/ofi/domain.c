/* A provider's fabric and domain. */
#include "fabric/transport/ofi/ofi.h"

#include <stdlib.h>

/* For QUIRK_SMALL_REGISTRATIONS. It is also the most that efa moves in one operation. */
#define REGISTRATION_MAX GIB

static void close_transport(struct transport *base)
{
	struct ofi_transport *transport = ofi_transport(base);

	area_revoke(&transport->scratch);
	if (transport->descriptors)
		closedir(transport->descriptors);
	ofi_close_queue(&transport->shared);
	ofi_close(transport->domain);
	ofi_close(transport->fabric);
	ofi.freeinfo(transport->info);
	free(transport);
}

static int open_objects(struct ofi_transport *transport, struct error *error)
{
	const char *step = "fabric";
	int status = ofi.fabric(transport->info->fabric_attr, &transport->fabric, NULL);

	if (!status) {
		step = "domain";
		status = fi_domain(transport->fabric, transport->info, &transport->domain, NULL);
	}
	if (!status && !ofi_queues_per_endpoint(transport)) {
		step = "completion queue";
		status = ofi_open_queue(transport, &transport->shared, &transport->base.wait_fd);
	}
	if (status)
		return fail(error, ofi_errno(status), "provider %s: cannot open its %s: %s",
		            transport->base.info.name, step, ofi.strerror(-status));
	return 0;
}

/* efa's domains have a suffix that its devices lack. */
static const char *device_name(const struct fi_info *info)
{
	return info->nic && info->nic->device_attr && info->nic->device_attr->name
	               ? info->nic->device_attr->name
	               : info->domain_attr->name;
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
	transport->base.target = request->target;
	transport->base.card = ofi_card_address(info);
	if (request->domain)
		card_find_near(device_name(info), &transport->base.near);
	if (transport->quirks->flags & QUIRK_SMALL_REGISTRATIONS)
		transport->base.registration_max = REGISTRATION_MAX;
	transport->scratch = (struct area){ .memory = &transport->scratch_byte, .size = 1 };
	ofi_describe(info, request, &transport->base.info);
	if (transport->quirks->flags & QUIRK_UNSAFE)
		log_print(log, LOG_WARNING,
		          "provider %s can hang or lose data when the other side dies: prefer tcp",
		          request->name);

	status = transport_claim(&transport->base.info, error)
	                 ?: ofi_check_environment(transport->quirks, request->target, log, error);
	if (!status && sockets)
		status = ofi_prepare_sockets(transport, log, error);
	if (!status)
		status = open_objects(transport, error);
	if (status) {
		close_transport(&transport->base);
		return status;
	}
	*opened = &transport->base;
	return 0;
}

const struct driver ofi_driver = {
	.open = open_transport,
	.close = close_transport,
	.list_cards = ofi_list_cards,
	.progress = ofi_progress,
	.arm = ofi_arm,
	.wake = ofi_wake,
	.open_endpoint = ofi_open_endpoint,
	.connect = ofi_connect,
	.close_endpoint = ofi_close_endpoint,
	.add_registration = ofi_add_registration,
	.close_registration = ofi_close_registration,
	.export = ofi_export,
	.import_key = ofi_import_key,
	.post = ofi_post,
};
