#include "fabric/transport/ofi/ofi.h"

#include <string.h>

#define EFA_QUIRKS                                                                                 \
	(QUIRK_KNOWS_INITIATOR | QUIRK_ALWAYS_WRITABLE | QUIRK_SMALL_REGISTRATIONS |               \
	 QUIRK_NEEDS_EVENTS | QUIRK_STALE_COMPLETIONS)

static const struct quirks table[] = {
	/* One protocol, in three rows: for libfabric before 1.17, for 1.17, and from 1.18 on. */
	{ "tcp", "tcp", NULL, "xnet", QUIRK_SOCKETS | QUIRK_LINKS | QUIRK_FREES_READ_TWICE },
	{ "tcp", "net", NULL, "xnet", QUIRK_SOCKETS | QUIRK_STICKY_WAIT | QUIRK_FREES_READ_TWICE },
	{ "tcp", "tcp", NULL, "xnet", QUIRK_SOCKETS },
	{ "verbs", "verbs;ofi_rxm", NULL, NULL, QUIRK_CACHE_VOIDS_RIGHTS | QUIRK_EARLY_COMPLETION },
	/* efa has a registration cache too, but not under FI_MR_LOCAL, which we always offer. */
	{ "efa-direct", "efa", "efa-direct", "efa-direct", EFA_QUIRKS | QUIRK_NO_WRITE_DATA },
	{ "efa", "efa", NULL, NULL,
	  EFA_QUIRKS | QUIRK_SHM_PATH | QUIRK_SILENT_WAIT | QUIRK_PACKET_POOLS },
	{ "cxi", "cxi", NULL, NULL, QUIRK_WEAK_KEYS | QUIRK_COSTLY_MESSAGES | QUIRK_NO_WRITE_DATA },
	{ NULL, "tcp;ofi_rxm", NULL, NULL, QUIRK_SOCKETS },
	{ NULL, "net;ofi_rxm", NULL, NULL, QUIRK_SOCKETS },
	{ NULL, "sockets", NULL, NULL, QUIRK_SOCKETS },
	{ NULL, "udp;ofi_rxd", NULL, NULL, QUIRK_SOCKETS | QUIRK_UNSAFE },
	{ NULL, "shm", NULL, NULL, QUIRK_UNSAFE },
};

/* Of a provider that we do not know, assume what costs speed and not what costs data. */
static const struct quirks unknown = { .flags = QUIRK_KNOWS_INITIATOR };

const struct quirks *quirks_by_name(const char *name)
{
	size_t first = (ofi.version >= FI_VERSION(1, 17)) + (ofi.version >= FI_VERSION(1, 18));

	for (size_t i = first; i < ARRAY_SIZE(table); i++)
		if (table[i].name && !strcmp(table[i].name, name))
			return &table[i];
	return NULL;
}

const struct quirks *quirks_by_provider(const char *provider)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (!table[i].fabric && !(table[i].flags & QUIRK_LINKS) &&
		    !strcmp(table[i].provider, provider))
			return &table[i];
	return NULL;
}

const struct quirks *quirks_by_info(const struct fi_info *info)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (!strcmp(table[i].provider, info->fabric_attr->prov_name) &&
		    (info->ep_attr->type == FI_EP_MSG) == !!(table[i].flags & QUIRK_LINKS) &&
		    (!table[i].fabric || !strcmp(table[i].fabric, info->fabric_attr->name)))
			return &table[i];
	return &unknown;
}
