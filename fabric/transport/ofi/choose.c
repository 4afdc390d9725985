/* From a provider's name to one fi_info, and from that to words. */
#include "fabric/transport/ofi/ofi.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Below this, efa emulates RDMA on cards that have it. The ABI is still that of 1.15. */
#define API_WANTED MAX(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 18))

/* For QUIRK_PACKET_POOLS. The defaults, 4,096 and 8,192, are for an endpoint with many peers. */
#define PACKETS_TO_SEND 128
#define PACKETS_TO_RECEIVE 512

static void adapt_hints(struct fi_info *hints, const struct quirks *quirks)
{
	if (quirks->flags & QUIRK_LINKS)
		hints->ep_attr->type = FI_EP_MSG;
	if (quirks->flags & QUIRK_SHM_PATH)
		hints->caps |= FI_REMOTE_COMM;
	if (quirks->flags & QUIRK_COSTLY_MESSAGES)
		hints->caps &= ~FI_MSG;
	if (quirks->flags & QUIRK_WEAK_KEYS)
		hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
}

/* Everything that the driver can adapt to. */
static struct fi_info *make_hints(const char *provider, const struct quirks *quirks)
{
	struct fi_info *hints = ofi.dupinfo(NULL);

	if (!hints)
		return NULL;
	hints->caps = FI_MSG | FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	if (quirks)
		adapt_hints(hints, quirks);
	hints->fabric_attr->prov_name = strdup(provider);
	if (hints->fabric_attr->prov_name)
		return hints;
	ofi.freeinfo(hints);
	return NULL;
}

static const struct quirks *wanted_row(const struct transport_request *request)
{
	return request->exact ? NULL : quirks_by_name(request->name);
}

static bool fits(const struct fi_info *info, const struct quirks *wanted, int family)
{
	const struct quirks *quirks = quirks_by_info(info);
	const struct sockaddr *source = info->src_addr;

	/* A fabric with a row of its own speaks another protocol, and must be asked for by name. */
	if (wanted ? quirks != wanted : quirks->fabric != NULL)
		return false;
	return !(quirks->flags & QUIRK_SOCKETS) || (source && source->sa_family == family);
}

static union socket_address ip_address_of(const struct fi_info *info)
{
	union socket_address address = { .v6 = { 0 } };
	bool is_ip = info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
	             info->addr_format == FI_SOCKADDR_IN6;

	if (is_ip && info->src_addr && info->src_addrlen <= sizeof(address))
		memcpy(&address, info->src_addr, info->src_addrlen);
	return address;
}

union socket_address ofi_card_address(const struct fi_info *info)
{
	return quirks_by_info(info)->flags & QUIRK_SOCKETS ? (union socket_address){ .v6 = { 0 } }
	                                                   : ip_address_of(info);
}

static int pick(const struct fi_info *list, const struct transport_request *request,
                struct fi_info **picked, struct error *error)
{
	const struct quirks *wanted = wanted_row(request);
	struct error domains = { "" }, word;

	for (const struct fi_info *info = list; info; info = info->next) {
		union socket_address card = ofi_card_address(info);

		if (!fits(info, wanted, request->family) ||
		    (request->card && !socket_address_same_host(request->card, &card)))
			continue;
		if (!request->domain || !strcmp(request->domain, info->domain_attr->name)) {
			*picked = ofi.dupinfo(info);
			return *picked ? 0 : fail(error, -ENOMEM, "out of memory");
		}
		error_format(&word, " %s,", info->domain_attr->name);
		if (!strstr(domains.text, word.text))
			error_format(&domains, "%s%s", domains.text, word.text);
	}
	if (request->card)
		return fail(error, -ENODEV, "provider %s has no card at that address",
		            request->name);
	if (*domains.text)
		return fail(error, -ENODEV, "provider %s has no domain %s: it has%.*s",
		            request->name, request->domain, (int)strlen(domains.text) - 1,
		            domains.text);
	return fail(error, -ENODATA,
	            "provider %s is not available here: see what fi_info -c FI_RMA lists",
	            request->name);
}

/* Leaves `*list` NULL if there is nothing. */
static int list_infos(const struct transport_request *request, struct fi_info **list,
                      struct error *error)
{
	const struct quirks *wanted = wanted_row(request);
	struct fi_info *hints =
		wanted ? make_hints(wanted->provider, wanted)
		       : make_hints(request->name, quirks_by_provider(request->name));
	int status;

	*list = NULL;
	if (!hints)
		return fail(error, -ENOMEM, "out of memory");
	status = ofi.getinfo(MIN(ofi.version, API_WANTED), NULL, NULL, 0, hints, list);
	ofi.freeinfo(hints);
	if (!status || status == -FI_ENODATA)
		return 0;
	return fail(error, ofi_errno(status), "provider %s: fi_getinfo: %s", request->name,
	            ofi.strerror(-status));
}

int ofi_choose(const struct transport_request *request, struct fi_info **info, struct error *error)
{
	struct fi_info *list;
	int status = list_infos(request, &list, error) ?: pick(list, request, info, error);

	if (!status && (quirks_by_info(*info)->flags & QUIRK_PACKET_POOLS)) {
		(*info)->tx_attr->size = MIN((*info)->tx_attr->size, PACKETS_TO_SEND);
		(*info)->rx_attr->size = MIN((*info)->rx_attr->size, PACKETS_TO_RECEIVE);
	}
	ofi.freeinfo(list);
	return status;
}

static int compare_names(const void *left, const void *right)
{
	return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

static bool is_loopback(const struct fi_info *info)
{
	union socket_address address = ip_address_of(info);

	return address.any.sa_family && socket_address_is_loopback(&address);
}

/* In order of name, so that the cards of two hosts pair up. Loopback counts only if it is alone. */
int ofi_list_cards(const struct transport_request *request, char names[DOMAIN_TEXT_MAX],
                   struct error *error)
{
	const char *found[RAILS_MAX];
	struct fi_info *list = NULL, *first = NULL;
	size_t count = 0, size = 0;
	int status = ofi_load(error) ?: list_infos(request, &list, error) ?: pick(list, request, &first, error);

	if (status) {
		if (list)
			ofi.freeinfo(list);
		return status;
	}
	for (const struct fi_info *info = list; info && count < RAILS_MAX; info = info->next) {
		const char *name = info->domain_attr->name;

		if (fits(info, wanted_row(request), request->family) && !is_loopback(info))
			lsearch(&name, found, &count, sizeof(*found), compare_names);
	}
	if (!count)
		found[count++] = first->domain_attr->name;
	qsort(found, count, sizeof(*found), compare_names);
	for (size_t i = 0; i < count && size + strlen(found[i]) + 1 < DOMAIN_TEXT_MAX; i++)
		size += (size_t)sprintf(names + size, "%s%s", i ? "+" : "", found[i]);
	ofi.freeinfo(first);
	ofi.freeinfo(list);
	return 0;
}

struct flag_name {
	uint64_t flag;
	const char *name;
};

#define MODE(name)                                                                                 \
	{                                                                                          \
		FI_MR_##name, #name                                                                \
	}
#define CAP(name)                                                                                  \
	{                                                                                          \
		FI_##name, #name                                                                   \
	}

static const struct flag_name modes[] = {
	MODE(LOCAL),      MODE(RAW),       MODE(VIRT_ADDR), MODE(ALLOCATED), MODE(PROV_KEY),
	MODE(MMU_NOTIFY), MODE(RMA_EVENT), MODE(ENDPOINT),  MODE(HMEM),      { 0 },
};

static const struct flag_name caps[] = {
	CAP(MSG),          CAP(RMA),           CAP(TAGGED),
	CAP(ATOMIC),       CAP(READ),          CAP(WRITE),
	CAP(RECV),         CAP(SEND),          CAP(REMOTE_READ),
	CAP(REMOTE_WRITE), CAP(MULTI_RECV),    CAP(TRIGGER),
	CAP(FENCE),        CAP(HMEM),          CAP(LOCAL_COMM),
	CAP(REMOTE_COMM),  CAP(SHARED_AV),     CAP(RMA_EVENT),
	CAP(SOURCE),       CAP(DIRECTED_RECV), { 0 },
};

static void describe_flags(char *text, size_t size, uint64_t flags, const struct flag_name *names)
{
	struct error list = { "" };

	for (; names->name; names++)
		if (flags & names->flag)
			error_format(&list, "%s%s%s", list.text, *list.text ? "|" : "",
			             names->name);
	snprintf(text, size, "0x%" PRIx64 " [%.200s]", flags, list.text);
}

/* A link-local address would mean nothing to another host. */
static void describe_host(char *text, size_t size, union socket_address card)
{
	if (card.any.sa_family == AF_INET)
		inet_ntop(AF_INET, &card.v4.sin_addr, text, size);
	else if (card.any.sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&card.v6.sin6_addr))
		inet_ntop(AF_INET6, &card.v6.sin6_addr, text, size);
}

static bool ignores_rights(const struct fi_info *info, const struct quirks *quirks)
{
	/* libfabric's own providers give 2.4 as 204. */
	unsigned release = FI_MAJOR(info->fabric_attr->prov_version);

	if (quirks->flags & QUIRK_ALWAYS_WRITABLE)
		return release >= 118 && release < 205;
	return (quirks->flags & QUIRK_CACHE_VOIDS_RIGHTS) && ofi_caches_registrations();
}

#define SET(field, ...) snprintf(to->field, sizeof(to->field), __VA_ARGS__)

void ofi_describe(const struct fi_info *info, const struct transport_request *request,
                  struct transport_info *to)
{
	const struct quirks *quirks = quirks_by_info(info);
	const char *provider = info->fabric_attr->prov_name;
	bool sockets = quirks->flags & QUIRK_SOCKETS;
	int mode = info->domain_attr->mr_mode;

	SET(name, "%s", quirks->name ? quirks->name : provider);
	SET(wire, "%s", quirks->protocol ? quirks->protocol : provider);
	ofi_describe_wire_settings(info, to->wire, sizeof(to->wire));
	SET(provider, "%s", provider);
	SET(version, "libfabric %u.%u", FI_MAJOR(ofi.version), FI_MINOR(ofi.version));
	/* Without a domain, sockets go wherever the routing table sends them. */
	SET(fabric, "%s", sockets && !request->domain ? "any" : info->fabric_attr->name);
	SET(domain, "%s", sockets && !request->domain ? "any" : info->domain_attr->name);
	to->address_format = info->addr_format;
	describe_flags(to->mr_mode, sizeof(to->mr_mode), (unsigned)mode, modes);
	describe_flags(to->caps, sizeof(to->caps), info->caps, caps);
	to->requires_local_mr = mode & FI_MR_LOCAL;
	to->uses_virtual_addressing = mode & FI_MR_VIRT_ADDR;
	to->pins = !sockets;
	to->ignores_rights = ignores_rights(info, quirks);
	describe_host(to->host, sizeof(to->host), ofi_card_address(info));
	if (!sockets || request->domain)
		describe_host(to->interface_host, sizeof(to->interface_host), ip_address_of(info));
	to->needs_notice = quirks->flags & QUIRK_SILENT_WAIT;
	/* Under FI_RX_CQ_DATA each would use up a posted receive, and we post none. */
	to->carries_tags = info->domain_attr->cq_data_size >= sizeof(uint32_t) &&
	                   !((info->mode | info->rx_attr->mode) & FI_RX_CQ_DATA) &&
	                   !(quirks->flags & QUIRK_NO_WRITE_DATA);
	to->endpoint_pinned = to->pins ? ofi_endpoint_pinned(info) : 0;
	to->needs_guard = sockets && !to->requires_local_mr && info->tx_attr->iov_limit > 1 &&
	                  info->tx_attr->rma_iov_limit > 1;
}
