/*
 * The settings that libfabric takes only from the environment. The dmafs program puts them there.
 * In any other program they go to a private copy of libfabric: see private.c.
 */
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
/* Allowances, for what Soft-RoCE cannot show: a real card's queues, and other cards' endpoints. */
#define CARD_QUEUES (256 * KIB)
#define OTHER_ENDPOINT (4 * MIB)
/* One of efa's packets of 8,928 bytes, and its header. */
#define PACKET (10 * KIB)

enum setting_flag {
	FOR_MAPPED_FILES = 1 << 0,
	MUST_MATCH = 1 << 1, /* two rxm endpoints that differ in it never connect */
	FIXED = 1 << 2,      /* a value in another program's environment is meant for its MPI */
	NOT_WITH_HUGE_PAGES = 1 << 3, /* efa would abort or fail, if the user has asked for those */
};

static const struct setting {
	const char *name, *value;
	unsigned flags;
} settings[] = {
	/* With the cache on, verbs lets writes into read-only and closed registrations. */
	{ CACHE_COUNT, "0", FIXED },
	/* We send no messages, so queues and buffers for them only waste (pinned) memory. */
	{ "FI_TCP_MAX_RX_SIZE", "256", 0 },
	/* Below 192, the inline size that rxm takes from verbs, no endpoint opens. */
	{ BUFFER_SIZE, "256", MUST_MATCH },
	{ "FI_OFI_RXM_EAGER_LIMIT", NULL, MUST_MATCH },
	/* Each endpoint has one peer. rxm sizes a queue by this, and can pass the card's limit. */
	{ UNIVERSE_SIZE, "4", FIXED },
	/* Before Linux 5.13, efa otherwise aborts a process that forks. */
	{ "FI_EFA_FORK_SAFE", "1", NOT_WITH_HUGE_PAGES },
	/*
	 * Without these buffers only the kernel touches exposed memory, so a file that shrinks
	 * gives EFAULT and not SIGBUS.
	 */
	{ "FI_NET_STAGING_SBUF_SIZE", "0", FOR_MAPPED_FILES },
	{ "FI_NET_PREFETCH_RBUF_SIZE", "0", FOR_MAPPED_FILES },
	{ "FI_TCP_STAGING_SBUF_SIZE", "0", FOR_MAPPED_FILES },
	{ "FI_TCP_PREFETCH_RBUF_SIZE", "0", FOR_MAPPED_FILES },
};

/* In the dmafs program a variable that differs is its user's choice. */
static bool prepared;
/* What the private copy gets for each row, or NULL for whatever the environment has. */
static char *private_values[ARRAY_SIZE(settings)];
/* Why there is no private copy, where there should be one. */
static struct error why_shared;

static const char *default_of(const struct setting *row)
{
	bool huge_pages = getenv("FI_EFA_USE_HUGE_PAGE") || getenv("RDMAV_HUGEPAGES_SAFE");

	return huge_pages && (row->flags & NOT_WITH_HUGE_PAGES) ? NULL : row->value;
}

void transport_prepare_environment(enum environment_use use)
{
	prepared = true;
	for (const struct setting *row = settings; row < settings + ARRAY_SIZE(settings); row++)
		if (default_of(row) &&
		    (use == USE_MAPPED_FILES || !(row->flags & FOR_MAPPED_FILES)) &&
		    (use != USE_FOREIGN_RXM || !(row->flags & MUST_MATCH)))
			setenv(row->name, row->value, 0);
}

char *ofi_getenv(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (private_values[i] && !strcmp(settings[i].name, name))
			return private_values[i];
	return getenv(name);
}

/* libfabric reads each value once, so we keep ours even if the program sets another later. */
static int choose_private_values(struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const struct setting *row = &settings[i];
		const char *value =
			(row->flags & FIXED ? NULL : getenv(row->name)) ?: default_of(row);

		if (value && !(row->flags & FOR_MAPPED_FILES) && !private_values[i] &&
		    !(private_values[i] = strdup(value)))
			return fail(error, -ENOMEM, "out of memory");
	}
	return 0;
}

int ofi_apply_settings(void *original, void **library, struct error *error)
{
	int status;

	*library = original;
	if (prepared)
		return 0;
	status = ofi_load_private(original, library, &why_shared);
	if (!status)
		return choose_private_values(error);
	if (status == -EMFILE || status == -ENFILE || status == -ENOMEM)
		return fail(error, status, "%s", why_shared.text);
	/* The system forbids a copy. The original still serves, as far as its settings allow. */
	*library = original;
	return 0;
}

bool ofi_caches_registrations(void)
{
	const char *count = ofi_getenv(CACHE_COUNT);

	return !count || strcmp(count, "0") != 0;
}

int ofi_check_environment(const struct quirks *quirks, bool target, const struct log *log,
                          struct error *error)
{
	if (!target || !(quirks->flags & QUIRK_CACHE_VOIDS_RIGHTS) || !ofi_caches_registrations())
		return 0;
	if (!prepared)
		return fail(error, -EPERM,
		            "%s cannot protect memory while libfabric caches registrations, and "
		            "dmafs %s: set " CACHE_COUNT "=0",
		            quirks->name, why_shared.text);
	log_print(log, LOG_WARNING,
	          CACHE_COUNT "=%s lets clients write to read-only and withdrawn memory on %s: "
	                      "unset it",
	          ofi_getenv(CACHE_COUNT), quirks->name);
	return 0;
}

void ofi_describe_wire_settings(const struct fi_info *info, char *text, size_t size)
{
	if (info->ep_attr->protocol != FI_PROTO_RXM)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *value = ofi_getenv(settings[i].name);
		size_t used = strlen(text);

		if (!value && !strcmp(settings[i].name, BUFFER_SIZE))
			value = RXM_BUFFER_DEFAULT;
		if ((settings[i].flags & MUST_MATCH) && value)
			snprintf(text + used, size - used, " %s=%s", settings[i].name, value);
	}
}

const char *ofi_endpoint_advice(const struct fi_info *info, int status)
{
	if (status == -FI_EINVAL && info->ep_attr->protocol == FI_PROTO_RXM &&
	    !ofi_getenv(UNIVERSE_SIZE))
		return "; its queue may be too large for the card: set " UNIVERSE_SIZE "=4";
	return "";
}

uint64_t ofi_endpoint_pinned(const struct fi_info *info)
{
	const char *setting = ofi_getenv(BUFFER_SIZE);
	uint64_t buffer = MIN(strtoull(setting ? setting : RXM_BUFFER_DEFAULT, NULL, 0), INT32_MAX);

	/* Providers that want local memory registered are those that go through libibverbs. */
	if (!(info->domain_attr->mr_mode & FI_MR_LOCAL))
		return 0;
	if (quirks_by_info(info)->flags & QUIRK_PACKET_POOLS)
		return (info->tx_attr->size + info->rx_attr->size) * PACKET + CARD_QUEUES;
	if (info->ep_attr->protocol != FI_PROTO_RXM)
		return OTHER_ENDPOINT;
	return RXM_BUFFERS * (buffer + RXM_BUFFER_HEADER) + CARD_QUEUES;
}
