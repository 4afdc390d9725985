/* Which providers and cards a mount would get here, and whether they fit the memlock limit. */
#include "fabric/base/memory.h"
#include "fabric/client/staging.h"
#include "fabric/transport/pinning.h"
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>

#define CARDS "/sys/class/infiniband/"

#define INSTALL_LIBFABRIC                                                                          \
	"install libfabric 1.15 or later (the package libfabric or libfabric1), or add the "       \
	"site's own to LD_LIBRARY_PATH"
#define CHOOSE_PROVIDER "leave provider and domain unset, or name ones that fi_info -c FI_RMA lists"
#define RAISE_MEMLOCK                                                                              \
	"raise memlock in /etc/security/limits.conf, or LimitMEMLOCK= in a systemd unit"

static struct network *check_providers(struct doctor *doctor)
{
	struct network *network = NULL;
	struct error error, list = { "" };
	int status = network_open(&doctor->daemon.loop, &doctor->config->fabric, AF_INET, false,
	                          &network, &error);

	if (status) {
		doctor_report(doctor, "providers", VERDICT_FAIL,
		              status == -ELIBACC ? INSTALL_LIBFABRIC : CHOOSE_PROVIDER, "%s",
		              error.text);
		return NULL;
	}
	for (size_t i = 0; i < network_count(network); i++) {
		const struct transport_info *info = transport_info(network_choice(network, i));

		error_format(&list, "%s%s%s (%s, domain %s, %s)", list.text, i ? ", then " : "",
		             info->name, info->provider, info->domain, info->version);
	}
	if (*doctor->warnings.text)
		doctor_report(doctor, "providers", VERDICT_WARN, CHOOSE_PROVIDER, "%s: %s",
		              list.text, doctor->warnings.text);
	else
		doctor_report(doctor, "providers", VERDICT_OK, NULL, "%s", list.text);
	return network;
}

/* Adds "CARD port N is STATE" from a file that holds "4: ACTIVE". Returns whether it is that. */
static bool describe_port(const char *path, struct error *list)
{
	char card[64] = "?", port[16] = "?", state[32] = "unknown";
	FILE *file = fopen(path, "re");

	if (file) {
		if (sscanf(path, CARDS "%63[^/]/ports/%15[^/]", card, port) != 2 ||
		    fscanf(file, "%*[^:]: %31s", state) != 1)
			strcpy(state, "unknown");
		fclose(file);
	}
	error_format(list, "%s%s%s port %s is %s", list->text, *list->text ? ", " : "", card, port,
	             state);
	return !strcmp(state, "ACTIVE");
}

static void check_cards(struct doctor *doctor, const struct network *network)
{
	const struct transport_info *best =
		network ? transport_info(network_choice(network, 0)) : NULL;
	bool on_card = best && best->pins, active = false;
	struct error list = { "" };
	glob_t ports = { 0 };

	glob(CARDS "*/ports/*/state", 0, NULL, &ports);
	for (size_t i = 0; i < ports.gl_pathc; i++)
		active |= describe_port(ports.gl_pathv[i], &list);
	globfree(&ports);

	if (!*list.text)
		doctor_report(doctor, "cards", VERDICT_OK, NULL, "%s",
		              on_card ? best->domain : "there is no RDMA card, and tcp needs none");
	else if (!active)
		doctor_report(doctor, "cards", VERDICT_WARN,
		              "check the cable, that the interface is up, and on InfiniBand the "
		              "subnet manager",
		              "%s", list.text);
	else if (best && !on_card && !strcmp(doctor->config->fabric.provider, "auto"))
		doctor_report(doctor, "cards", VERDICT_WARN,
		              "install rdma-core's drivers (the package libibverbs or "
		              "ibverbs-providers), give the card an IP address, see that localhost "
		              "resolves, and let this user "
		              "open /dev/infiniband/*",
		              "%s, but libfabric offers no card, so transfers use %s", list.text,
		              best->name);
	else
		doctor_report(doctor, "cards", VERDICT_OK, NULL, "%s", list.text);
}

static bool check_memlock(struct doctor *doctor, struct network *network)
{
	const struct config *config = doctor->config;
	struct pinning pinning = { .connections = MAX(config->peer_count, 1) };
	uint64_t limit = memory_lock_limit(), asked = config->mount.staging;
	enum verdict verdict = VERDICT_OK;
	struct error text;

	pinning.staging = staging_size(asked, pinning_room(network, pinning.connections));
	if (pinning_claim(network, &pinning, &doctor->daemon.loop.log, &text)) {
		verdict = VERDICT_FAIL;
	} else if (*doctor->warnings.text) {
		verdict = VERDICT_WARN;
		text = doctor->warnings;
	} else if (pinning.staging > limit) {
		verdict = asked ? VERDICT_FAIL : VERDICT_WARN;
		error_format(&text,
		             "the limit of %" PRIu64 " KiB cannot pin %" PRIu64 " KiB of staging",
		             limit / KIB, pinning.staging / KIB);
	} else if (limit == UINT64_MAX) {
		error_format(&text, "no limit binds this user");
	} else {
		error_format(&text, "the limit of %" PRIu64 " KiB holds %" PRIu64 " KiB of staging",
		             limit / KIB, pinning.staging / KIB);
	}
	doctor_report(doctor, "memlock", verdict, verdict == VERDICT_OK ? NULL : RAISE_MEMLOCK,
	              "%s", text.text);
	return verdict != VERDICT_FAIL;
}

bool check_fabric(struct doctor *doctor)
{
	struct network *network;
	bool usable = false;

	transport_prepare_environment(USE_ORDINARY);
	network = check_providers(doctor);
	check_cards(doctor, network);
	if (network)
		usable = check_memlock(doctor, network);
	else
		doctor_report(doctor, "memlock", VERDICT_SKIP, NULL,
		              "what it needs depends on the provider");
	network_close(network);
	return usable;
}
