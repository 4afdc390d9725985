/* The public client and its peers. */
#include "fabric/library/client.h"

#include "fabric/base/address.h"

static int start(struct dmafs_client *client, const struct fabric_settings *fabric,
                 struct error *error)
{
	int status = shared_loop_init(&client->shared, true, error);

	if (status)
		return status;
	queue_init(&client->common, client);
	status = client_create(&client->shared.loop, fabric, NO_STAGING, NULL, 0, &client->client,
	                       error);
	return status ?: forks_add(&client->shared, error) ?: shared_loop_start(&client->shared, error);
}

static void stop(struct dmafs_client *client);

int library_client_start(const struct fabric_settings *fabric, struct dmafs_client **started)
{
	struct dmafs_client *client = calloc(1, sizeof(*client));
	struct error error;
	int status;

	HOLD_FORKS;
	if (!client)
		return report_failure(-ENOMEM, "out of memory");
	status = start(client, fabric, &error);
	if (status)
		stop(client);
	else
		*started = client;
	return report_status(status, &error);
}

int dmafs_client_start(const char *options, struct dmafs_client **client)
{
	static const struct option_group groups[] = { { fabric_options, 0 }, { 0 } };
	struct fabric_settings fabric = { 0 };
	int status = read_options(groups, &fabric, options);

	if (!status)
		status = library_client_start(&fabric, client);
	options_free(groups, &fabric);
	return status;
}

/* Files are closed first, so that the peer hears of each writer's close. */
static void drop(struct dmafs_peer *peer)
{
	struct dmafs_file *file, *next;

	DL_FOREACH_SAFE(peer->files, file, next)
		if (!file->started)
			file_discard(file);
	peer_get(peer->peer);
	client_drop_peer(peer->peer);
	DL_FOREACH_SAFE(peer->files, file, next)
		file_discard(file);
	peer_put(peer->peer);
	DL_DELETE(peer->client->peers, peer);
	free(peer);
}

static void stop(struct dmafs_client *client)
{
	struct dmafs_peer *peer, *next;

	forks_remove(&client->shared);
	shared_loop_stop(&client->shared);
	DL_FOREACH_SAFE(client->peers, peer, next)
		drop(peer);
	queues_free(client);
	registered_free_all(client);
	client_destroy(client->client);
	shared_loop_destroy(&client->shared);
	free(client);
}

void dmafs_client_stop(struct dmafs_client *client)
{
	HOLD_FORKS;
	if (client && !client->shared.inherited)
		stop(client);
}

static bool has_stopped_connecting(const void *peer)
{
	return peer_status(peer)->state != PEER_CONNECTING;
}

static int reach(struct dmafs_peer *peer, const struct peer_settings *settings, struct error *error)
{
	struct dmafs_client *client = peer->client;
	int status = client_add_peer(client->client, settings, &peer->peer, error);
	const struct peer_status *known;

	if (status)
		return status;
	if (client_wait(client, has_stopped_connecting, peer->peer, -1)) {
		client_drop_peer(peer->peer);
		return fail(error, -EINTR, "cannot reach %s: %s", settings->name, strerror(EINTR));
	}
	known = peer_status(peer->peer);
	if (known->state == PEER_UP) {
		DL_APPEND(client->peers, peer);
		return 0;
	}
	error_format(error, "cannot reach %s: %s", known->name, known->last_error.text);
	status = known->last_cause;
	client_drop_peer(peer->peer);
	return status == -EKEYREJECTED || status == -EPROTO ? status : -EHOSTDOWN;
}

int library_connect(struct dmafs_client *client, const struct peer_settings *settings,
                    struct dmafs_peer **connected)
{
	struct dmafs_peer *peer = calloc(1, sizeof(*peer));
	struct error error;
	int status;

	if (!peer)
		return report_failure(-ENOMEM, "out of memory");
	peer->client = client;
	shared_loop_enter(&client->shared);
	status = reach(peer, settings, &error);
	shared_loop_leave(&client->shared);
	if (status)
		free(peer);
	else
		*connected = peer;
	return report_status(status, &error);
}

int dmafs_connect(struct dmafs_client *client, const char *address, struct dmafs_peer **peer)
{
	struct peer_settings settings = { .name = (char *)address };
	struct error error;

	REFUSE_INHERITED(&client->shared);
	if (!address)
		return report_failure(-EINVAL, "a peer needs an address: HOST[:PORT]");
	if (address_parse(address, &settings.address, &error))
		return report_status(-EINVAL, &error);
	return library_connect(client, &settings, peer);
}

void dmafs_disconnect(struct dmafs_peer *peer)
{
	struct shared_loop *shared = peer ? &peer->client->shared : NULL;

	if (!shared || shared->inherited)
		return;
	shared_loop_enter(shared);
	drop(peer);
	shared_loop_leave(shared);
}

void library_describe(struct dmafs_peer *peer, struct peer_status *status,
                      struct transport_info *transport)
{
	struct dmafs_client *client = peer->client;

	shared_loop_enter(&client->shared);
	*status = *peer_status(peer->peer);
	*transport = *(status->transport ? status->transport : client_transport(client->client));
	shared_loop_leave(&client->shared);
}
