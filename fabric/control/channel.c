#include "fabric/control/channel.h"

#include "fabric/base/hash.h"
#include "fabric/control/wire.h"

#include <errno.h>

struct kept_line {
	struct kept_line *prev, *next;
	char *text;
};

void channel_send(struct channel *channel, message_t *message)
{
	struct kept_line *line = calloc(1, sizeof(*line));

	if (line && !channel->broken && channel->kept_bytes <= STREAM_BACKLOG_MAX &&
	    !json_object_set_new_nocheck(message, "ack",
	                                 json_integer((json_int_t)channel->received)))
		line->text = message_encode(message);
	json_decref(message);

	if (!line || !line->text) {
		free(line);
		channel->broken = true;
		if (channel->stream)
			stream_fail(channel->stream, -ENOBUFS,
			            "a control message could not be kept");
		return;
	}
	DL_APPEND(channel->kept, line);
	channel->kept_bytes += sizeof(*line) + strlen(line->text);
	channel->sent++;
	if (channel->stream)
		stream_send_line(channel->stream, line->text);
}

static void acknowledge(struct channel *channel, uint64_t count)
{
	for (; channel->kept && channel->acknowledged < count; channel->acknowledged++) {
		struct kept_line *line = channel->kept;

		DL_DELETE(channel->kept, line);
		channel->kept_bytes -= sizeof(*line) + strlen(line->text);
		free(line->text);
		free(line);
	}
}

int channel_receive(struct channel *channel, const message_t *message)
{
	uint64_t count;

	if (wire_member_decode(message, "ack", channel->sent, &count))
		return -EPROTO;
	acknowledge(channel, count);
	channel->received++;
	return 0;
}

bool channel_can_resume(const struct channel *channel, uint64_t received)
{
	return !channel->broken && received >= channel->acknowledged && received <= channel->sent;
}

void channel_resume(struct channel *channel, struct stream *stream, uint64_t received)
{
	struct kept_line *line;

	acknowledge(channel, received);
	channel->stream = stream;
	DL_FOREACH(channel->kept, line)
		stream_send_line(stream, line->text);
}

void channel_reset(struct channel *channel)
{
	acknowledge(channel, channel->sent);
	*channel = (struct channel){ 0 };
}
