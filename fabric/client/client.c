#include "fabric/client/internal.h"

#include "fabric/transport/pinning.h"

/* A region has a transport of its own, which pins staging once more. */
static uint64_t staging_room(const struct client *client)
{
	uint64_t room = pinning_room(client->network, client->peer_count);

	for (size_t i = 0; i < client->peer_count; i++)
		if (client->peers[i]->foreign &&
		    transport_info(client->peers[i]->foreign->transport)->pins)
			return room / 2;
	return room;
}

int client_reserve(struct client *client, struct region *region, struct error *error)
{
	int status = 0;

	for (size_t i = 0; i < network_count(client->network) && !status; i++)
		status = transport_reserve(network_choice(client->network, i), region, ACCESS_LOCAL,
		                           error);
	for (size_t i = 0; i < client->peer_count && !status; i++)
		if (client->peers[i]->foreign)
			status = transport_reserve(client->peers[i]->foreign->transport, region,
			                           ACCESS_LOCAL, error);
	return status;
}

static int pin_staging(struct client *client, uint64_t size, struct error *error)
{
	const struct log *log = &client->loop->log;
	struct pinning pinning = { .connections = MAX(client->peer_count, 1) };
	int status;

	if (size != NO_STAGING)
		pinning.staging = staging_size(size, staging_room(client));
	status = pinning_claim(client->network, &pinning, log, error);
	if (status || size == NO_STAGING)
		return status;
	/* There is more room now if a choice was dropped. */
	status = staging_init(&client->staging, size, staging_room(client), log, error);
	return status ? status : client_reserve(client, &client->staging.region, error);
}

static int open_fabric(struct client *client, const struct fabric_settings *fabric,
                       uint64_t staging, struct error *error)
{
	struct resolution first = { .status = -1 };
	int status;

	if (client->peer_count)
		resolve(&client->peers[0]->address, false, &first);
	status = network_open(client->loop, fabric,
	                      first.status ? AF_INET : first.addresses[0].any.sa_family, false,
	                      &client->network, error);
	for (size_t i = 0; i < client->peer_count && !status; i++)
		if (client->peers[i]->foreign)
			status = foreign_open_transport(client->peers[i], error);
	return status ? status : pin_staging(client, staging, error);
}

int client_add_peer(struct client *client, const struct peer_settings *settings,
                    struct peer **added, struct error *error)
{
	struct peer **peers =
		reallocarray(client->peers, client->peer_count + 1, sizeof(struct peer *));
	struct peer *peer = peers ? calloc(1, sizeof(*peer)) : NULL;
	int status;

	if (peers)
		client->peers = peers;
	if (!peer)
		return fail(error, -ENOMEM, "out of memory");
	status = peer_init(peer, client, settings, client->key_file, error);
	if (!status && peer->foreign && client->network)
		status = foreign_open_transport(peer, error);
	if (status)
		peer_destroy(peer);
	else
		*added = client->peers[client->peer_count++] = peer;
	return status;
}

/*
 * A new peer with the same name or address may be the same one. Under our identity, it has
 * that peer close our endpoint, so that none of our writes can land after its own.
 */
static void bequeath(const struct peer *peer)
{
	for (size_t i = 0; i < peer->client->peer_count; i++) {
		struct peer *heir = peer->client->peers[i];

		if (!heir->attempts && !strcmp(heir->key.identity, peer->key.identity) &&
		    (!strcmp(heir->status.name, peer->status.name) ||
		     !strcmp(heir->status.address.text, peer->status.address.text))) {
			memcpy(heir->id, peer->id, sizeof(peer->id));
			heir->attempts = peer->attempts;
			return;
		}
	}
}

void client_drop_peer(struct peer *peer)
{
	struct client *client = peer->client;
	size_t index = 0;

	while (client->peers[index] != peer)
		index++;
	for (client->peer_count--; index < client->peer_count; index++)
		client->peers[index] = client->peers[index + 1];
	LL_PREPEND2(client->dropped, peer, next_dropped);
	bequeath(peer);
	peer->status.dropped = true;
	peer->status.restarts++;
	peer_leave(peer, -ESTALE);
	peer_put(peer);
}

void peer_hold(struct peer *peer)
{
	peer->references++;
}

/* It is freed from the loop, since whoever lets go of it last may be in the middle of its work. */
void peer_put(struct peer *peer)
{
	if (!--peer->references)
		timer_ensure(&peer->client->reap, 0);
}

static void reap(void *context)
{
	struct client *client = context;

	for (struct peer **link = &client->dropped; *link;) {
		struct peer *peer = *link;

		if (peer->references) {
			link = &peer->next_dropped;
		} else {
			*link = peer->next_dropped;
			peer_destroy(peer);
		}
	}
}

int client_create(struct loop *loop, const struct fabric_settings *fabric, uint64_t staging,
                  const struct peer_settings *peers, size_t peer_count, struct client **created,
                  struct error *error)
{
	struct client *client = calloc(1, sizeof(*client));
	struct peer *peer;
	int status = 0;

	if (!client)
		return fail(error, -ENOMEM, "out of memory");
	client->loop = loop;
	client->timeout = fabric->timeout;
	timer_init(&client->shortage, loop, share_relieve, client);
	timer_init(&client->reap, loop, reap, client);
	client->key_file = fabric->key_file ? strdup(fabric->key_file) : NULL;
	client->tls = tls_for_client();

	if (!client->tls || (fabric->key_file && !client->key_file))
		status = fail(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < peer_count && !status; i++)
		status = client_add_peer(client, &peers[i], &peer, error);
	if (!status)
		status = open_fabric(client, fabric, staging, error);
	if (status) {
		client_destroy(client);
		return status;
	}
	*created = client;
	return 0;
}

void client_set_events(struct client *client, struct client_events events)
{
	client->events = events;
}

void client_destroy(struct client *client)
{
	if (!client)
		return;
	client->events = (struct client_events){ 0 };
	/* All work ends before any peer is freed, because its waiters may look at other peers. */
	for (size_t i = 0; i < client->peer_count; i++)
		peer_leave(client->peers[i], -ESHUTDOWN);
	while (client->peer_count)
		peer_destroy(client->peers[--client->peer_count]);
	while (client->dropped) {
		struct peer *peer = client->dropped;

		client->dropped = peer->next_dropped;
		peer_destroy(peer);
	}
	timer_stop(&client->shortage);
	timer_stop(&client->reap);
	staging_destroy(&client->staging);
	network_close(client->network);
	tls_free(client->tls);
	free(client->peers);
	free(client->key_file);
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
	for (size_t i = 0; i < client->peer_count; i++)
		if (!client->peers[i]->foreign)
			return transport_info(network_choice(client->network, 0));
	return transport_info(client->peer_count ? client->peers[0]->foreign->transport
	                                         : network_choice(client->network, 0));
}
