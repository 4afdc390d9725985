/*
 * leaker PROVIDER OBJECT
 *
 * Opens one of each of libfabric's objects as the driver does, and gives back all but OBJECT.
 */
#include "fabric/transport/ofi/ofi.h"

#include <err.h>
#include <string.h>

static const char *leaked;

static void check(int status, const char *what)
{
	if (status)
		errx(1, "%s: %s", what, ofi.strerror(-status));
}

static void give_back(const char *name, struct fid *fid)
{
	if (strcmp(name, leaked) != 0)
		fi_close(fid);
}

static struct fi_info *find(const char *provider)
{
	struct fi_info *hints = ofi.dupinfo(NULL), *list;

	if (!hints)
		errx(1, "out of memory");
	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup(provider);
	check(ofi.getinfo(ofi.version, "127.0.0.1", NULL, FI_SOURCE, hints, &list), "fi_getinfo");
	if (strcmp(leaked, "hints") != 0)
		ofi.freeinfo(hints);
	return list;
}

int main(int argc, char **argv)
{
	static char memory[4096];
	struct fi_cq_attr attributes = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fid_mr *registration;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;
	struct fid_ep *endpoint;
	struct fid_cq *queue;
	struct fi_info *info;
	struct error error;

	if (argc != 3)
		errx(2, "usage: PROVIDER OBJECT");
	leaked = argv[2];
	if (ofi_load(&error))
		errx(1, "%s", error.text);
	info = find(argv[1]);
	check(ofi.fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
	check(fi_domain(fabric, info, &domain, NULL), "fi_domain");
	check(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &addresses, NULL),
	      "fi_av_open");
	check(fi_cq_open(domain, &attributes, &queue, NULL), "fi_cq_open");
	check(fi_endpoint(domain, info, &endpoint, NULL), "fi_endpoint");
	check(fi_ep_bind(endpoint, &addresses->fid, 0), "fi_ep_bind");
	check(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
	check(fi_enable(endpoint), "fi_enable");
	check(fi_mr_reg(domain, memory, sizeof(memory), FI_REMOTE_READ, 0, 1, 0, &registration,
	                NULL),
	      "fi_mr_reg");

	give_back("registration", &registration->fid);
	give_back("endpoint", &endpoint->fid);
	give_back("queue", &queue->fid);
	give_back("addresses", &addresses->fid);
	give_back("domain", &domain->fid);
	give_back("fabric", &fabric->fid);
	if (strcmp(leaked, "info") != 0)
		ofi.freeinfo(info);
	return 0;
}
