/* The engine's connections, and the clients that they are made on. */
#include "preload/engine/internal.h"

/* A client, for the peers that are reached alike. */
struct way {
	struct directions directions; /* of the first */
	struct client *client;
	struct way *next;
};

static struct way *ways;
static struct guest *guests;

/* A guest gives up early, so that the mount has the rest of its timeout to try. */
static int get_client(const struct directions *directions, struct client **client,
                      struct error *error)
{
	struct fabric_settings fabric = { (char *)directions->provider,
		                          *directions->domain ? (char *)directions->domain : NULL,
		                          NULL, MAX(directions->timeout / 3, TIMEOUT_MIN) };
	struct way *way;
	int status;

	LL_FOREACH(ways, way) {
		*client = way->client;
		if (!strcmp(way->directions.provider, directions->provider) &&
		    !strcmp(way->directions.domain, directions->domain) &&
		    way->directions.timeout == directions->timeout)
			return 0;
	}
	way = malloc(sizeof(*way));
	if (!way)
		return fail(error, -ENOMEM, "out of memory");
	status = client_create(&shared.loop, &fabric, NO_STAGING, NULL, 0, client, error);
	if (status) {
		free(way);
		return status;
	}
	*way = (struct way){ *directions, .client = *client };
	LL_PREPEND(ways, way);
	return 0;
}

static enum route connect_guest(struct guest *guest, const struct directions *directions)
{
	struct peer_settings settings = { (char *)directions->address.host, directions->address,
		                          (char *)directions->key_file, .pass = guest->pass };
	enum route route = ROUTE_NO_KEY;
	struct client *client;
	struct error error;
	struct key key;
	int status = key_load(&key, directions->key_file, &error);

	explicit_bzero(&key, sizeof(key));
	if (!status) {
		route = ROUTE_NO_FABRIC;
		status = get_client(directions, &client, &error)
		                 ?: client_add_peer(client, &settings, &guest->peer, &error);
	}
	if (!status)
		return ROUTE_DIRECT;
	host->explain(route, error.text);
	return route;
}

enum route guest_get(const struct loan_terms *terms, struct guest **found)
{
	struct guest *guest;
	enum route route;

	DL_FOREACH(guests, guest)
		if (guest->peer && guest->pass == terms->pass)
			break;
	if (!guest) {
		guest = calloc(1, sizeof(*guest));
		if (!guest)
			return ROUTE_FAILED;
		guest->pass = terms->pass;
		route = connect_guest(guest, &terms->directions);
		if (route != ROUTE_DIRECT) {
			free(guest);
			return route;
		}
		DL_APPEND(guests, guest);
	}
	guest->loans++;
	*found = guest;
	return ROUTE_DIRECT;
}

void guest_put(struct guest *guest)
{
	guest->loans--;
	guest->used_at = clock_now();
}

void guest_drop(struct guest *guest)
{
	struct peer *peer = guest->peer;

	guest->peer = NULL;
	if (peer)
		client_drop_peer(peer);
}

void guests_tidy(uint64_t now)
{
	struct guest *guest, *next;

	DL_FOREACH_SAFE(guests, guest, next) {
		if (guest->loans || (guest->peer && now < guest->used_at + IDLE_TIME))
			continue;
		guest_drop(guest);
		DL_DELETE(guests, guest);
		free(guest);
	}
}

void guests_end(void)
{
	guests_tidy(UINT64_MAX);
	while (ways) {
		struct way *way = ways;

		ways = way->next;
		client_destroy(way->client);
		free(way);
	}
}
