/*
 * The way out for all messages to clients. A head with two copies holds each back until its journal
 * has what the message may reveal, so that no client learns what the next head would not know.
 */
#pragma once

#include "fabric/control/channel.h"
#include "fabric/volume/journal.h"

/* Set `journal`, which may be NULL, and zero the rest. */
struct outbox {
	struct journal *journal;
	struct held_message *held; /* oldest first */
};

/* As channel_send(). Messages keep their order. */
void outbox_send(struct outbox *outbox, struct channel *channel, message_t *message);
/* Due when the journal has committed more. */
void outbox_release(struct outbox *outbox);
/* Drops what is held for a channel that is going away. */
void outbox_forget(struct outbox *outbox, const struct channel *channel);
