/*
 * Naming a lack of descriptors or memory. Providers often report one as something else: that they
 * have no card, for instance, or EIO.
 */
#include "fabric/base/descriptors.h"
#include "fabric/base/memory.h"
#include "fabric/transport/driver.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

int shortage_of_descriptors(void)
{
	struct error unused;

	/* More than any provider opens in one step. */
	return descriptors_check(DESCRIPTORS_CHECK_MAX, &unused);
}

static uint64_t address_space_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_AS, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

static void advise_on_memory(bool pins, struct error *error)
{
	uint64_t lockable = pins ? memory_lock_limit() : UINT64_MAX, space = address_space_limit();

	if (lockable != UINT64_MAX)
		error_format(error, "%s; raise the memlock limit (ulimit -l), now %" PRIu64 " KiB",
		             error->text, lockable / KIB);
	if (space != RLIM_INFINITY)
		error_format(error,
		             "%s; raise the limit on memory (ulimit -v), now %" PRIu64 " KiB",
		             error->text, space / KIB);
	if (lockable == UINT64_MAX && space == RLIM_INFINITY)
		error_format(error, "%s; the host%s is out of memory", error->text,
		             pins ? " or the card" : "");
}

int transport_explain(const struct transport *transport, int status, struct error *error)
{
	bool pins = transport && transport->info.pins;

	/* With a limit of 0 the kernel refuses pinning as a matter of rights. */
	if (status == -EPERM && pins && !memory_lock_limit())
		status = -ENOMEM;
	if (status == -ENOMEM) {
		advise_on_memory(pins, error);
	} else if (status == -EMFILE || status == -ENFILE) {
		error_format(error, "%s;", error->text);
		descriptors_advise(status, "the", error);
	}
	return status;
}
