/* A session with a peer that keeps none of a client's rules, and whose calls block. */
#pragma once

#include "fabric/control/channel.h"
#include "tests/lib/fixture.h"

struct raw_session {
	struct fixture *fixture;
	char id[HEX_SIZE(16)];
	json_int_t attempts, calls;
	struct stream *stream;     /* NULL once either side has closed it */
	struct endpoint *endpoint; /* outlives the stream, until the next dial */
	char provider[64];
	struct channel channel;
	json_t *inbox;
};

void raw_init(struct raw_session *session, struct fixture *fixture);
void raw_destroy(struct raw_session *session);

/* Connects, and takes the greeting. */
void raw_dial(struct raw_session *session);

/*
 * Sends a handshake with the members of `changes` in place of its own, and takes that reference.
 * Unless they give an "address", it opens an endpoint on the peer's first provider.
 * Returns the peer's answer as raw_receive() does.
 */
json_t *raw_attach(struct raw_session *session, json_t *changes);

/* Closes the control stream without a word, and leaves the endpoint open. */
void raw_drop(struct raw_session *session);

/* Sends a request, whose reference it takes, under a new id. Returns the id. */
json_int_t raw_request(struct raw_session *session, json_t *request);

/* Waits for the next message, a new reference. Returns NULL if the stream has ended. */
json_t *raw_receive(struct raw_session *session);
