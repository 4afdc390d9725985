/* The functions that libfabric.so.1 exports. What is not about a model goes to the real one. */
#include "tests/strict/double/double.h"

#include <dlfcn.h>

#define EXPORT __attribute__((visibility("default")))
#define FIND(name) (real.name = (typeof(real.name))dlsym(library, "fi_" #name))

struct real real;

__attribute__((constructor)) static void load(void)
{
	void *library = dlopen(REAL_LIBFABRIC, RTLD_NOW);

	require(library && FIND(version) && FIND(getinfo) && FIND(dupinfo) && FIND(freeinfo) &&
	                FIND(fabric) && FIND(strerror),
	        "cannot load the real library: %s", dlerror());
}

EXPORT uint32_t fi_version(void)
{
	return real.version();
}

EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                      const struct fi_info *hints, struct fi_info **info)
{
	/* Real cards stay hidden, so that a test sees the same on every machine. */
	if (!is_modelled(hints))
		return real.getinfo(version, node, service, flags, hints, info);
	*info = models_describe(version, hints);
	return *info ? 0 : -FI_ENODATA;
}

EXPORT struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return real.dupinfo(info);
}

EXPORT void fi_freeinfo(struct fi_info *info)
{
	real.freeinfo(info);
}

EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	const struct model *model = model_find(attr);

	return model ? fabric_open(model, fabric) : real.fabric(attr, fabric, context);
}

EXPORT const char *fi_strerror(int errnum)
{
	return real.strerror(errnum);
}
