/*
 * UCX is loaded on first use, so that only those who ask for it need it installed. It would take
 * over SIGHUP and the fatal signals, and log to standard output.
 */
#include "fabric/transport/ucx/ucx.h"

#include "fabric/base/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <ucs/debug/log_def.h>

#define LIBRARY "libucp.so.0"
#define OLDEST_MINOR 13

struct ucx_library ucp;
static typeof(ucs_status_string) *status_string;
static struct error load_error;

/* The first error that UCX logged. Its statuses alone say little. */
static __thread struct error complaint;

static ucs_log_func_rc_t PRINTF_LIKE(6, 0)
	on_log(const char *file UNUSED, unsigned line UNUSED, const char *function UNUSED,
               ucs_log_level_t level, const ucs_log_component_config_t *component UNUSED,
               const char *format, va_list arguments)
{
	if (level <= UCS_LOG_LEVEL_ERROR && !*complaint.text)
		vsnprintf(complaint.text, sizeof(complaint.text), format, arguments);
	return UCS_LOG_FUNC_RC_STOP;
}

static bool find_functions(void *library)
{
	bool found = true;

#define FIND(name) found = found && (ucp.name = dlsym(library, "ucp_" #name));
	UCX_FUNCTIONS(FIND)
	return found && (ucp.socket_send = dlsym(library, "ucs_socket_send_nb")) &&
	       (status_string = dlsym(library, "ucs_status_string"));
}

static void load(void)
{
	void *library = module_open(LIBRARY, RTLD_GLOBAL);
	typeof(ucp_get_version) *version = library ? dlsym(library, "ucp_get_version") : NULL;
	typeof(ucs_log_push_handler) *push_handler =
		version ? dlsym(library, "ucs_log_push_handler") : NULL;
	unsigned major, minor, release;

	if (!push_handler || !find_functions(library)) {
		error_format(&load_error, "cannot load UCX: %s", dlerror());
		return;
	}
	version(&major, &minor, &release);
	if (major == 1 && minor < OLDEST_MINOR)
		error_format(&load_error, "UCX 1.%u is too old: install 1.%u or later", minor,
		             OLDEST_MINOR);
	else if (!getenv("UCX_LOG_LEVEL"))
		push_handler(on_log);
}

int ucx_load(struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return *load_error.text ? fail(error, -ENODATA, "%s", load_error.text) : 0;
}

int ucx_errno(ucs_status_t status)
{
	switch (status) {
	case UCS_OK:
		return 0;
	case UCS_ERR_NO_MEMORY:
		return -ENOMEM;
	case UCS_ERR_NO_DEVICE:
		return -ENODATA;
	case UCS_ERR_UNREACHABLE:
		return -EHOSTUNREACH;
	case UCS_ERR_CANCELED:
		return -ECANCELED;
	case UCS_ERR_CONNECTION_RESET:
	case UCS_ERR_NOT_CONNECTED:
		return -ECONNABORTED;
	case UCS_ERR_TIMED_OUT:
	case UCS_ERR_ENDPOINT_TIMEOUT:
		return -ETIMEDOUT;
	default:
		return -EIO;
	}
}

void ucx_forget_complaint(void)
{
	*complaint.text = '\0';
}

int ucx_fail(ucs_status_t status, const char *what, struct error *error)
{
	return fail(error, ucx_errno(status), "provider ucx: cannot %s: %s", what,
	            *complaint.text ? complaint.text : status_string(status));
}
