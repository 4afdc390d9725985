/*
 * Other machines' memory, as trees of files. Everything here runs on the loop's thread.
 *
 * This is the header for the client's users. The functions that work on a peer or on an open file
 * are in those that it includes, and waiter.h tells how they give their results.
 */
#pragma once

#include "fabric/client/clients.h"
#include "fabric/client/hosting.h"
#include "fabric/client/io.h"
#include "fabric/client/lease.h"
#include "fabric/client/locks.h"
#include "fabric/client/names.h"
#include "fabric/client/updates.h"
#include "fabric/client/xattrs.h"

struct client;

struct client_events {
	/* Each may be NULL. */
	void (*state_changed)(void *context, struct peer *peer);
	/* client_take_slot() has failed, and would now succeed. */
	void (*slot_free)(void *context);
	/* A peer asks for every close that has happened by now. client_caught_up() is due later. */
	void (*catch_up)(void *context);
	lease_ended *lease_ended;
	/* Returns true if a recalled lease is still relied on. peer_release_lease() is due later.
	 */
	bool (*defers_release)(void *context, const struct peer *peer, uint64_t node);
	void *context;
};

/* For a client that moves data only with handle_transfer(). */
#define NO_STAGING UINT64_MAX

/* `staging` is that, or as for staging_init(). Keeps no pointer into the settings. */
int client_create(struct loop *loop, const struct fabric_settings *fabric, uint64_t staging,
                  const struct peer_settings *peers, size_t peer_count, struct client **created,
                  struct error *error);
void client_set_events(struct client *client, struct client_events events);
/* Due before the loop runs, for a client that will ask the same things again and again. */
void client_take_leases(struct client *client);
/* Ends what is under way with ESHUTDOWN, and frees the handles that are still open. */
void client_destroy(struct client *client);

/* Starts to connect to one more peer, which comes last. The caller has one reference to it. */
int client_add_peer(struct client *client, const struct peer_settings *settings,
                    struct peer **added, struct error *error);
/*
 * Ends the peer's work with ESTALE, as it will every later call, takes it off the list, and gives
 * up the first reference. Not for use from a waiter or an event.
 */
void client_drop_peer(struct peer *peer);

/* Registers memory for handle_transfer() now, where that can fail. area_revoke() undoes it. */
int client_reserve(struct client *client, struct area *area, struct error *error);

void client_caught_up(struct client *client);

size_t client_peer_count(const struct client *client);
struct peer *client_peer(const struct client *client, size_t index);
const struct staging *client_staging(const struct client *client);
const struct network *client_network(const struct client *client);
/* Of the provider that it prefers, or of the first region's if it has only regions. */
const struct transport_info *client_transport(const struct client *client);

/* A slot to receive data in, or NULL. A sick peer cannot keep it NULL for long. */
struct slot *client_take_slot(struct client *client);
/* Whether anything waits for reads or writes under way to give back what they hold. */
bool client_lacks_room(const struct client *client);
/* Keeps the slot that a result's data is in from being used again, until it is returned too. */
struct slot *client_hold_slot(struct client *client, const void *data);
/* Only while the result's I/O still has the slot too. */
void client_undo_hold(struct client *client, struct slot *slot);
void client_return_slot(struct client *client, struct slot *slot);
