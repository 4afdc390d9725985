/*
 * A session with a peer that is made by hand, so that a check can post what dmafs's client never
 * would. Its calls block while they run the loop. It is doctor's only use of the control protocol.
 */
#pragma once

#include "fabric/base/bytes.h"
#include "fabric/transport/network.h"
#include "tools/common/daemon.h"

/* How to reach the peer. All of doctor's sessions share one. */
struct route {
	struct daemon *daemon;
	uint64_t timeout;
	struct timer tick; /* keeps a wait from sleeping past its end */
	struct key *key;
	struct tls *tls;
	struct network *network;
	size_t choice; /* of the network */
	struct resolution addresses;
	union socket_address local; /* of the latest session */
	struct error offered;       /* the peer's providers, in words */
};

/* `provider` is the name of the one to use. route_close() is due even after a failure. */
int route_open(struct route *route, struct daemon *daemon, const struct fabric_settings *fabric,
               const struct peer_settings *peer, const char *provider, struct error *error);
void route_close(struct route *route);
/* Runs the loop once. Returns false instead if `deadline` has passed or a signal has come. */
bool route_iterate(struct route *route, uint64_t deadline);
/* Opens the network for one side, and finds `provider` among its choices. */
int route_network(struct route *route, const struct fabric_settings *fabric, const char *provider,
                  bool target, struct network **network, size_t *choice, struct error *error);

struct remote_extent {
	uint64_t size;
	struct remote start;
};

/* Memory at the other end of an endpoint, in the order of its offsets. */
struct remote_memory {
	struct endpoint *endpoint;
	struct remote_extent *extents;
	size_t count;
};

/* Starts out zeroed. */
struct session {
	struct route *route;
	char client[HEX_SIZE(16)];
	unsigned attempt;
	struct stream *stream; /* NULL once it has ended */
	struct error ending;   /* why it has */
	bool recalled;         /* it has ended because the peer wants the file back */
	struct json_t *answer;
	uint64_t received, requests;
	struct timer heartbeat;
	struct endpoint *endpoint; /* outlives the stream */
	struct remote_extent guard;
	uint64_t guard_seed;
	struct remote_memory file;
};

/*
 * Connects. With `replaced` it does so as that session's client, whose connection the peer must
 * then have ended. session_close() is due even after a failure.
 */
int session_connect(struct session *session, struct route *route, const struct session *replaced,
                    struct error *error);
/* Opens a file, and fills in `file` for at least its first `size` bytes. */
int session_open_file(struct session *session, uint64_t node, bool write, uint64_t size,
                      struct error *error);
/* Ends the session, and waits until the peer has closed its end. Our endpoint stays open. */
int session_leave(struct session *session, struct error *error);
/* Closes our endpoint, and then leaves. */
void session_close(struct session *session);

/* What the peer's guard table must hold at this offset. */
char session_guard_byte(const struct session *session, size_t offset);
