/* The settings that libfabric takes only from the environment. */
#include "fabric/transport/ofi/ofi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CACHE_COUNT "FI_MR_CACHE_MAX_COUNT"
#define UNIVERSE_SIZE "FI_UNIVERSE_SIZE"
#define BUFFER_SIZE "FI_OFI_RXM_BUFFER_SIZE"

/* Whatever its queues hold, an rxm endpoint registers 1,024 buffers for each direction. */
#define RXM_BUFFERS 2048
#define RXM_BUFFER_DEFAULT "16384"
#define RXM_BUFFER_HEADER 512
/* Allowances, for what Soft-RoCE cannot show: a real card's queues, and efa's endpoints. */
#define CARD_QUEUES (256 * KIB)
#define OTHER_ENDPOINT (4 * MIB)

static const struct setting {
	const char *name, *value;
	bool for_mapped_files;
	bool must_match; /* two rxm endpoints that differ in it never connect */
} settings[] = {
	/* With the cache on, verbs lets writes into read-only and closed registrations. */
	{ CACHE_COUNT, "0", false, false },
	/* We send no messages, so queues and buffers for them only waste (pinned) memory. */
	{ "FI_TCP_MAX_RX_SIZE", "256", false, false },
	/* Below 192, the inline size that rxm takes from verbs, no endpoint opens. */
	{ BUFFER_SIZE, "256", false, true },
	{ "FI_OFI_RXM_EAGER_LIMIT", NULL, false, true },
	/* Each endpoint has one peer. rxm sizes a queue by this, and can pass the card's limit. */
	{ UNIVERSE_SIZE, "4", false, false },
	/*
	 * Without these buffers only the kernel touches exposed memory, so a file that shrinks
	 * gives EFAULT and not SIGBUS.
	 */
	{ "FI_NET_STAGING_SBUF_SIZE", "0", true, false },
	{ "FI_NET_PREFETCH_RBUF_SIZE", "0", true, false },
	{ "FI_TCP_STAGING_SBUF_SIZE", "0", true, false },
	{ "FI_TCP_PREFETCH_RBUF_SIZE", "0", true, false },
};

/* In the dmafs program a variable that differs is its user's choice. Elsewhere nobody chose. */
static bool prepared;

void transport_prepare_environment(enum environment_use use)
{
	prepared = true;
	for (const struct setting *row = settings; row < settings + ARRAY_SIZE(settings); row++)
		if (row->value && (use == USE_MAPPED_FILES || !row->for_mapped_files) &&
		    (use != USE_FOREIGN_RXM || !row->must_match))
			setenv(row->name, row->value, 0);
}

int ofi_check_environment(const struct quirks *quirks, bool target, const struct log *log,
                          struct error *error)
{
	const char *count = getenv(CACHE_COUNT);

	if (!target || !(quirks->flags & QUIRK_CACHE_VOIDS_RIGHTS))
		return 0;
	if (!count || (!prepared && strcmp(count, "0") != 0))
		return fail(error, -EPERM,
		            "%s cannot protect memory while libfabric caches registrations: "
		            "set " CACHE_COUNT "=0",
		            quirks->name);
	if (strcmp(count, "0") != 0)
		log_print(log, LOG_WARNING,
		          CACHE_COUNT "=%s lets clients write to read-only and withdrawn memory "
		                      "on %s: unset it",
		          count, quirks->name);
	return 0;
}

void ofi_describe_wire_settings(const struct fi_info *info, char *text, size_t size)
{
	if (info->ep_attr->protocol != FI_PROTO_RXM)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *value = getenv(settings[i].name);
		size_t used = strlen(text);

		if (!value && !strcmp(settings[i].name, BUFFER_SIZE))
			value = RXM_BUFFER_DEFAULT;
		if (settings[i].must_match && value)
			snprintf(text + used, size - used, " %s=%s", settings[i].name, value);
	}
}

const char *ofi_endpoint_advice(const struct fi_info *info, int status)
{
	if (status == -FI_EINVAL && info->ep_attr->protocol == FI_PROTO_RXM &&
	    !getenv(UNIVERSE_SIZE))
		return "; its queue may be too large for the card: set " UNIVERSE_SIZE "=4";
	return "";
}

uint64_t ofi_endpoint_pinned(const struct fi_info *info)
{
	const char *setting = getenv(BUFFER_SIZE);
	uint64_t buffer = MIN(strtoull(setting ? setting : RXM_BUFFER_DEFAULT, NULL, 0), INT32_MAX);

	/* Providers that want local memory registered are those that go through libibverbs. */
	if (!(info->domain_attr->mr_mode & FI_MR_LOCAL))
		return 0;
	if (info->ep_attr->protocol != FI_PROTO_RXM)
		return OTHER_ENDPOINT;
	return RXM_BUFFERS * (buffer + RXM_BUFFER_HEADER) + CARD_QUEUES;
}
