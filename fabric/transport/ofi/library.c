/*
 * libfabric is loaded on first use. Some builds sleep for 0.2 s as they load, and take over the
 * fatal signals; neither should reach a command or a program that never opens the fabric.
 */
#include "fabric/transport/ofi/ofi.h"

#include "fabric/base/memory.h"
#include "fabric/base/module.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libfabric.so.1"
#define LIBRARY_ROOM (32 * MIB) /* more than it and its dependencies map */
#define OLDEST FI_VERSION(1, 15)

/* Where Cray and AWS install it. The loader knows of these only if the user has told it. */
#define SITE_FOLDERS "/opt/cray/libfabric/*/lib64,/opt/amazon/efa/lib64,/opt/amazon/efa/lib"

struct ofi_library ofi;

static bool is_new_enough(void *library)
{
	typeof(fi_version) *version = dlsym(library, "fi_version");

	return version && version() >= OLDEST;
}

/* Returns NULL, and adds to `causes`, unless it loads and is new enough. */
static void *try_library(const char *name, struct error *causes)
{
	void *library = module_open(name, RTLD_GLOBAL);
	typeof(fi_version) *version = library ? dlsym(library, "fi_version") : NULL;

	if (version && is_new_enough(library))
		return library;
	if (version)
		error_format(causes, "%s%s is version %u.%u; ", causes->text, name,
		             FI_MAJOR(version()), FI_MINOR(version()));
	else
		error_format(causes, "%s%s; ", causes->text, dlerror());
	if (library)
		dlclose(library);
	return NULL;
}

static int newest_first(const void *left, const void *right)
{
	return strverscmp(*(char *const *)right, *(char *const *)left);
}

static void *find_library(struct error *causes)
{
	void *library = try_library(LIBRARY, causes);
	glob_t found;

	if (library || glob("{" SITE_FOLDERS "}/" LIBRARY, GLOB_BRACE, NULL, &found))
		return library;
	qsort(found.gl_pathv, found.gl_pathc, sizeof(*found.gl_pathv), newest_first);
	for (size_t i = 0; i < found.gl_pathc && !library; i++)
		library = try_library(found.gl_pathv[i], causes);
	globfree(&found);
	return library;
}

/* The first call sets up every provider, and 1.15's shm then takes over some signals. */
static int start_providers(struct error *error)
{
	struct signal_handlers before;
	struct fi_info *hints = ofi.dupinfo(NULL), *none = NULL;

	if (!hints || !(hints->fabric_attr->prov_name = strdup("none"))) {
		ofi.freeinfo(hints);
		return fail(error, -ENOMEM, "out of memory");
	}
	signal_handlers_save(&before);
	ofi.getinfo(OLDEST, NULL, NULL, 0, hints, &none);
	signal_handlers_restore(&before);
	ofi.freeinfo(none);
	ofi.freeinfo(hints);
	return 0;
}

#define FIND(name) (ofi.name = (typeof(ofi.name))dlsym(library, "fi_" #name))

static int use_library(void *library, struct error *error)
{
	if (!FIND(getinfo) || !FIND(dupinfo) || !FIND(freeinfo) || !FIND(fabric) || !FIND(strerror))
		return fail(error, -ELIBACC, "cannot load libfabric: %s", dlerror());
	if (start_providers(error))
		return -ENOMEM;
	ofi.version = ((typeof(fi_version) *)dlsym(library, "fi_version"))();
	return 0;
}

/* The loader says only that it "failed to map segment". */
static bool lacks_address_space(void)
{
	char *memory = memory_map(LIBRARY_ROOM, 0);

	memory_unmap(memory, LIBRARY_ROOM);
	return !memory;
}

/* One that the program has loaded already costs nothing more, wherever it came from. */
static void *find_lean_library(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);

	if (library) {
		dlclose(library);
		return NULL;
	}
	library = ofi_load_lean(LIBRARY);
	if (!library || is_new_enough(library))
		return library;
	ofi_forget_private();
	return NULL;
}

static int load(struct error *error)
{
	struct error causes = { "" };
	void *original, *library = find_lean_library();
	int status;

	if (library)
		return ofi_apply_settings(library, &library, error) ?: use_library(library, error);
	original = find_library(&causes);
	if (!original && lacks_address_space())
		return fail(error, -ENOMEM, "cannot load libfabric: %s", strerror(ENOMEM));
	if (!original)
		return fail(
			error, -ELIBACC,
			"cannot load libfabric 1.15 or later: %slooked on the loader's path and "
			"in {" SITE_FOLDERS "}: install it, or add its folder to LD_LIBRARY_PATH",
			causes.text);
	status = ofi_apply_settings(original, &library, error) ?: use_library(library, error);
	/* An MPI that loads later may bring another libfabric, and must not get this one by name.
	 */
	if (library != original)
		dlclose(original);
	return status;
}

/* A failure is not kept, because its cause may be a shortage that passes. */
int ofi_load(struct error *error)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int status;

	pthread_mutex_lock(&lock);
	status = ofi.version ? 0 : load(error);
	pthread_mutex_unlock(&lock);
	return status;
}

int transport_load(struct error *error)
{
	return ofi_load(error);
}

int ofi_errno(ssize_t status)
{
	return -status < FI_ERRNO_OFFSET ? (int)status : -EIO;
}
