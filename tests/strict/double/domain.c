/* Fabrics and domains, each around one of tcp's. */
#include "tests/strict/double/double.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static int close_domain(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	object_close(&domain->object);
	fi_close(&domain->tcp->fid);
	free(domain);
	return 0;
}

static int open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **opened,
                       void *context)
{
	static struct fi_ops base = { .size = sizeof(base), .close = close_domain };
	static struct fi_ops_domain ops = {
		.size = sizeof(ops),
		.av_open = table_open,
		.cq_open = queue_open,
		.endpoint = endpoint_open,
	};
	struct fabric *fabric = (struct fabric *)fid;
	const char *seed = getenv("STRICT_SEED");
	struct domain *domain;

	model_check_info(fabric->model, info);
	if (is_broken("domain"))
		return -FI_EIO;
	if (fabric->model->is_efa)
		efa_check_domain();
	domain = allocate(sizeof(*domain));
	domain->fid = (struct fid_domain){ .fid = { FI_CLASS_DOMAIN, context, &base },
		                           .ops = &ops,
		                           .mr = &registration_ops };
	domain->model = fabric->model;
	domain->fabric = fabric;
	domain->mr_mode = info->domain_attr->mr_mode;
	domain->injects = seed && *seed;
	domain->seed = domain->injects ? strtoul(seed, NULL, 0) : 0;
	require(getrandom(&domain->card, sizeof(domain->card), 0) > 0 &&
	                !fi_domain(fabric->tcp, fabric->tcp_info, &domain->tcp, NULL),
	        "cannot open tcp's domain");
	domain->next_key = domain->card;
	object_open(&domain->object, "domain", &fabric->object);
	*opened = &domain->fid;
	return 0;
}

static int close_fabric(struct fid *fid)
{
	struct fabric *fabric = (struct fabric *)fid;

	object_close(&fabric->object);
	fi_close(&fabric->tcp->fid);
	real.freeinfo(fabric->tcp_info);
	free(fabric);
	return 0;
}

/* With no mr_mode bits, tcp addresses by offset and takes the keys that it is given. */
static struct fi_info *find_tcp(void)
{
	struct fi_info *hints = real.dupinfo(NULL), *info = NULL;

	require(hints, "out of memory");
	hints->caps = FI_MSG | FI_RMA;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup(real.version() < FI_VERSION(1, 18) ? "net" : "tcp");
	require(!real.getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &info),
	        "the real library has no tcp provider");
	real.freeinfo(hints);
	return info;
}

int fabric_open(const struct model *model, struct fid_fabric **opened)
{
	static struct fi_ops base = { .size = sizeof(base), .close = close_fabric };
	static struct fi_ops_fabric ops = {
		.size = sizeof(ops),
		.domain = open_domain,
		.eq_open = events_open,
		.trywait = queue_try_wait,
	};
	struct fabric *fabric = allocate(sizeof(*fabric));

	fabric->fid = (struct fid_fabric){ .fid = { FI_CLASS_FABRIC, NULL, &base }, .ops = &ops };
	fabric->model = model;
	fabric->tcp_info = find_tcp();
	require(!real.fabric(fabric->tcp_info->fabric_attr, &fabric->tcp, NULL),
	        "cannot open tcp's fabric");
	object_open(&fabric->object, "fabric", NULL);
	*opened = &fabric->fid;
	return 0;
}
