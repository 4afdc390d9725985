#include "tests/bench/raw_endpoint.h"

#include <err.h>
#include <rdma/fi_errno.h>
#include <string.h>

void raw_check(ssize_t result, const char *call)
{
	if (result < 0)
		errx(1, "%s: %s", call, fi_strerror((int)-result));
}

/*
 * The TCP provider that has reliable datagrams of its own was `net` until it replaced `tcp` in
 * 1.18. The hints admit no mr_mode, so it takes offsets, our keys and no local descriptors.
 */
static struct fi_info *find_provider(void)
{
	const char *name = FI_VERSION_LT(fi_version(), FI_VERSION(1, 18)) ? "net" : "tcp";
	struct fi_info *hints = fi_allocinfo();
	struct fi_info *offers = NULL;
	struct fi_info *found = NULL;

	if (!hints)
		errx(1, "out of memory");
	hints->caps = FI_RMA;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup(name);
	raw_check(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", "0", FI_SOURCE, hints, &offers),
	          "fi_getinfo");

	/* The offers include layered providers, such as "tcp;ofi_rxm". */
	for (const struct fi_info *offer = offers; offer && !found; offer = offer->next)
		if (strcmp(offer->fabric_attr->prov_name, name) == 0)
			found = fi_dupinfo(offer);
	fi_freeinfo(offers);
	fi_freeinfo(hints);
	if (!found)
		errx(1, "libfabric's %s provider offers no FI_EP_RDM endpoint on loopback", name);
	return found;
}

void raw_endpoint_open(struct raw_endpoint *raw)
{
	struct fi_cq_attr queue = { .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_NONE };
	struct fi_av_attr table = { .type = FI_AV_TABLE };
	struct fi_info *info = find_provider();

	raw_check(fi_fabric(info->fabric_attr, &raw->fabric, NULL), "fi_fabric");
	raw_check(fi_domain(raw->fabric, info, &raw->domain, NULL), "fi_domain");
	raw_check(fi_av_open(raw->domain, &table, &raw->addresses, NULL), "fi_av_open");
	raw_check(fi_cq_open(raw->domain, &queue, &raw->completions, NULL), "fi_cq_open");
	raw_check(fi_endpoint(raw->domain, info, &raw->endpoint, NULL), "fi_endpoint");
	raw_check(fi_ep_bind(raw->endpoint, &raw->addresses->fid, 0), "fi_ep_bind");
	raw_check(fi_ep_bind(raw->endpoint, &raw->completions->fid, FI_TRANSMIT | FI_RECV),
	          "fi_ep_bind");
	raw_check(fi_enable(raw->endpoint), "fi_enable");
	fi_freeinfo(info);
}

void raw_endpoint_close(struct raw_endpoint *raw)
{
	fi_close(&raw->endpoint->fid);
	fi_close(&raw->completions->fid);
	fi_close(&raw->addresses->fid);
	fi_close(&raw->domain->fid);
	fi_close(&raw->fabric->fid);
}

size_t raw_endpoint_poll(struct raw_endpoint *raw, struct fi_cq_entry *entries, size_t count)
{
	ssize_t result = fi_cq_read(raw->completions, entries, count);

	if (result == -FI_EAGAIN)
		return 0;
	if (result == -FI_EAVAIL) {
		struct fi_cq_err_entry failure = { 0 };

		raw_check(fi_cq_readerr(raw->completions, &failure, 0), "fi_cq_readerr");
		errx(1, "a transfer failed: %s", fi_strerror(failure.err));
	}
	raw_check(result, "fi_cq_read");
	return (size_t)result;
}
