#include "tools/doctor/traffic.h"

#include <errno.h>

static void begin(struct bare_request *request)
{
	struct traffic *traffic = request->traffic;
	size_t size = traffic->load.size;

	request->offset = traffic->offset + traffic->started++ % (traffic->span / size) * size;
	request->memory = traffic->memory + (size_t)(request - traffic->requests) * size;
	request->left = size;
	traffic->active++;
}

static void end(struct bare_request *request, int status)
{
	struct traffic *traffic = request->traffic;

	request->left = 0;
	traffic->active--;
	traffic->completed += !status;
	traffic->status = traffic->status ?: status;
	if (traffic->repeats && (!traffic->status || traffic->persists))
		begin(request);
}

static void post(struct bare_request *request)
{
	struct traffic *traffic = request->traffic;
	struct endpoint *endpoint = traffic->remote.endpoint;
	const struct remote_extent *extent = traffic->remote.extents;
	struct transfer *transfer = &request->transfer;
	uint64_t offset = request->offset;
	int status;

	for (; offset >= extent->size; extent++)
		offset -= extent->size;
	transfer->memory = request->memory;
	transfer->size = MIN(MIN(request->left, extent->size - offset),
	                     MIN(endpoint_size_limit(endpoint),
	                         endpoint_key_span(endpoint, traffic->area, request->memory)));
	transfer->remote = (struct remote){ extent->start.address + offset, extent->start.key };
	status = endpoint_post(endpoint, transfer);
	request->posted = !status;
	traffic->posted += !status;
	if (status && status != -EAGAIN)
		end(request, status);
}

static void on_done(struct transfer *transfer, int status)
{
	struct bare_request *request = CONTAINER_OF(transfer, struct bare_request, transfer);

	request->posted = false;
	request->traffic->posted--;
	request->offset += transfer->size;
	request->memory += transfer->size;
	request->left -= transfer->size;
	if (status || !request->left)
		end(request, status);
	if (!status && request->left && request->traffic->poller.poll)
		post(request);
}

static void post_waiting(struct poller *poller)
{
	struct traffic *traffic = CONTAINER_OF(poller, struct traffic, poller);

	for (size_t i = 0; traffic->posted < traffic->active && i < traffic->load.in_flight; i++)
		if (traffic->requests[i].left && !traffic->requests[i].posted)
			post(&traffic->requests[i]);
}

void traffic_start(struct traffic *traffic)
{
	for (size_t i = 0; i < traffic->load.in_flight; i++) {
		traffic->requests[i] = (struct bare_request){
			.transfer = { .write = traffic->load.writes,
			              .area = traffic->area,
			              .done = on_done },
			.traffic = traffic,
		};
		begin(&traffic->requests[i]);
	}
	traffic->poller = (struct poller){ .poll = post_waiting };
	LIST_INSERT_HEAD(&traffic->route->daemon->loop.pollers, &traffic->poller, link);
	post_waiting(&traffic->poller);
}

int traffic_wait(struct traffic *traffic, uint64_t deadline)
{
	while (traffic->active && route_iterate(traffic->route, deadline))
		;
	return traffic->status ?: traffic->active ? -ETIMEDOUT : 0;
}

void traffic_stop(struct traffic *traffic)
{
	if (traffic->poller.poll)
		LIST_REMOVE(&traffic->poller, link);
	traffic->poller.poll = NULL;
}
