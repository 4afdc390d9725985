/* A reply whose numbers do not rise is malformed, so each list is sure to end. */
#include "fabric/client/clients.h"

#include <errno.h>
#include <string.h>

static int finish_clients(void *context UNUSED, const struct call_end *end, struct result *result)
{
	struct client_list list;

	if (result->status || !end->has_waiter || !end->reply->clients.clients.count)
		return 0;
	list = end->reply->clients.clients;
	if (list.items[list.count - 1].number <= end->request->clients.after)
		return -EPROTO;
	result->clients.items = calloc(list.count, sizeof(*list.items));
	if (!result->clients.items)
		return -ENOMEM;
	memcpy(result->clients.items, list.items, list.count * sizeof(*list.items));
	result->clients.count = list.count;
	return 0;
}

void peer_list_clients(struct peer *peer, uint64_t after, struct waiter *waiter)
{
	call_start(peer, &(struct request){ OP_CLIENTS, .clients = { after } },
	           &(struct call_options){ .waiter = waiter, .finish = finish_clients });
}

static int finish_opens(void *context UNUSED, const struct call_end *end, struct result *result)
{
	struct open_list list, copy = { 0 };

	if (result->status || !end->has_waiter || !end->reply->opens.opens.count)
		return 0;
	list = end->reply->opens.opens;
	if (list.items[list.count - 1].cookie <= end->request->opens.after)
		return -EPROTO;
	copy.items = calloc(list.count, sizeof(*list.items));
	for (; copy.items && copy.count < list.count; copy.count++) {
		copy.items[copy.count] = list.items[copy.count];
		copy.items[copy.count].path = strdup(list.items[copy.count].path);
		if (!copy.items[copy.count].path)
			break;
	}
	if (copy.count < list.count) {
		open_list_free(copy);
		return -ENOMEM;
	}
	result->opens = copy;
	return 0;
}

void peer_list_opens(struct peer *peer, uint64_t client, uint64_t after, struct waiter *waiter)
{
	call_start(peer, &(struct request){ OP_OPENS, .opens = { client, after } },
	           &(struct call_options){ .waiter = waiter, .finish = finish_opens });
}

static int finish_members(void *context UNUSED, const struct call_end *end, struct result *result)
{
	struct member_list list;

	if (result->status || !end->has_waiter || !end->reply->members.members.count)
		return 0;
	list = end->reply->members.members;
	if (list.items[list.count - 1].number <= end->request->members.after)
		return -EPROTO;
	result->members.items = calloc(list.count, sizeof(*list.items));
	if (!result->members.items)
		return -ENOMEM;
	memcpy(result->members.items, list.items, list.count * sizeof(*list.items));
	result->members.count = list.count;
	return 0;
}

void peer_list_members(struct peer *peer, uint64_t node, uint64_t after, struct waiter *waiter)
{
	if (peer->status.protocol == 1)
		waiter_finish(waiter, &(struct result){ 0 });
	else
		call_start(peer, &(struct request){ OP_MEMBERS, .members = { node, after } },
		           &(struct call_options){ .waiter = waiter, .finish = finish_members });
}
