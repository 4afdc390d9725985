/*
 * Control messages over one TCP connection, under TLS 1.3 with a pre-shared key.
 */
#pragma once

#include "fabric/base/loop.h"
#include "fabric/base/socket.h"
#include "fabric/control/key.h"
#include "fabric/control/message.h"

/* The most that may wait to be sent before the other side counts as not reading. */
#define STREAM_BACKLOG_MAX (64 * MIB)

struct stream;
struct tls;

/* Called only from the loop, never from inside a call on the stream. Either may close it. */
struct stream_handler {
	/* The message is lent for the call. */
	void (*message)(void *context, message_t *message);
	/*
	 * The stream is of no more use. `status` is -EKEYREJECTED if the two sides' keys differ,
	 * -EPROTO if the other side broke the protocol, or the socket's error.
	 */
	void (*ended)(void *context, int status, const char *why);
};

/* Settings that streams share. Return NULL without memory. A server's keys must outlive it. */
struct tls *tls_for_client(void);
struct tls *tls_for_server(const struct key *keys, size_t count);
void tls_free(struct tls *tls);

/* Both return NULL with errno set. `key` must outlive the stream. `fd` is taken either way. */
struct stream *stream_connect(struct loop *loop, struct tls *tls, const struct key *key,
                              const union socket_address *to);
struct stream *stream_accept(struct loop *loop, struct tls *tls, int fd);
void stream_set_handler(struct stream *stream, const struct stream_handler *handler, void *context);
/* Calls `secured` with the handler's context once the key is proved. It must not close. */
void stream_when_secured(struct stream *stream, void (*secured)(void *context));
void stream_close(struct stream *stream);

/*
 * Sending never blocks, and a failure comes later through `ended`. What is sent before the TLS
 * handshake ends waits for it. stream_send() takes over the reference, which may be NULL.
 */
void stream_send(struct stream *stream, message_t *message);
void stream_send_line(struct stream *stream, const char *line);
/* Ends the stream through `ended`. */
void stream_fail(struct stream *stream, int status, const char *why);

/* Whether TCP has connected. */
bool stream_connected(const struct stream *stream);
/* The key that the other side has proved it holds. Valid once the stream is secured. */
const struct key *stream_key(const struct stream *stream);
int stream_fd(const struct stream *stream);
