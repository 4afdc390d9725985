/*
 * Shows that the double notices. Each case runs in a process of its own: two sides make one write
 * and one read, correctly but for the mistake that the case is named after.
 *
 *   breaker MODEL MISTAKE [MODEL MISTAKE]...
 */
#include "fabric/transport/ofi/ofi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE MIB
#define PIECE 4096
#define REQUESTED_KEY 4242
#define IMMEDIATE_DATA 0xfeedf00d
#define BATCH 8
#define STORM_BATCHES 100

#define MUST(call) must((call) == 0, #call)

struct side {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;
	struct fid_cq *queue;
	struct fid_eq *events;
	struct fid_ep *ep;
	struct fid_mr *mr;
	char *memory;
};

struct scene {
	struct side target, initiator;
	unsigned refusals, errors, overtakes;
	uint64_t arrived;
	struct fi_context2 contexts[64];
};

static const char *mistake;

static bool is(const char *name)
{
	return !strcmp(mistake, name);
}

static void must(bool holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "failed: %s\n", what);
		_exit(1);
	}
}

static struct fi_info *find(const char *model)
{
	struct fi_info *hints = ofi.dupinfo(NULL), *info;

	hints->caps = FI_RMA | (is("shm-path") ? 0 : FI_REMOTE_COMM);
	hints->mode = (is("no-context2-bit") ? FI_CONTEXT : FI_CONTEXT2) |
	              (is("no-cq-data-bit") ? 0 : FI_RX_CQ_DATA);
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
	if (!is("no-endpoint-bit"))
		hints->domain_attr->mr_mode |= FI_MR_ENDPOINT;
	if (strcmp(model, "cxi") != 0 || is("early-key") || is("cached-key"))
		hints->domain_attr->mr_mode |= FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(quirks_by_name(model)->provider);
	MUST(ofi.getinfo(ofi.version, NULL, NULL, 0, hints, &info));
	ofi.freeinfo(hints);
	return info;
}

static void add_memory(struct side *side, uint64_t access)
{
	size_t size = is("huge-registration") ? GIB + SIZE : SIZE;

	side->memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(fi_mr_reg(side->domain, side->memory, size, access, 0,
	               is("long-key") ? UINT64_C(1) << 32 : REQUESTED_KEY, 0, &side->mr, NULL));
	if (!(side->info->domain_attr->mr_mode & FI_MR_ENDPOINT) || is("unbound"))
		return;
	if (!is("enabled-unbound"))
		MUST(fi_mr_bind(side->mr, &side->ep->fid, 0));
	if (!is("disabled") && !is("early-key"))
		MUST(fi_mr_enable(side->mr));
}

static void open_side(struct side *side, const char *model, uint64_t access)
{
	struct fi_cq_attr queue = {
		.size = is("completion-overrun") ? 1 : 128,
		.format = is("short-entries") ? FI_CQ_FORMAT_CONTEXT : FI_CQ_FORMAT_DATA,
		.wait_obj = FI_WAIT_FD,
	};

	side->info = find(model);
	if (!is("long-queue"))
		side->info->rx_attr->size = 1;
	MUST(ofi.fabric(side->info->fabric_attr, &side->fabric, NULL));
	MUST(fi_domain(side->fabric, side->info, &side->domain, NULL));
	MUST(fi_av_open(side->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &side->addresses,
	                NULL));
	MUST(fi_cq_open(side->domain, &queue, &side->queue, NULL));
	MUST(fi_endpoint(side->domain, side->info, &side->ep, NULL));
	MUST(fi_ep_bind(side->ep, &side->addresses->fid, 0));
	MUST(fi_ep_bind(side->ep, &side->queue->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_eq_open(side->fabric, &(struct fi_eq_attr){ 0 }, &side->events, NULL));
	if (!is("no-events"))
		MUST(fi_ep_bind(side->ep, &side->events->fid, 0));
	MUST(fi_enable(side->ep));
	add_memory(side, access);
}

static void close_side(struct side *side)
{
	if (is("unmapped-first"))
		munmap(side->memory, SIZE);
	if (!is("endpoint-first"))
		ofi_close(side->mr);
	if (!is("queue-first"))
		ofi_close(side->ep);
	if (is("wait-after-close"))
		fi_trywait(side->fabric, &(struct fid *){ &side->queue->fid }, 1);
	if (is("read-after-close"))
		fi_cq_read(side->queue, NULL, 0);
	ofi_close(side->queue);
	ofi_close(side->events);
	if (!is("domain-first"))
		ofi_close(side->addresses);
	ofi_close(side->domain);
	if (!is("left-open"))
		ofi_close(side->fabric);
	ofi.freeinfo(side->info);
}

static void introduce(const struct side *side, const struct side *to)
{
	struct blob name = { .size = sizeof(name.bytes) };

	MUST(fi_getname(&side->ep->fid, name.bytes, &name.size));
	MUST(fi_av_insert(to->addresses, name.bytes, 1, NULL, 0, NULL) - 1);
}

/* Lets both sides work. Returns the context of a transfer that has ended, or NULL. */
static void *poll_once(struct scene *scene)
{
	struct fi_cq_err_entry entry = { 0 };

	if (fi_cq_read(scene->target.queue, &entry, 1) == 1 && entry.flags & FI_REMOTE_CQ_DATA)
		scene->arrived = entry.data;
	if (fi_cq_read(scene->initiator.queue, &entry, 1) == -FI_EAVAIL)
		scene->errors += fi_cq_readerr(scene->initiator.queue, &entry, 0) == 1;
	return entry.op_context;
}

static void await(struct scene *scene, unsigned count)
{
	for (char *last = NULL; count;) {
		char *context = poll_once(scene);

		if (!context)
			continue;
		scene->overtakes += last && context < last;
		last = context;
		count--;
	}
}

static void *descriptor(const struct scene *scene)
{
	if (is("no-descriptor"))
		return NULL;
	return fi_mr_desc(is("foreign-descriptor") ? scene->target.mr : scene->initiator.mr);
}

static ssize_t try_post(struct scene *scene, bool write, void *context)
{
	const struct side *target = &scene->target;
	bool virtual = target->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	size_t size = is("oversize") ? SIZE : PIECE;
	void *local = descriptor(scene);
	struct iovec memory = { scene->initiator.memory + (is("past-descriptor") ? SIZE - 1 : 0),
		                size };
	struct fi_rma_iov remote = {
		virtual != is("other-addressing") ? (uintptr_t)target->memory : 0,
		size,
		is("requested-key") ? REQUESTED_KEY : fi_mr_key(target->mr),
	};
	struct fi_msg_rma message = { &memory, &local, 1, 0, &remote, 1, context, 0 };

	if (!write)
		return fi_readmsg(scene->initiator.ep, &message, 0);
	if (is("immediate-data") || is("long-data") || is("short-entries")) {
		message.data = is("long-data") ? UINT64_C(1) << 32 : IMMEDIATE_DATA;
		return fi_writemsg(scene->initiator.ep, &message,
		                   FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA);
	}
	return fi_writemsg(scene->initiator.ep, &message,
	                   is("early-completion") ? FI_TRANSMIT_COMPLETE : FI_DELIVERY_COMPLETE);
}

/* Reads no completions, so that what has been posted stays in flight. */
static void post_more(struct scene *scene, void *context)
{
	while (try_post(scene, false, context) == -FI_EAGAIN)
		scene->refusals++;
}

/* tcp connects only while both sides poll. */
static void post_first(struct scene *scene, bool write)
{
	while (try_post(scene, write, is("no-context") ? NULL : scene->contexts) == -FI_EAGAIN)
		poll_once(scene);
}

static void meddle(struct scene *scene)
{
	if (is("reused-context"))
		post_more(scene, scene->contexts);
	if (is("small-contexts"))
		post_more(scene, (struct fi_context *)scene->contexts + 1);
	if (is("changed-context"))
		scene->contexts[0].internal[7] = NULL;
	if (is("closed-in-flight"))
		ofi_close(scene->initiator.mr);
	if (is("transmit-overrun") || is("completion-overrun"))
		for (size_t i = 1; i < ARRAY_SIZE(scene->contexts); i++)
			post_more(scene, &scene->contexts[i]);
}

static void write_and_read(struct scene *scene)
{
	memset(scene->initiator.memory, 'w', PIECE);
	post_first(scene, true);
	meddle(scene);
	await(scene, 1);
	if (scene->errors) {
		puts("the write is refused");
		return;
	}
	if (is("unconfirmed"))
		fi_trywait(scene->initiator.fabric, &(struct fid *){ &scene->initiator.queue->fid },
		           1);
	if (is("fork") && !fork())
		_exit(0);
	memset(scene->initiator.memory, 0, PIECE);
	post_first(scene, false);
	await(scene, 1);
	must(scene->target.memory[PIECE - 1] == 'w', "the write lands");
	MUST(memcmp(scene->initiator.memory, scene->target.memory, PIECE));
	must(scene->arrived == (is("immediate-data") ? IMMEDIATE_DATA : 0), "its data arrives");
	puts("data moves");
}

static void storm(struct scene *scene)
{
	for (unsigned batch = 0; batch < STORM_BATCHES; batch++) {
		for (unsigned i = 0; i < BATCH; i++)
			post_more(scene, &scene->contexts[i]);
		await(scene, BATCH);
	}
	printf("EAGAIN: %s, errors: %s, reordering: %s\n", scene->refusals ? "yes" : "no",
	       scene->errors ? "yes" : "no", scene->overtakes ? "yes" : "no");
}

static void play(const char *model)
{
	bool read_only = is("read-only") || is("cached-key") || is("old-release");
	struct scene scene = { 0 };

	setenv("STRICT_MODELS", model, 1);
	setenv("FI_MR_CACHE_MAX_COUNT", is("cached-key") ? "1024" : "0", 1);
	setenv("FI_EFA_FORK_SAFE", is("fork") ? "0" : "1", 1);
	setenv("STRICT_RELEASE", is("old-release") ? "204" : "206", 1);
	open_side(&scene.target, model, FI_REMOTE_READ | (read_only ? 0 : FI_REMOTE_WRITE));
	open_side(&scene.initiator, model,
	          FI_READ | (is("descriptor-rights") ? 0 : FI_WRITE) |
	                  (is("exposed-staging") ? FI_REMOTE_READ : 0));
	if (!is("unknown-target"))
		introduce(&scene.target, &scene.initiator);
	if (!is("unknown-initiator"))
		introduce(&scene.initiator, &scene.target);
	write_and_read(&scene);
	if (is("storm"))
		storm(&scene);
	close_side(&scene.initiator);
	close_side(&scene.target);
}

int main(int argc, char **argv)
{
	struct fi_info *all;
	struct error error;

	setvbuf(stdout, NULL, _IONBF, 0);
	/* As in the dmafs program, so that the double sees the variables that each case sets. */
	transport_prepare_environment(USE_ORDINARY);
	must(!ofi_load(&error), error.text);
	/* The real library starts its providers now, and not again in each case. */
	MUST(ofi.getinfo(ofi.version, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &all));
	ofi.freeinfo(all);
	for (int i = 1; i + 1 < argc; i += 2) {
		int status;

		mistake = argv[i + 1];
		printf("%s %s: ", argv[i], mistake);
		if (!fork()) {
			play(argv[i]);
			return 0;
		}
		must(wait(&status) > 0 && WIFEXITED(status), "the case exits");
		if (WEXITSTATUS(status))
			printf("    status %d\n", WEXITSTATUS(status));
	}
	return 0;
}
