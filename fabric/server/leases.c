#include "fabric/server/leases.h"

#include <stdlib.h>

/* The client's clock may run a little slower than ours. */
#define LEASE_TIME_HERE (LEASE_TIME + LEASE_TIME / 100)

/*
 * Each client has a time, which only rises. To give the latest among all clients but any one, it
 * is enough to keep the latest, whose it is, and the latest that is not that client's.
 */
struct latest {
	uint64_t client, time, others_time;
};

struct leases {
	uint64_t clients_joined;
	struct latest lease_ends, quiet_until;
};

static void note(struct latest *latest, const struct lease_client *client, uint64_t time)
{
	if (latest->client != client->number)
		latest->others_time = latest->time;
	latest->client = client->number;
	latest->time = time;
}

static uint64_t latest_of_others(const struct latest *latest, const struct lease_client *client)
{
	return latest->client == client->number ? latest->others_time : latest->time;
}

struct leases *leases_create(void)
{
	return calloc(1, sizeof(struct leases));
}

void leases_destroy(struct leases *leases)
{
	free(leases);
}

struct lease_client leases_join(struct leases *leases)
{
	return (struct lease_client){ .number = ++leases->clients_joined };
}

uint64_t leases_begin_change(struct leases *leases, const struct lease_client *client, uint64_t now)
{
	note(&leases->quiet_until, client, now + LEASE_QUIET_TIME);
	return latest_of_others(&leases->lease_ends, client);
}

bool leases_grant(struct leases *leases, struct lease_client *client, uint64_t now,
                  uint64_t changes, uint64_t described, uint64_t *number)
{
	if (now < latest_of_others(&leases->quiet_until, client))
		return false;
	client->changes_seen += described;
	*number = changes - client->changes_seen;
	note(&leases->lease_ends, client, now + LEASE_TIME_HERE);
	return true;
}
