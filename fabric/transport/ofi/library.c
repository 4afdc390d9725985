/*
 * libfabric is loaded on first use. Some builds sleep for 0.2 s as they load, and take over the
 * fatal signals; neither should reach a command or a program that never opens the fabric.
 */
#include "fabric/transport/ofi/ofi.h"

#include "fabric/base/module.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libfabric.so.1"
#define OLDEST FI_VERSION(1, 17)

struct ofi_library ofi;
static struct error load_error;

#define FIND(name) (ofi.name = (typeof(ofi.name))dlsym(library, "fi_" #name))

static void load(void)
{
	void *library = module_open(LIBRARY);
	typeof(fi_version) *version = library ? dlsym(library, "fi_version") : NULL;

	if (!version || !FIND(getinfo) || !FIND(dupinfo) || !FIND(freeinfo) || !FIND(fabric) ||
	    !FIND(strerror))
		error_format(&load_error, "cannot load libfabric: %s", dlerror());
	else if (version() < OLDEST)
		error_format(&load_error, "libfabric %u.%u is too old: install 1.17 or later",
		             FI_MAJOR(version()), FI_MINOR(version()));
	else
		ofi.version = version();
}

int ofi_load(struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return ofi.version ? 0 : fail(error, -ELIBACC, "%s", load_error.text);
}

int ofi_errno(ssize_t status)
{
	return -status < FI_ERRNO_OFFSET ? (int)status : -EIO;
}
