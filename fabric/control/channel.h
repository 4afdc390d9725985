/*
 * A session's messages, each delivered once and in order across any number of streams.
 *
 * Each message carries "ack", the count of messages received. The sender keeps what is not yet
 * acknowledged and sends it again on the next stream, so a call that must not run twice, such
 * as a rename or the end of an append, survives a broken link.
 */
#pragma once

#include "fabric/control/stream.h"

struct kept_line;

/* Starts out zeroed. */
struct channel {
	struct stream *stream; /* borrowed; NULL between streams */
	uint64_t sent, acknowledged, received;
	struct kept_line *kept;
	size_t kept_bytes;
	bool broken; /* a message was lost, so the session cannot go on */
};

/* Takes over the reference. If that is NULL or too much is kept, the channel breaks. */
void channel_send(struct channel *channel, message_t *message);

/* Counts a message that came. Returns 0 or -EPROTO. */
int channel_receive(struct channel *channel, const message_t *message);

/* Whether the channel can go on with a side that has received `received` messages. */
bool channel_can_resume(const struct channel *channel, uint64_t received);
void channel_resume(struct channel *channel, struct stream *stream, uint64_t received);

/* Frees what is kept, and leaves the channel as new. */
void channel_reset(struct channel *channel);
