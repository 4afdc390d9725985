#include "preload/real.h"

#include <dlfcn.h>
#include <errno.h>

struct real real;

__attribute__((constructor)) void real_resolve(void)
{
	int saved = errno;

#define RESOLVE(name) real.name = (typeof(real.name))dlsym(RTLD_NEXT, #name);
	REAL_FUNCTIONS(RESOLVE)
	/* A name that is missing must not show in the program's next dlerror(). */
	dlerror();
	errno = saved;
}
