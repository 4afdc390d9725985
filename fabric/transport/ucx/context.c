/* How UCX is configured. */
#include "fabric/transport/ucx/ucx.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TCP_PREFIX "TCP_"
#define USER_PREFIX "UCX_"

/* These hold whatever the environment says. */
static const struct setting {
	const char *name, *value;
} settings[] = {
	/* Over shared memory, a flush can succeed after the other side has died. */
	{ "SHM_DEVICES", "" },
	{ "SELF_DEVICES", "" },
	{ "ACC_DEVICES", "" },
	/* The cache would patch mmap and its kin, and keep registrations that we have closed. */
	{ "RCACHE_ENABLE", "n" },
	/* Otherwise an unused interface is left out of the worker's descriptor. */
	{ "ADAPTIVE_PROGRESS", "n" },
	/* Otherwise connecting to a silent host blocks the loop. */
	{ "TCP_CONN_NB", "y" },
	/* A transfer is sent in pieces of this size, which the other side must have room for. */
	{ "TCP_TX_SEG_SIZE", "64k" },
	{ "TCP_RX_SEG_SIZE", "64k" },
};

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* UCX 1.13 knows a transport's setting only without its prefix, and later ones only with it. */
static ucs_status_t set(ucp_config_t *config, const char *name, const char *value)
{
	ucs_status_t status = ucp.config_modify(config, name, value);

	if (!status && starts_with(name, TCP_PREFIX))
		status = ucp.config_modify(config, name + strlen(TCP_PREFIX), value);
	return status;
}

static ucs_status_t configure(ucp_config_t *config, const struct ucx_place *place)
{
	ucs_status_t status = UCS_OK;
	char port[8];

	for (size_t i = 0; i < ARRAY_SIZE(settings) && !status; i++)
		status = set(config, settings[i].name, settings[i].value);
	if (!status && place->devices)
		status = set(config, "NET_DEVICES", place->devices);
	if (!status && place->family == AF_INET6)
		status = set(config, "TCP_AF_PRIO", "inet6,inet");
	/* One port at a time: given a range that is full, UCX tries for ever. */
	snprintf(port, sizeof(port), "%u", place->port);
	if (!status && place->port)
		status = set(config, "TCP_PORT_RANGE", port);
	return status;
}

ucs_status_t ucx_open_context(const struct ucx_place *place, ucp_context_h *context)
{
	const ucp_params_t parameters = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
	};
	ucp_config_t *config;
	ucs_status_t status;

	ucx_forget_complaint();
	status = ucp.config_read(NULL, NULL, &config);
	if (status)
		return status;
	status = configure(config, place);
	if (!status)
		status = ucp.init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, config,
		                          context);
	ucp.config_release(config);
	return status;
}

static bool is_overridden(const char *assignment)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (starts_with(assignment, settings[i].name) &&
		    assignment[strlen(settings[i].name)] == '=')
			return true;
	return false;
}

void ucx_describe_config(char *text, size_t size)
{
	struct error list = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		error_format(&list, "%s %s=%s", list.text, settings[i].name, settings[i].value);
	for (char **entry = environ; *entry; entry++)
		if (starts_with(*entry, USER_PREFIX) &&
		    !is_overridden(*entry + strlen(USER_PREFIX)))
			error_format(&list, "%s %s", list.text, *entry + strlen(USER_PREFIX));
	snprintf(text, size, "%s", list.text + 1);
}
