/* What efa and efa-direct demand beyond the others, and their event queues, which stay empty. */
#include "tests/strict/double/double.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define REGISTRATION_MAX GIB
#define PACKETS_MAX 1024

struct events {
	struct fid_eq fid;
	struct object object;
};

static void refuse_fork(void)
{
	violation("efa aborts a process that forks, unless FI_EFA_FORK_SAFE is set");
}

/* As before Linux 5.13. */
void efa_check_domain(void)
{
	const char *safe = getenv("FI_EFA_FORK_SAFE");

	if (!safe || strcmp(safe, "1") != 0)
		pthread_atfork(refuse_fork, NULL, NULL);
}

/* efa-direct has no packets. */
void efa_check_endpoint(const struct model *model, const struct fi_info *info)
{
	require(model->max_rma_size || info->tx_attr->size + info->rx_attr->size <= PACKETS_MAX,
	        "an endpoint's queues would pin thousands of packets");
}

void efa_check_registration(size_t size)
{
	require(size <= REGISTRATION_MAX, "a registration is over the card's limit");
}

struct object *events_object(struct fid *fid)
{
	return &((struct events *)fid)->object;
}

static int close_events(struct fid *fid)
{
	object_close(events_object(fid));
	free(fid);
	return 0;
}

static ssize_t read_error(struct fid_eq *fid UNUSED, struct fi_eq_err_entry *entry UNUSED,
                          uint64_t flags UNUSED)
{
	return -FI_EAGAIN;
}

int events_open(struct fid_fabric *fid, struct fi_eq_attr *attributes UNUSED,
                struct fid_eq **opened, void *context)
{
	static struct fi_ops base = { .size = sizeof(base), .close = close_events };
	static struct fi_ops_eq ops = { .size = sizeof(ops), .readerr = read_error };
	struct events *events = allocate(sizeof(*events));

	events->fid = (struct fid_eq){ { FI_CLASS_EQ, context, &base }, &ops };
	object_open(&events->object, "event queue", &((struct fabric *)fid)->object);
	*opened = &events->fid;
	return 0;
}
