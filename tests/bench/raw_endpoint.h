/* One libfabric endpoint on loopback, for the baseline. Every failure ends the process. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

struct raw_endpoint {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;
	struct fid_cq *completions;
	struct fid_ep *endpoint;
};

/* Exits with a message if `result`, which libfabric's `call` returned, is an error. */
void raw_check(ssize_t result, const char *call);

void raw_endpoint_open(struct raw_endpoint *raw);
void raw_endpoint_close(struct raw_endpoint *raw);

/* Makes progress without sleeping, and returns how many of `count` entries it filled. */
size_t raw_endpoint_poll(struct raw_endpoint *raw, struct fi_cq_entry *entries, size_t count);
