/* What a service tells systemd, as sd_notify(3) describes it. */
#pragma once

#include "fabric/base/log.h"

enum service_state {
	SERVICE_READY,
	SERVICE_RELOADING,
	SERVICE_STOPPING,
	SERVICE_NEEDS_TIME, /* to start or to stop */
};

/* Does nothing without $NOTIFY_SOCKET. A failure is only logged. */
void notify_manager(enum service_state state, const struct log *log);
