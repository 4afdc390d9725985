#include "fabric/transport/probe.h"

#include <errno.h>

static void on_transferred(struct transfer *transfer, int status)
{
	struct probe *probe = CONTAINER_OF(transfer, struct probe, transfer);

	probe->done(probe->context, status);
}

static void post(void *context)
{
	struct probe *probe = context;
	int status = endpoint_post(probe->endpoint, &probe->transfer);

	probe->posted = !status;
	probe->retry = retry_delay(probe->retry);
	if (status == -EAGAIN)
		timer_start(&probe->timer, probe->retry);
	else if (status)
		probe->done(probe->context, status);
}

void probe_start(struct probe *probe, struct loop *loop, struct endpoint *endpoint,
                 struct remote remote, size_t size, void (*done)(void *, int), void *context)
{
	*probe = (struct probe){ .endpoint = endpoint, .done = done, .context = context };
	probe->area = (struct area){ .memory = (char *)&probe->word, .size = sizeof(probe->word) };
	probe->transfer = (struct transfer){ .area = &probe->area,
		                             .memory = probe->area.memory,
		                             .size = size,
		                             .remote = remote,
		                             .done = on_transferred };
	timer_init(&probe->timer, loop, post, probe);
	timer_start(&probe->timer, 0);
}

void probe_end(struct probe *probe)
{
	timer_stop(&probe->timer);
	area_revoke(&probe->area);
}
