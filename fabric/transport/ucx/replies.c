/*
 * Over tcp, a target answers each put and get with a message, and UCX aborts the process if that
 * cannot be sent. So any client that died in mid-transfer would take its peer along.
 *
 * UCX does cope with a socket that fails as it is read. We therefore stand in for the function by
 * which it sends, and drop what cannot be sent. The next read then meets the broken connection.
 */
#include "fabric/transport/ucx/ucx.h"

#include <dlfcn.h>

#define SEND "ucs_socket_send_nb"

static __thread bool serving;

/* Also reached by a program's own use of UCX, which is passed on as it is. */
__attribute__((visibility("default"))) ucs_status_t ucs_socket_send_nb(int fd, const void *data,
                                                                       size_t *length_p)
{
	typeof(ucs_socket_send_nb) *real = ucp.socket_send;
	size_t length = *length_p;
	ucs_status_t status;

	if (!real)
		real = dlsym(RTLD_NEXT, SEND);
	status = real(fd, data, length_p);
	if (!serving || status == UCS_OK || status == UCS_ERR_NO_PROGRESS)
		return status;
	/* Whatever the error was, no later reply may pass for this one. */
	shutdown(fd, SHUT_RDWR);
	*length_p = length;
	return UCS_OK;
}

unsigned ucx_serve(ucp_worker_h worker)
{
	unsigned count;

	serving = true;
	count = ucp.worker_progress(worker);
	serving = false;
	return count;
}

bool ucx_can_serve_safely(void)
{
	return dlsym(RTLD_DEFAULT, SEND) != ucp.socket_send;
}
