/*
 * One control stream and one endpoint to a dmafs peer, and making them: the name lookup, TLS, the
 * choice of a provider, and a first read.
 */
#pragma once

#include "fabric/client/detours.h"
#include "fabric/control/handshake.h"
#include "fabric/control/stream.h"
#include "fabric/transport/network.h"

struct connection;

/* What the peer knows our session by. */
struct identity {
	char id[CLIENT_ID_LENGTH + 1];
	uint64_t attempts;
};

/* Whom to reach, and how. */
struct destination {
	struct loop *loop;
	uint64_t timeout;
	struct tls *tls;
	struct network *network;
	const char *name;
	struct address address;
	struct key key;
	uint64_t pass; /* of a guest, or 0 */
	struct detours detours;
};

/* Called only from the loop. Each may close the connection, except the first two. */
struct connection_events {
	/* Returns false to give the connection up. Sets `resume` if there is a session to go on
	 * with. */
	bool (*greeted)(void *context, const struct greeting *greeting,
	                struct optional_number *resume);
	/* From now on messages flow. Returns false if the session cannot go on. */
	bool (*welcomed)(void *context, const struct welcome *welcome);
	void (*ready)(void *context);
	void (*message)(void *context, const message_t *message);
	/* It must be closed. -EAGAIN: a later provider may do, from connection_choice() + 1 on. */
	void (*failed)(void *context, struct connection *connection, int status, const char *why);
};

struct connection_settings {
	const struct destination *destination;
	struct identity *identity; /* or NULL, if `greeted` always gives up */
	/* It takes the first provider from `first_choice` on that the peer offers, or else the
	 * first of all. */
	size_t first_choice, choice_limit; /* and never one from `choice_limit` on */
	bool quiet;                        /* it does not warn of providers that it passes over */
	const struct connection_events *events;
	void *context;
};

/* Gives 0 or a negative errno. */
int identity_create(struct identity *identity);

/* NULL: out of memory. */
struct connection *connection_start(const struct connection_settings *settings);
/* Takes NULL. */
void connection_close(struct connection *connection);

/* Why it is not ready yet. Takes NULL. */
void connection_describe_wait(const struct connection *connection, struct error *error);

/* These are set by the time of `welcomed`. The choice is an index among the network's. */
size_t connection_choice(const struct connection *connection);
struct stream *connection_stream(const struct connection *connection);
struct endpoint *connection_endpoint(const struct connection *connection);
struct remote connection_guards(const struct connection *connection);
/* Whether it has come by one of the destination's detours. Set by the time of `greeted`. */
bool connection_is_detour(const struct connection *connection);
/* Those whose paths have not stalled for longer than `limit`. */
struct detours connection_find_detours(const struct connection *connection, uint64_t limit);
