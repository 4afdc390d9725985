/* The control port: accepting streams, and keeping them until their handshake has ended. */
#pragma once

#include "fabric/control/stream.h"

struct listener;

struct listener_events {
	/* The other side has proved a key. */
	void (*greet)(void *context, struct stream *stream);
	/* Its first message has come. If this returns 0 it has taken the stream. */
	int (*attach)(void *context, struct stream *stream, const message_t *message,
	              struct error *error);
};

struct listener_settings {
	struct loop *loop;
	struct tls *tls;
	uint64_t timeout; /* of a handshake */
	const struct listener_events *events;
	void *context;
};

int listener_create(const struct listener_settings *settings, const struct address *address,
                    struct listener **created, struct error *error);
/* Closes the streams that it still has. */
void listener_destroy(struct listener *listener);

/* With the port that was picked. */
union socket_address listener_address(const struct listener *listener);
