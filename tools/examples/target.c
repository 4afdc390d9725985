/*
 * A program that exposes memory with libfabric alone, and knows nothing of dmafs but the few lines
 * that describe it:
 *
 *   cc -o target target.c $(pkg-config --cflags --libs libfabric)
 *   ./target tcp 127.0.0.1 1048576 >region.ini &
 *   dmafs mount -c region.ini /mnt/mem
 *   head -2 /mnt/mem/example
 *
 * The memory starts as numbered lines. On SIGTERM or SIGINT its first line goes to stderr.
 */
#include <inttypes.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#define LINE_SIZE 16

struct target {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;
	struct fid_cq *queue;
	struct fid_ep *endpoint;
	struct fid_mr *registration;
};

static volatile sig_atomic_t stopped;

static void stop(int number)
{
	stopped = number;
}

static void check(const char *what, long status)
{
	if (status >= 0)
		return;
	fprintf(stderr, "target: %s: %s\n", what, fi_strerror((int)-status));
	exit(EXIT_FAILURE);
}

static void open_endpoint(struct target *target, const char *provider, const char *host)
{
	struct fi_cq_attr queue = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr addresses = { .type = FI_AV_TABLE };
	struct fi_info *hints = fi_allocinfo();

	check("fi_allocinfo", hints ? 0 : -FI_ENOMEM);
	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(provider);
	check("fi_getinfo",
	      fi_getinfo(FI_VERSION(1, 15), host, NULL, FI_SOURCE, hints, &target->info));
	fi_freeinfo(hints);

	check("fi_fabric", fi_fabric(target->info->fabric_attr, &target->fabric, NULL));
	check("fi_domain", fi_domain(target->fabric, target->info, &target->domain, NULL));
	check("fi_av_open", fi_av_open(target->domain, &addresses, &target->addresses, NULL));
	check("fi_cq_open", fi_cq_open(target->domain, &queue, &target->queue, NULL));
	check("fi_endpoint", fi_endpoint(target->domain, target->info, &target->endpoint, NULL));
	check("fi_ep_bind", fi_ep_bind(target->endpoint, &target->addresses->fid, 0));
	check("fi_ep_bind",
	      fi_ep_bind(target->endpoint, &target->queue->fid, FI_TRANSMIT | FI_RECV));
	check("fi_enable", fi_enable(target->endpoint));
}

static void print_section(const struct target *target, const char *memory, size_t size)
{
	bool by_address = target->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	unsigned char name[256];
	size_t length = sizeof(name);

	check("fi_getname", fi_getname(&target->endpoint->fid, name, &length));
	printf("[region example]\nprovider = %s\naddress = ", target->info->fabric_attr->prov_name);
	for (size_t i = 0; i < length; i++)
		printf("%02x", name[i]);
	printf("\nrkey = 0x%" PRIx64 "\nbase = 0x%" PRIxPTR "\nsize = %zu\naccess = rw\n",
	       fi_mr_key(target->registration), by_address ? (uintptr_t)memory : 0, size);
	fflush(stdout);
}

/* On most providers a target serves nothing unless it reads its completion queue. */
static void serve(const struct target *target)
{
	struct fi_cq_entry entry;

	signal(SIGTERM, stop);
	signal(SIGINT, stop);
	while (!stopped) {
		if (fi_cq_read(target->queue, &entry, 1) == -FI_EAVAIL)
			fi_cq_readerr(target->queue, &(struct fi_cq_err_entry){ 0 }, 0);
		nanosleep(&(struct timespec){ .tv_nsec = 20000 }, NULL);
	}
}

int main(int argc, char **argv)
{
	size_t size = argc == 4 ? strtoull(argv[3], NULL, 0) : 0;
	struct target target = { 0 };
	uint32_t key;
	char *memory;

	if (size < LINE_SIZE) {
		fprintf(stderr, "usage: target PROVIDER HOST BYTES\n");
		return 2;
	}
	memory = calloc(1, size + 1);
	check("calloc", memory ? 0 : -FI_ENOMEM);
	for (size_t at = 0; at + LINE_SIZE <= size; at += LINE_SIZE)
		snprintf(memory + at, LINE_SIZE + 1, "line %010u\n", (unsigned)(at / LINE_SIZE));

	open_endpoint(&target, argv[1], argv[2]);
	check("getrandom", getrandom(&key, sizeof(key), 0));
	check("fi_mr_reg", fi_mr_reg(target.domain, memory, size, FI_REMOTE_READ | FI_REMOTE_WRITE,
	                             0, key, 0, &target.registration, NULL));
	print_section(&target, memory, size);
	serve(&target);
	fprintf(stderr, "%.*s", LINE_SIZE, memory);

	fi_close(&target.endpoint->fid);
	fi_close(&target.registration->fid);
	fi_close(&target.queue->fid);
	fi_close(&target.addresses->fid);
	fi_close(&target.domain->fid);
	fi_close(&target.fabric->fid);
	fi_freeinfo(target.info);
	free(memory);
	return 0;
}
