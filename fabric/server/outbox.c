#include "fabric/server/outbox.h"

#include "fabric/base/hash.h"

#include <stdlib.h>

struct held_message {
	struct channel *channel;
	message_t *message;
	uint64_t mark;
	struct held_message *prev, *next;
};

void outbox_send(struct outbox *outbox, struct channel *channel, message_t *message)
{
	uint64_t mark = journal_mark(outbox->journal);
	struct held_message *held;

	if (!mark && !outbox->held) {
		channel_send(channel, message);
		return;
	}
	held = malloc(sizeof(*held));
	if (!held) {
		message_free(message);
		channel_send(channel, NULL);
		return;
	}
	*held = (struct held_message){ channel, message, .mark = mark };
	DL_APPEND(outbox->held, held);
}

void outbox_release(struct outbox *outbox)
{
	struct held_message *held, *next;

	DL_FOREACH_SAFE(outbox->held, held, next) {
		if (!journal_has_passed(outbox->journal, held->mark))
			break;
		channel_send(held->channel, held->message);
		DL_DELETE(outbox->held, held);
		free(held);
	}
}

void outbox_forget(struct outbox *outbox, const struct channel *channel)
{
	struct held_message *held, *next;

	DL_FOREACH_SAFE(outbox->held, held, next) {
		if (held->channel != channel)
			continue;
		message_free(held->message);
		DL_DELETE(outbox->held, held);
		free(held);
	}
}
