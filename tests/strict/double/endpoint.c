/* Endpoints: binding, enabling, names and options. */
#include "tests/strict/double/double.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

/* The place of FI_OPT_MAX_RMA_SIZE in the enum of libfabric 2. */
#define MAX_RMA_SIZE (FI_OPT_XPU_TRIGGER + 5)
#define HANG_UP_ROUNDS 100000

static bool is_at(int fd, typeof(getsockname) *get, const struct address *address)
{
	struct sockaddr_in found = { 0 };

	return !get(fd, (struct sockaddr *)&found, &(socklen_t){ sizeof(found) }) &&
	       found.sin_family == AF_INET && found.sin_port == address->port &&
	       found.sin_addr.s_addr == address->host.s_addr;
}

/*
 * tcp corrupts its memory if an endpoint closes in the middle of a connection request or of a
 * reply, which no card does. It copes with sockets that end.
 */
static void hang_up(const struct endpoint *endpoint)
{
	bool moving = queue_is_moving(endpoint->queue, endpoint);
	DIR *folder = opendir("/proc/self/fd");

	require(folder, "cannot list the descriptors");
	for (const struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		bool ours = is_at(fd, getsockname, &endpoint->address);

		for (size_t i = 0; moving && i < endpoint->table->count; i++)
			ours |= is_at(fd, getpeername, &endpoint->table->entries[i].address);
		if (ours)
			shutdown(fd, SHUT_RDWR);
	}
	closedir(folder);
	for (unsigned round = 0; round < HANG_UP_ROUNDS; round++)
		if (!queue_is_moving(endpoint->queue, endpoint) && round)
			break;
}

static int close_endpoint(struct fid *fid)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	object_close(&endpoint->object);
	if (endpoint->enabled)
		hang_up(endpoint);
	fi_close(&endpoint->tcp->fid);
	if (endpoint->queue)
		queue_disown(endpoint->queue, endpoint);
	if (endpoint->table)
		endpoint->table->endpoint = NULL;
	free(endpoint);
	return 0;
}

static int bind_to(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	require(!endpoint->enabled, "an endpoint is bound after fi_enable");
	if (other->fclass == FI_CLASS_AV) {
		endpoint->table = (struct table *)other;
		require(!endpoint->table->endpoint, "two endpoints share an address vector");
		endpoint->table->endpoint = endpoint;
		object_use(&endpoint->object, &endpoint->table->object);
		return fi_ep_bind(endpoint->tcp, &endpoint->table->tcp->fid, flags);
	}
	if (other->fclass == FI_CLASS_EQ) {
		endpoint->has_events = true;
		object_use(&endpoint->object, events_object(other));
		return 0;
	}
	require(other->fclass == FI_CLASS_CQ && flags == (FI_TRANSMIT | FI_RECV),
	        "only one completion queue for both directions is modelled");
	endpoint->queue = (struct queue *)other;
	object_use(&endpoint->object, &endpoint->queue->object);
	return fi_ep_bind(endpoint->tcp, &endpoint->queue->tcp->fid, flags);
}

static int control(struct fid *fid, int command, void *argument UNUSED)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	size_t size = sizeof(endpoint->address);
	int status;

	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	require(endpoint->table && endpoint->queue, "an endpoint is enabled before it is bound");
	require(endpoint->has_events || !endpoint->domain->model->is_efa,
	        "efa aborts on an error if its endpoint has no event queue");
	status = fi_enable(endpoint->tcp);
	if (is_broken("endpoint"))
		return -FI_EINVAL;
	if (!status)
		status = fi_getname(&endpoint->tcp->fid, &endpoint->address, &size);
	if (status)
		return status;
	endpoint->address.card = endpoint->domain->card;
	endpoint->address.endpoint = ++endpoint->domain->endpoint_count;
	endpoint->enabled = true;
	table_introduce(endpoint->table);
	return 0;
}

static int get_name(fid_t fid, void *name, size_t *size)
{
	const struct endpoint *endpoint = (struct endpoint *)fid;
	size_t room = *size;

	require(endpoint->enabled, "an endpoint has no name before fi_enable");
	*size = endpoint->domain->model->address_size;
	if (room < *size)
		return -FI_ETOOSMALL;
	memset(name, 0, *size);
	memcpy(name, &endpoint->address, sizeof(endpoint->address));
	return 0;
}

static int get_option(fid_t fid, int level, int option, void *value, size_t *size)
{
	size_t limit = ((struct endpoint *)fid)->domain->model->max_rma_size;

	if (level != FI_OPT_ENDPOINT || option != MAX_RMA_SIZE || !limit)
		return -FI_ENOPROTOOPT;
	if (*size < sizeof(limit))
		return -FI_ETOOSMALL;
	*size = sizeof(limit);
	memcpy(value, &limit, sizeof(limit));
	return 0;
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
                  void *context)
{
	static struct fi_ops base = {
		.size = sizeof(base),
		.close = close_endpoint,
		.bind = bind_to,
		.control = control,
	};
	static struct fi_ops_ep ops = { .size = sizeof(ops), .getopt = get_option };
	static struct fi_ops_cm names = { .size = sizeof(names), .getname = get_name };
	struct domain *domain = (struct domain *)fid;
	struct endpoint *endpoint;
	struct fid_ep *tcp;
	int status;

	model_check_info(domain->model, info);
	if (domain->model->is_efa)
		efa_check_endpoint(domain->model, info);
	status = fi_endpoint(domain->tcp, domain->fabric->tcp_info, &tcp, NULL);
	if (status)
		return status;
	endpoint = allocate(sizeof(*endpoint));
	endpoint->fid = (struct fid_ep){ .fid = { FI_CLASS_EP, context, &base },
		                         .ops = &ops,
		                         .cm = &names,
		                         .rma = &transfer_ops };
	endpoint->domain = domain;
	endpoint->tcp = tcp;
	endpoint->op_flags = info->tx_attr->op_flags;
	object_open(&endpoint->object, "endpoint", &domain->object);
	*opened = &endpoint->fid;
	return 0;
}
