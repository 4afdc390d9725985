/* Which of UCX's devices to use, and the words for that. */
#include "fabric/transport/ucx/ucx.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Names joined by commas, each once. */
struct found {
	struct error all_devices;
	struct error interfaces;        /* for tcp, within the domain */
	struct error cards, transports; /* for RDMA, likewise */
};

static void add_name(struct error *list, const char *name)
{
	struct error padded, word;

	error_format(&padded, ",%s,", list->text);
	error_format(&word, ",%s,", name);
	if (!strstr(padded.text, word.text))
		error_format(list, "%s%s%s", list->text, *list->text ? "," : "", name);
}

/* UCX calls a card's port mlx5_0:1. The card's name alone, as verbs has it, means every port. */
static bool in_domain(const char *device, const char *domain)
{
	for (size_t size; domain; domain += size + 1) {
		size = strcspn(domain, "+");
		if (!strncmp(device, domain, size) && (!device[size] || device[size] == ':'))
			return true;
		if (!domain[size])
			return false;
	}
	return true;
}

/* A line such as "# resource 0 : md 0 dev 0 flags -- tcp/lo". */
static void read_resource(const char *line, const char *domain, struct found *found)
{
	char transport[32], device[64];

	if (sscanf(line, "# resource %*[^f]flags %*s %31[^/]/%63s", transport, device) != 2)
		return;
	add_name(&found->all_devices, device);
	if (!in_domain(device, domain))
		return;
	if (!strcmp(transport, "tcp")) {
		add_name(&found->interfaces, device);
	} else {
		add_name(&found->cards, device);
		add_name(&found->transports, transport);
	}
}

/* UCP tells what a context has only in print. A context alone listens nowhere. */
static int discover(const char *domain, struct found *found, struct error *error)
{
	ucp_context_h context;
	ucs_status_t status =
		ucx_open_context(&(struct ucx_place){ .devices = domain ? "all" : NULL }, &context);
	char *text = NULL, *rest;
	size_t size;
	FILE *out;

	if (status)
		return ucx_fail(status, "find a device", error);
	out = open_memstream(&text, &size);
	if (out)
		ucp.context_print_info(context, out);
	ucp.cleanup(context);
	if (!out || fclose(out)) {
		free(text);
		return fail(error, -ENOMEM, "out of memory");
	}
	for (rest = text; rest;)
		read_resource(strsep(&rest, "\n"), domain, found);
	free(text);
	return 0;
}

#define SET(field, value)                                                                          \
	snprintf(to->field, sizeof(to->field), "%.*s", (int)sizeof(to->field) - 1, value)

/* UCX has no modes or capabilities, so these are libfabric's words for how we use it. */
static void describe(const char *transports, const char *devices, bool rdma,
                     struct transport_info *to)
{
	SET(name, "ucx");
	SET(provider, "ucx");
	SET(wire, rdma ? "UCP over RDMA" : "UCP over tcp");
	snprintf(to->version, sizeof(to->version), "UCX %s", ucp.get_version_string());
	SET(fabric, transports);
	SET(domain, *devices ? devices : "any");
	ucx_describe_config(to->config, sizeof(to->config));
	SET(mr_mode,
	    rdma ? "0x74 [LOCAL|VIRT_ADDR|ALLOCATED|PROV_KEY]" : "0x50 [VIRT_ADDR|PROV_KEY]");
	SET(caps, "0x3304 [RMA|READ|WRITE|REMOTE_READ|REMOTE_WRITE]");
	to->requires_local_mr = to->pins = rdma;
	to->uses_virtual_addressing = true;
	/* Any UCX worker carries out a put that comes as a message, at whatever address it names.
	 */
	to->unprotected = true;
}

/* A tcp port lets in whoever can reach it, so none is opened beside a card. */
int ucx_choose(struct ucx_transport *transport, const char *domain, struct error *error)
{
	struct found found = { 0 };
	int status = discover(domain, &found, error);
	bool rdma = *found.cards.text;

	if (status)
		return status;
	if (!*found.all_devices.text)
		return fail(error, -ENODATA,
		            "provider ucx has no device: see what ucx_info -d lists");
	if (!rdma && !*found.interfaces.text)
		return fail(error, -ENODEV, "provider ucx has no domain %s: it has %s", domain,
		            found.all_devices.text);
	if (rdma)
		transport->devices = found.cards;
	else if (domain || getenv("UCX_NET_DEVICES"))
		transport->devices = found.interfaces;
	describe(rdma ? found.transports.text : "tcp", transport->devices.text, rdma,
	         &transport->base.info);
	return 0;
}
