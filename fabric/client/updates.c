#include "fabric/client/updates.h"

#include <errno.h>

static int finish_count(void *context UNUSED, const struct call_end *end, struct result *result)
{
	if (result->status)
		return 0;
	result->updates = end->reply->watch.updates;
	result->updating = end->reply->watch.updating;
	return result->updating && end->request->watch.stable ? -EPROTO : 0;
}

void handle_count_updates(struct handle *handle, bool wait, struct waiter *waiter)
{
	struct watch_request watch = { handle_node(handle), .stable = wait };
	int status = handle_check(handle);

	if (status)
		waiter_fail(waiter, status);
	else
		handle_call(handle, &(struct request){ OP_WATCH, .watch = watch },
		            (struct call_options){ .flags = wait ? CALL_NO_DEADLINE : 0,
		                                   .waiter = waiter,
		                                   .finish = finish_count });
}
