/*
 * neighbour STEP...
 *
 * Uses libfabric itself, as MPI does, beside libdmafs. It takes the steps in order and then waits
 * for SIGTERM.
 *
 *   serve  exposes the read-only buffer `fixed` and prints the server's address
 *   look   prints what shows of libfabric's settings to a user of verbs, and the environment
 */
#include "fabric/include/dmafs.h"

#include <err.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct dmafs_server *server;

static void serve(void)
{
	static char fixed[4096] = "original";

	if (dmafs_server_start("listen=127.0.0.1:0,provider=verbs,timeout=100s", &server) ||
	    dmafs_expose(server, "fixed", fixed, sizeof(fixed), 0, NULL))
		errx(1, "%s", dmafs_last_error());
	printf("address %s\n", dmafs_server_address(server));
}

/* With the cache on, two registrations of the same memory have one key. */
static void look(void)
{
	static char memory[4096];
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_mr *first, *second;

	hints->caps = FI_MSG | FI_RMA;
	/* rxm refuses this if its buffers are below their default size. */
	hints->tx_attr->inject_size = 16384;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
	if (fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, hints, &info) ||
	    fi_fabric(info->fabric_attr, &fabric, NULL) || fi_domain(fabric, info, &domain, NULL) ||
	    fi_mr_reg(domain, memory, sizeof(memory), FI_SEND, 0, 1, 0, &first, NULL) ||
	    fi_mr_reg(domain, memory, sizeof(memory), FI_SEND, 0, 2, 0, &second, NULL))
		errx(1, "cannot register memory with verbs");
	printf("sees buffers of %zu bytes, and the cache %s\n", info->tx_attr->inject_size,
	       fi_mr_key(first) == fi_mr_key(second) ? "on" : "off");
	for (char **variable = environ; *variable; variable++)
		if (!strncmp(*variable, "FI_", 3))
			printf("sees %s\n", *variable);
	fi_close(&first->fid);
	fi_close(&second->fid);
	fi_close(&domain->fid);
	fi_close(&fabric->fid);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

int main(int argc, char **argv)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "serve"))
			serve();
		else
			look();
	}
	puts("ready");
	fflush(stdout);
	sigwaitinfo(&ending, NULL);
	if (server)
		dmafs_server_stop(server);
	return 0;
}
