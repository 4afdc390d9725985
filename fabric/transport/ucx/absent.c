/* Takes the driver's place in a build without UCX. */
#include "fabric/transport/driver.h"

#include <errno.h>

static int refuse(const struct transport_request *request, const struct log *log UNUSED,
                  struct transport **opened UNUSED, struct error *error)
{
	return fail(error, -ENODATA,
	            "provider %s: dmafs was built without UCX: install UCX 1.13 or later with its "
	            "headers, and build again",
	            request->name);
}

const struct driver ucx_driver = { .open = refuse };
