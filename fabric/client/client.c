#include "fabric/client/client.h"

#include "fabric/base/hash.h"
#include "fabric/client/foreign_link.h"
#include "fabric/client/peer.h"
#include "fabric/client/routing.h"
#include "fabric/client/session_link.h"
#include "fabric/control/stream.h"
#include "fabric/transport/pinning.h"

#include <errno.h>

struct client {
	struct peer_context context;
	struct client_events events;
	struct staging staging;
	struct peer **peers;
	size_t peer_count;
	struct peer *dropped;
};

static struct client *client_of(const struct peer_owner *owner)
{
	return CONTAINER_OF(owner, struct client, context.owner);
}

static const struct link_kind *kind_of(const struct peer_settings *settings)
{
	return settings->region ? &foreign_link_kind : &session_link_kind;
}

static struct transport *own_transport(const struct client *client, size_t index)
{
	return link_own_transport(client->peers[index]->link);
}

/* A further transport pins staging once more. */
static uint64_t staging_room(const struct client *client)
{
	uint64_t room = pinning_room(client->context.network, client->peer_count);

	for (size_t i = 0; i < client->peer_count; i++)
		if (own_transport(client, i) && transport_info(own_transport(client, i))->pins)
			return room / 2;
	return room;
}

int client_reserve(struct client *client, struct area *area, struct error *error)
{
	int status = 0;

	for (size_t i = 0; i < network_count(client->context.network) && !status; i++)
		for (size_t rail = 0; rail < network_width(client->context.network, i) && !status;
		     rail++)
			status = transport_reserve(network_rail(client->context.network, i, rail),
			                           area, ACCESS_LOCAL, error);
	for (size_t i = 0; i < client->peer_count && !status; i++)
		if (own_transport(client, i))
			status = transport_reserve(own_transport(client, i), area, ACCESS_LOCAL,
			                           error);
	return status;
}

static int pin_staging(struct client *client, uint64_t size, struct error *error)
{
	struct staging *staging = &client->staging;
	const struct log *log = &client->context.loop->log;
	struct pinning pinning = { .connections = MAX(client->peer_count, 1) };
	int status;

	if (size != NO_STAGING)
		pinning.staging = staging_size(size, staging_room(client));
	status = pinning_claim(client->context.network, &pinning, log, error);
	if (status || size == NO_STAGING)
		return status;
	/* There is more room now if a choice was dropped. */
	status = staging_init(staging, size, staging_room(client), log, error);
	return status ?: client_reserve(client, &staging->area, error);
}

static int open_fabric(struct client *client, const struct fabric_settings *fabric,
                       const struct peer_settings *peers, struct error *error)
{
	struct resolution first = { .status = -1 };
	int status;

	if (client->peer_count)
		resolve(&peers->address, false, &first);
	status = network_open(client->context.loop, fabric,
	                      first.status ? AF_INET : first.addresses[0].any.sa_family, false,
	                      &client->context.network, error);
	for (size_t i = 0; i < client->peer_count && !status; i++)
		status = link_open(client->peers[i]->link, client->context.network, error);
	return status;
}

int client_add_peer(struct client *client, const struct peer_settings *settings,
                    struct peer **added, struct error *error)
{
	struct peer **peers =
		reallocarray(client->peers, client->peer_count + 1, sizeof(struct peer *));
	struct peer *peer;
	int status;

	if (!peers)
		return fail(error, -ENOMEM, "out of memory");
	client->peers = peers;
	status = peer_new(&client->context, kind_of(settings), settings, &peer, error);
	if (status)
		return status;
	peer->router = routing_create(peer, &client->context);
	if (!peer->router)
		status = fail(error, -ENOMEM, "out of memory");
	else if (client->context.network)
		status = link_open(peer->link, client->context.network, error);
	if (status)
		peer_free(peer);
	else
		*added = client->peers[client->peer_count++] = peer;
	return status;
}

void client_drop_peer(struct peer *peer)
{
	struct client *client = client_of(peer->owner);
	size_t index = 0;

	while (client->peers[index] != peer)
		index++;
	for (client->peer_count--; index < client->peer_count; index++)
		client->peers[index] = client->peers[index + 1];
	LL_PREPEND(client->dropped, peer);
	for (size_t i = 0; i < client->peer_count; i++)
		if (link_pass_identity(peer->link, client->peers[i]->link))
			break;
	peer->status.dropped = true;
	peer->status.restarts++;
	peer_leave(peer, -ESTALE);
	peer_put(peer);
}

static void reap(void *context)
{
	struct client *client = context;

	for (struct peer **link = &client->dropped; *link;) {
		struct peer *peer = *link;

		if (peer->references) {
			link = &peer->next;
		} else {
			*link = peer->next;
			peer_free(peer);
		}
	}
}

static void on_state_changed(struct peer_owner *owner, struct peer *peer)
{
	const struct client_events *events = &client_of(owner)->events;

	if (events->state_changed)
		events->state_changed(events->context, peer);
}

void client_caught_up(struct client *client)
{
	for (size_t i = 0; i < client->peer_count; i++)
		peer_report_caught_up(client->peers[i]);
}

static void on_catch_up(struct peer_owner *owner)
{
	struct client *client = client_of(owner);

	if (client->events.catch_up)
		client->events.catch_up(client->events.context);
	else
		client_caught_up(client);
}

static void on_lease_ended(struct peer_owner *owner, void *user)
{
	const struct client_events *events = &client_of(owner)->events;

	if (events->lease_ended)
		events->lease_ended(events->context, user);
}

static bool defers_release(struct peer_owner *owner, const struct peer *peer, uint64_t node)
{
	const struct client_events *events = &client_of(owner)->events;

	return events->defers_release && events->defers_release(events->context, peer, node);
}

void client_take_leases(struct client *client)
{
	client->context.owner.takes_leases = true;
}

static void on_slot_free(void *context)
{
	const struct client_events *events = &((struct client *)context)->events;

	if (events->slot_free)
		events->slot_free(events->context);
}

int client_create(struct loop *loop, const struct fabric_settings *fabric, uint64_t staging,
                  const struct peer_settings *peers, size_t peer_count, struct client **created,
                  struct error *error)
{
	struct client *client = calloc(1, sizeof(*client));
	struct peer_context *context;
	struct peer *peer;
	int status = 0;

	if (!client)
		return fail(error, -ENOMEM, "out of memory");
	context = &client->context;
	context->owner.state_changed = on_state_changed;
	context->owner.catch_up = on_catch_up;
	context->owner.lease_ended = on_lease_ended;
	context->owner.defers_release = defers_release;
	timer_init(&context->owner.reap, loop, reap, client);
	context->loop = loop;
	context->timeout = fabric->timeout;
	context->key_file = fabric->key_file ? strdup(fabric->key_file) : NULL;
	context->tls = tls_for_client();
	context->staging = &client->staging.area;
	context->shares = shares_create(loop, &client->staging, on_slot_free, client);

	if (!context->tls || !context->shares || (fabric->key_file && !context->key_file))
		status = fail(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < peer_count && !status; i++)
		status = client_add_peer(client, &peers[i], &peer, error);
	if (!status)
		status = open_fabric(client, fabric, peers, error)
		                 ?: pin_staging(client, staging, error);
	if (status)
		client_destroy(client);
	else
		*created = client;
	return status;
}

void client_set_events(struct client *client, struct client_events events)
{
	client->events = events;
}

void client_destroy(struct client *client)
{
	struct peer *peer, *next;

	if (!client)
		return;
	client->events = (struct client_events){ 0 };
	/* All work ends before any peer is freed, because its waiters may look at other peers. */
	for (size_t i = 0; i < client->peer_count; i++)
		peer_leave(client->peers[i], -ESHUTDOWN);
	while (client->peer_count)
		peer_free(client->peers[--client->peer_count]);
	LL_FOREACH_SAFE(client->dropped, peer, next)
		peer_free(peer);
	timer_stop(&client->context.owner.reap);
	shares_destroy(client->context.shares);
	staging_destroy(&client->staging);
	network_close(client->context.network);
	tls_free(client->context.tls);
	free(client->context.key_file);
	free(client->peers);
	free(client);
}

size_t client_peer_count(const struct client *client)
{
	return client->peer_count;
}

struct peer *client_peer(const struct client *client, size_t index)
{
	return client->peers[index];
}

const struct staging *client_staging(const struct client *client)
{
	return &client->staging;
}

const struct transport_info *client_transport(const struct client *client)
{
	bool uses_network = !client->peer_count;

	for (size_t i = 0; i < client->peer_count; i++)
		uses_network |= !own_transport(client, i);
	return transport_info(uses_network ? network_choice(client->context.network, 0)
	                                   : own_transport(client, 0));
}

const struct network *client_network(const struct client *client)
{
	return client->context.network;
}

bool client_lacks_room(const struct client *client)
{
	return shares_are_wanted(client->context.shares);
}

struct slot *client_hold_slot(struct client *client, const void *data)
{
	return staging_hold(&client->staging, data);
}

void client_undo_hold(struct client *client, struct slot *slot)
{
	staging_release(&client->staging, slot);
}

struct slot *client_take_slot(struct client *client)
{
	return shares_take_slot(client->context.shares);
}

void client_return_slot(struct client *client, struct slot *slot)
{
	shares_return_slot(client->context.shares, slot);
}
