/*
 * The baseline: what libfabric alone does over loopback. `raw --serve FILE READY` exposes a copy of
 * FILE and writes its port to READY. With the driver's arguments, it transfers blocks of that copy.
 * Both sides poll, and neither sleeps.
 */
#include "tests/bench/driver.h"
#include "tests/bench/raw_endpoint.h"

#include <err.h>
#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define REMOTE_KEY 1

struct contender {
	struct raw_endpoint raw;
	fi_addr_t target;
};

static _Noreturn void serve(const char *path, const char *ready_path)
{
	size_t size = driver_file_size(path);
	char *memory = driver_load(path, size);
	struct sockaddr_in address;
	size_t length = sizeof(address);
	struct raw_endpoint raw;
	struct fi_cq_entry entry;
	struct fid_mr *region;
	FILE *ready;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	raw_endpoint_open(&raw);
	raw_check(fi_mr_reg(raw.domain, memory, size, FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
	                    REMOTE_KEY, 0, &region, NULL),
	          "fi_mr_reg");
	raw_check(fi_getname(&raw.endpoint->fid, &address, &length), "fi_getname");
	ready = fopen(ready_path, "w");
	if (!ready || fprintf(ready, "%u\n", ntohs(address.sin_port)) < 0 || fclose(ready) != 0)
		err(1, "%s", ready_path);
	for (;;)
		raw_endpoint_poll(&raw, &entry, 1);
}

/* The provider needs no registration of local memory. */
struct contender *contender_connect(const char *address, void *memory, size_t size,
                                    size_t in_flight)
{
	struct sockaddr_in target = { .sin_family = AF_INET,
		                      .sin_port = htons((uint16_t)strtoul(address, NULL, 10)),
		                      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct contender *contender = calloc(1, sizeof(*contender));

	(void)memory;
	(void)size;
	(void)in_flight;
	if (!contender)
		err(1, "calloc");
	raw_endpoint_open(&contender->raw);
	if (fi_av_insert(contender->raw.addresses, &target, 1, &contender->target, 0, NULL) != 1)
		errx(1, "libfabric refused the target's address");
	return contender;
}

void contender_post(struct contender *contender, struct transfer *transfer)
{
	struct iovec local = { .iov_base = transfer->memory, .iov_len = transfer->size };
	struct fi_rma_iov remote = { .addr = transfer->offset,
		                     .len = transfer->size,
		                     .key = REMOTE_KEY };
	struct fi_msg_rma message = { .msg_iov = &local,
		                      .iov_count = 1,
		                      .addr = contender->target,
		                      .rma_iov = &remote,
		                      .rma_iov_count = 1,
		                      .context = transfer };
	struct fid_ep *endpoint = contender->raw.endpoint;

	for (;;) {
		ssize_t result = transfer->writes
		                         ? fi_writemsg(endpoint, &message,
		                                       FI_DELIVERY_COMPLETE | FI_COMPLETION)
		                         : fi_read(endpoint, transfer->memory, transfer->size, NULL,
		                                   contender->target, transfer->offset, REMOTE_KEY,
		                                   transfer);

		if (result != -FI_EAGAIN) {
			raw_check(result, "posting a transfer");
			return;
		}
		raw_endpoint_poll(&contender->raw, NULL, 0);
	}
}

size_t contender_reap(struct contender *contender, struct transfer *done[MAX_IN_FLIGHT])
{
	struct fi_cq_entry entries[MAX_IN_FLIGHT];
	size_t count = raw_endpoint_poll(&contender->raw, entries, MAX_IN_FLIGHT);

	for (size_t i = 0; i < count; i++)
		done[i] = entries[i].op_context;
	return count;
}

void contender_close(struct contender *contender)
{
	raw_endpoint_close(&contender->raw);
	free(contender);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--version") == 0)
		printf("raw, on libfabric %u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	else if (argc == 4 && strcmp(argv[1], "--serve") == 0)
		serve(argv[2], argv[3]);
	else
		driver_run(argc, argv);
	return 0;
}
