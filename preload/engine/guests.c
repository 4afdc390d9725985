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
static _Atomic bool starting;

bool guests_are_starting(void)
{
	return starting;
}

static void note_start_over(void)
{
	const struct guest *guest;

	starting = false;
	DL_FOREACH(guests, guest)
		if (guest_route(guest) == ROUTE_STARTING)
			return;
	host->note_connecting(false);
}

static void on_state_changed(void *context UNUSED, struct peer *peer)
{
	note_start_over();
	if (peer_status(peer)->state == PEER_DOWN)
		host->explain(ROUTE_UNREACHABLE, peer_status(peer)->last_error.text);
}

/*
 * A guest gives up early, so that the mount has the rest of its timeout to try. It drives all cards
 * from the caller's thread, since a job has a process for each processor.
 */
static int get_client(const struct directions *directions, struct client **client,
                      struct error *error)
{
	struct fabric_settings fabric = { (char *)directions->provider,
		                          *directions->domain ? (char *)directions->domain : NULL,
		                          NULL, MAX(directions->timeout / 3, TIMEOUT_MIN),
		                          .lanes = 1 };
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
	client_set_events(*client, (struct client_events){ .state_changed = on_state_changed });
	*way = (struct way){ *directions, .client = *client };
	LL_PREPEND(ways, way);
	return 0;
}

static void connect_guest(void *context)
{
	struct guest *guest = context;
	struct directions *directions = &guest->directions;
	struct peer_settings settings = { directions->address.host, directions->address,
		                          directions->key_file, .pass = guest->pass };
	struct client *client;
	struct error error;
	struct key key;
	int status = key_load(&key, directions->key_file, &error);

	explicit_bzero(&key, sizeof(key));
	guest->route = status ? ROUTE_NO_KEY : ROUTE_NO_FABRIC;
	if (!status)
		status = get_client(directions, &client, &error)
		                 ?: client_add_peer(client, &settings, &guest->peer, &error);
	if (!status)
		return;
	note_start_over();
	host->explain(guest->route, error.text);
}

enum route guest_route(const struct guest *guest)
{
	enum peer_state state;

	if (!guest->peer)
		return guest->route;
	state = peer_status(guest->peer)->state;
	return state == PEER_UP     ? ROUTE_DIRECT
	       : state == PEER_DOWN ? ROUTE_UNREACHABLE
	                            : ROUTE_STARTING;
}

struct guest *guest_get(const struct loan_terms *terms)
{
	struct guest *guest;

	DL_FOREACH(guests, guest)
		if (guest->pass == terms->pass && guest_route(guest) != ROUTE_FAILED)
			break;
	if (!guest) {
		guest = malloc(sizeof(*guest));
		if (!guest)
			return NULL;
		*guest = (struct guest){ terms->pass, terms->directions, .route = ROUTE_STARTING };
		timer_init(&guest->start, &shared.loop, connect_guest, guest);
		timer_start(&guest->start, 0);
		starting = !guests;
		host->note_connecting(true);
		DL_APPEND(guests, guest);
	}
	guest->loans++;
	return guest;
}

void guest_put(struct guest *guest)
{
	guest->loans--;
	guest->used_at = clock_now();
}

void guest_drop(struct guest *guest)
{
	struct peer *peer = guest->peer;

	timer_stop(&guest->start);
	guest->peer = NULL;
	guest->route = ROUTE_FAILED;
	note_start_over();
	if (peer)
		client_drop_peer(peer);
}

void guests_tidy(uint64_t now)
{
	struct guest *guest, *next;

	DL_FOREACH_SAFE(guests, guest, next) {
		if (guest->loans ||
		    (guest_route(guest) != ROUTE_FAILED && now < guest->used_at + IDLE_TIME))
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
