/*
 * Sessions. A session is one client's open files, locks and unacknowledged messages. It has at most
 * one connection, which is a control stream and an endpoint, and outlives that for its timeout.
 */
#pragma once

#include "fabric/control/handshake.h"
#include "fabric/control/stream.h"
#include "fabric/server/store.h"
#include "fabric/transport/transport.h"

#define SESSIONS_MAX 1024

struct sessions;
struct session;

/* `timeout` is the peer's own. */
struct sessions *sessions_create(const struct store *store, uint64_t timeout);
/* Ends them all. */
void sessions_destroy(struct sessions *sessions);
/* Ends every connection, so that no write can still land. The clients may resume their sessions. */
void sessions_disconnect(struct sessions *sessions);
/* Sends the messages that have waited for what the volume's journal has now committed. */
void sessions_release(struct sessions *sessions);

/*
 * Ends the connection that the same client had before, so that none of its earlier writes can still
 * land, and sees that there is room for its session.
 */
int sessions_fence(struct sessions *sessions, const struct attach *attach, bool may_write,
                   struct error *error);

/*
 * Due after sessions_fence(). Resumes or starts the client's session, and sends the welcome. It
 * takes the stream and the endpoint only if it succeeds.
 */
int sessions_attach(struct sessions *sessions, const struct attach *attach, bool may_write,
                    struct stream *stream, struct endpoint *endpoint, struct welcome *welcome,
                    struct error *error);
