/*
 * Counts what dmafs takes from libfabric, and ends a process that exits without having given it all
 * back. LeakSanitizer cannot do that: it must overlook libfabric's own leaks, and an object that
 * was never closed is still on libfabric's lists. tests/leaks/leaks.mk links this in.
 *
 * Fabrics stand for all objects. libfabric refuses to close a domain that still has an endpoint, a
 * registration, a queue or an address vector, and a fabric that still has a domain or a wait set.
 */
#include "fabric/transport/ofi/ofi.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* As the harness has sanitizers exit. */
#define LEAK_STATUS 99

/* Takes the place of a fabric's own operations until it is closed. */
struct counted_operations {
	struct fi_ops operations;
	struct fi_ops *real;
};

static struct ofi_library real;
static atomic_long infos, fabrics;
/* The fi_info that were counted. One that came with a connection request is freed, but was not. */
static void *counted_infos;
static pthread_mutex_t infos_lock = PTHREAD_MUTEX_INITIALIZER;

int __real_ofi_load(struct error *error);
int __wrap_ofi_load(struct error *error);

static int compare_addresses(const void *left, const void *right)
{
	return (left > right) - (left < right);
}

static void count_infos(const struct fi_info *list)
{
	pthread_mutex_lock(&infos_lock);
	for (; list; list = list->next, infos++)
		if (!tsearch(list, &counted_infos, compare_addresses))
			abort();
	pthread_mutex_unlock(&infos_lock);
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **list)
{
	int status = real.getinfo(version, node, service, flags, hints, list);

	if (!status)
		count_infos(*list);
	return status;
}

static struct fi_info *copy_info(const struct fi_info *info)
{
	struct fi_info *copy = real.dupinfo(info);

	count_infos(copy);
	return copy;
}

static void free_info(struct fi_info *list)
{
	pthread_mutex_lock(&infos_lock);
	for (const struct fi_info *info = list; info; info = info->next)
		if (tdelete(info, &counted_infos, compare_addresses))
			infos--;
	pthread_mutex_unlock(&infos_lock);
	real.freeinfo(list);
}

static int close_fabric(struct fid *fid)
{
	struct counted_operations *counted = (struct counted_operations *)fid->ops;
	int status;

	fid->ops = counted->real;
	free(counted);
	status = fi_close(fid);
	if (!status)
		fabrics--;
	return status;
}

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
	int status = real.fabric(attributes, fabric, context);
	struct counted_operations *counted;

	if (status)
		return status;
	counted = malloc(sizeof(*counted));
	if (!counted)
		abort();
	counted->real = (*fabric)->fid.ops;
	/* Closing is all that dmafs does with them. */
	counted->operations =
		(struct fi_ops){ .size = sizeof(struct fi_ops), .close = close_fabric };
	(*fabric)->fid.ops = &counted->operations;
	fabrics++;
	return 0;
}

static void start_counting(void)
{
	real = ofi;
	ofi.getinfo = get_info;
	ofi.dupinfo = copy_info;
	ofi.freeinfo = free_info;
	ofi.fabric = open_fabric;
}

int __wrap_ofi_load(struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int status = __real_ofi_load(error);

	if (!status)
		pthread_once(&once, start_counting);
	return status;
}

static void report_leaks(int status UNUSED, void *context UNUSED)
{
	if (infos)
		fprintf(stderr, "leak: %ld fi_info not freed\n", (long)infos);
	if (fabrics)
		fprintf(stderr, "leak: %ld fabric not closed, or with an object still open\n",
		        (long)fabrics);
	if (infos || fabrics)
		_exit(LEAK_STATUS);
}

/* After the other destructors, so that the strict double can give its own verdict first. */
__attribute__((destructor)) static void report_last(void)
{
	if (on_exit(report_leaks, NULL))
		abort();
}
