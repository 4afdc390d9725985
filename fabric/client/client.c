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

static int pin_staging(struct client *client, uint64_t size, struct error *error)
{
	struct network *network = client->network;
	struct region *region = &client->staging.region;
	const struct log *log = &client->loop->log;
	struct pinning pinning = { .connections = client->peer_count };
	int status;

	pinning.staging = staging_size(size, staging_room(client));
	status = pinning_claim(network, &pinning, log, error);
	/* There is more room now if a choice was dropped. */
	if (!status)
		status = staging_init(&client->staging, size, staging_room(client), log, error);
	for (size_t i = 0; i < network_count(network) && !status; i++)
		status = transport_reserve(network_choice(network, i), region, ACCESS_LOCAL, error);
	for (size_t i = 0; i < client->peer_count && !status; i++)
		if (client->peers[i]->foreign)
			status = transport_reserve(client->peers[i]->foreign->transport, region,
			                           ACCESS_LOCAL, error);
	return status;
}

static int open_fabric(struct client *client, const struct fabric_settings *fabric,
                       uint64_t staging, struct error *error)
{
	struct resolution first;
	int status;

	resolve(&client->peers[0]->address, false, &first);
	status = network_open(client->loop, fabric,
	                      first.status ? AF_INET : first.addresses[0].any.sa_family, false,
	                      &client->network, error);
	for (size_t i = 0; i < client->peer_count && !status; i++)
		if (client->peers[i]->foreign)
			status = foreign_open_transport(client->peers[i], error);
	return status ? status : pin_staging(client, staging, error);
}

static int add_peers(struct client *client, const struct peer_settings *peers, size_t count,
                     const char *key_file, struct error *error)
{
	int status = 0;

	while (client->peer_count < count && !status) {
		struct peer *peer = calloc(1, sizeof(*peer));

		if (!peer)
			return fail(error, -ENOMEM, "out of memory");
		status = peer_init(peer, client, &peers[client->peer_count], key_file, error);
		client->peers[client->peer_count++] = peer;
	}
	return status;
}

int client_create(struct loop *loop, const struct fabric_settings *fabric, uint64_t staging,
                  const struct peer_settings *peers, size_t peer_count, struct client **created,
                  struct error *error)
{
	struct client *client = calloc(1, sizeof(*client));
	int status;

	if (!client)
		return fail(error, -ENOMEM, "out of memory");
	client->loop = loop;
	client->timeout = fabric->timeout;
	timer_init(&client->shortage, loop, share_relieve, client);
	client->peers = calloc(peer_count, sizeof(struct peer *));
	client->tls = tls_for_client();

	if (!client->peers || !client->tls)
		status = fail(error, -ENOMEM, "out of memory");
	else
		status = add_peers(client, peers, peer_count, fabric->key_file, error);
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
	for (size_t i = 0; i < client->peer_count; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no array, no count */
		peer_destroy(client->peers[i]);
	timer_stop(&client->shortage);
	staging_destroy(&client->staging);
	network_close(client->network);
	tls_free(client->tls);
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
	for (size_t i = 0; i < client->peer_count; i++)
		if (!client->peers[i]->foreign)
			return transport_info(network_choice(client->network, 0));
	return transport_info(client->peers[0]->foreign->transport);
}
