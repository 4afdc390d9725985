/* What each provider demands and offers. */
#include "tests/strict/double/double.h"

#include <stdlib.h>
#include <string.h>

#define VERBS_LIKE (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/* The sizes are far below those of the cards, so that ordinary tests reach them. */
static const struct model models[] = {
	{
		.name = "verbs",
		.provider = "verbs;ofi_rxm",
		.fabric = "IB-0xfe80000000000000",
		.domain = "mlx5_0",
		.mr_mode = VERBS_LIKE,
		.address_format = FI_SOCKADDR_IN,
		.protocol = FI_PROTO_RXM,
		.address_size = sizeof(struct address),
		.max_msg_size = 384 * KIB,
		.queue_size = 32,
		.cq_data_size = 4,
		.early_completion = true,
		.caches_keys = true,
	},
	{
		.name = "efa-direct",
		.provider = "efa",
		.fabric = "efa-direct",
		.domain = "efa_0-rdm",
		.mode = FI_CONTEXT2 | FI_RX_CQ_DATA,
		.mr_mode = VERBS_LIKE,
		.address_format = FI_ADDR_EFA,
		.address_size = 32,
		.max_rma_size = 200000,
		.max_msg_size = GIB,
		.queue_size = 8,
		.cq_data_size = 4,
		.is_efa = true,
		.knows_initiator = true,
	},
	{
		.name = "efa",
		.provider = "efa",
		.fabric = "efa",
		.domain = "efa_0-rdm",
		.mr_mode = VERBS_LIKE & ~FI_MR_LOCAL,
		.optional_mr_mode = FI_MR_LOCAL,
		.address_format = FI_ADDR_EFA,
		.address_size = 32,
		.max_msg_size = SIZE_MAX,
		.queue_size = 64,
		.cq_data_size = 4,
		.is_efa = true,
		.knows_initiator = true,
		.shm_path = true,
		.silent_wait = true,
	},
	{
		.name = "cxi",
		.provider = "cxi",
		.fabric = "cxi",
		.domain = "cxi0",
		.mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
		.optional_mr_mode = FI_MR_PROV_KEY,
		.address_format = FI_ADDR_CXI,
		.address_size = sizeof(struct address),
		.max_msg_size = 512 * KIB - 1,
		.queue_size = 16,
		.cq_data_size = 8,
		.data_in_sends = true,
		.caches_keys = true,
	},
};

static bool is_present(const struct model *model)
{
	size_t length = strlen(model->name);

	for (const char *name = getenv("STRICT_MODELS"); name; name = strchr(name, '+')) {
		name += *name == '+';
		if (strcspn(name, "+") == length && !strncmp(name, model->name, length))
			return true;
	}
	return false;
}

static bool matches(const struct model *model, const struct fi_fabric_attr *attributes)
{
	return is_present(model) && attributes && attributes->prov_name &&
	       !strcmp(attributes->prov_name, model->provider) &&
	       (!attributes->name || !strcmp(attributes->name, model->fabric));
}

const struct model *model_find(const struct fi_fabric_attr *attributes)
{
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		if (matches(&models[i], attributes))
			return &models[i];
	return NULL;
}

unsigned model_release(void)
{
	const char *release = getenv("STRICT_RELEASE");

	return release ? strtoul(release, NULL, 10) : 206;
}

/* Before 2.4, efa-direct does not say that immediate data needs a posted receive. */
static uint64_t mode_told(const struct model *model)
{
	return model_release() < 204 ? model->mode & ~FI_RX_CQ_DATA : model->mode;
}

/* The real provider would only be missing from the list, and tcp would quietly take its place. */
static void check_modes(const struct model *model, const struct fi_info *info)
{
	require(!(mode_told(model) & ~info->mode), "the hints lack a mode bit that %s needs",
	        model->name);
	require(!(model->mr_mode & ~info->domain_attr->mr_mode),
	        "the hints lack an mr_mode bit that %s needs", model->name);
	require(info->ep_attr->type == FI_EP_RDM, "only FI_EP_RDM is modelled");
}

void model_check_info(const struct model *model, const struct fi_info *info)
{
	check_modes(model, info);
	require(!model->shm_path || !(info->caps & FI_LOCAL_COMM),
	        "%s would use shm within a host, because of FI_LOCAL_COMM", model->name);
}

static struct fi_info *describe(const struct model *model, uint32_t version,
                                const struct fi_info *hints)
{
	struct fi_info *info = real.dupinfo(NULL);
	int mr_mode = model->mr_mode | (model->optional_mr_mode & hints->domain_attr->mr_mode);
	bool long_keys = model->optional_mr_mode & mr_mode & FI_MR_PROV_KEY;

	require(info, "out of memory");
	check_modes(model, hints);
	info->caps = hints->caps | FI_REMOTE_COMM;
	if (!model->shm_path || !(hints->caps & FI_REMOTE_COMM))
		info->caps |= FI_LOCAL_COMM;
	info->mode = mode_told(model);
	info->rx_attr->size = 8192;
	info->fabric_attr->prov_version = FI_VERSION(model_release(), 0);
	info->addr_format = model->address_format;
	info->tx_attr->op_flags = hints->tx_attr->op_flags;
	info->tx_attr->size = model->queue_size;
	info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = 1;
	info->ep_attr->type = FI_EP_RDM;
	info->ep_attr->protocol = model->protocol;
	info->ep_attr->max_msg_size = model->max_msg_size;
	info->domain_attr->name = strdup(model->domain);
	info->domain_attr->mr_mode = mr_mode;
	info->domain_attr->cq_data_size = model->cq_data_size;
	info->domain_attr->mr_key_size = long_keys ? sizeof(uint64_t) : sizeof(uint32_t);
	info->fabric_attr->name = strdup(model->fabric);
	info->fabric_attr->prov_name = strdup(model->provider);
	info->fabric_attr->api_version = version;
	return info;
}

bool is_modelled(const struct fi_info *hints)
{
	const char *provider = hints && hints->fabric_attr ? hints->fabric_attr->prov_name : NULL;

	for (size_t i = 0; provider && i < ARRAY_SIZE(models); i++)
		if (!strcmp(provider, models[i].provider))
			return true;
	return false;
}

struct fi_info *models_describe(uint32_t version, const struct fi_info *hints)
{
	struct fi_info *list = NULL, **end = &list;

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		if (matches(&models[i], hints->fabric_attr)) {
			*end = describe(&models[i], version, hints);
			end = &(*end)->next;
		}
	}
	return list;
}
