/* What one session has of one buffer: open files, a layout, and perhaps the turn to append. */
#include "fabric/server/internal.h"

static void on_grace(void *context)
{
	struct hold *hold = context;

	/* Without a connection it would have no layout, and so no timer. */
	connection_end(hold->session->connection, hold->recalled ? "it did not answer a recall"
	                                                         : "it did not finish an append");
}

int hold_open(struct session *session, struct buffer *buffer, bool write, struct hold **opened)
{
	struct hold *hold;

	HASH_FIND_PTR(session->holds, &buffer, hold);
	if (!hold) {
		hold = calloc(1, sizeof(*hold));
		if (!hold)
			return -ENOMEM;
		hold->session = session;
		hold->buffer = buffer;
		if (!hash_add(hh, session->holds, &hold->buffer, sizeof(void *), hold)) {
			free(hold);
			return -ENOMEM;
		}
		timer_init(&hold->grace, session->server->loop, on_grace, hold);
		DL_APPEND(buffer->holds, hold);
	}
	hold->writers += write;
	hold->readers += !write;
	session->open_count++;
	*opened = hold;
	return 0;
}

void hold_close(struct hold *hold, bool write)
{
	struct buffer *buffer = hold->buffer;

	hold->writers -= write;
	hold->readers -= !write;
	hold->session->open_count--;
	if (!hold->writers) {
		hold->reach = 0;
		hold_end_turn(hold);
		if (buffer->state == BUFFER_IDLE)
			extents_trim(buffer);
	}
	if (!hold->writers && !hold->readers)
		hold_free(hold);
}

void hold_free(struct hold *hold)
{
	struct session *session = hold->session;
	struct buffer *buffer = hold->buffer;

	hold_revoke(hold, true);
	locks_drop(hold);
	session->open_count -= hold->readers + hold->writers;
	HASH_DEL(session->holds, hold);
	DL_DELETE(buffer->holds, hold);
	free(hold);
	node_release(session->server, buffer->node);
}

/*
 * A reader is never told a key that can write. Where registrations pin memory, a client that has
 * the right to write gets the writing key for reading too, which spares a second registration.
 */
static enum access access_for(const struct hold *hold)
{
	bool may_write = hold->session->may_write && hold->buffer->writable;

	return hold->writers || (may_write && hold->buffer->server->pins) ? ACCESS_WRITE
	                                                                  : ACCESS_READ;
}

/* Lists extents from `*from` towards `to`, as many as one message takes, and moves `*from`. */
static int list_extents(const struct hold *hold, uint64_t *from, uint64_t to, json_t *list)
{
	const struct buffer *buffer = hold->buffer;
	size_t room = MESSAGE_SIZE_MAX / 2;

	for (size_t i = extents_seek(buffer, *from);
	     *from < to && json_array_size(list) < LAYOUT_EXTENTS_MAX; i++) {
		const struct span *span = &buffer->extents[i].span;
		uint64_t skip = *from - buffer->extents[i].offset;
		struct wire_extent extent;
		struct error error;

		extent.size = MIN(span->size - skip, to - *from);
		extent.size =
			MIN(extent.size, endpoint_key_span(hold->session->connection->endpoint,
		                                           span->region, span->memory + skip));
		if (endpoint_export(hold->session->connection->endpoint, span->region,
		                    span->memory + skip, access_for(hold), &extent.address,
		                    &extent.key, &error)) {
			log_print(&buffer->server->loop->log, LOG_ERR, "%s", error.text);
			return -ENOMEM;
		}
		if (HEX_SIZE(extent.key.size) > room)
			break;
		room -= HEX_SIZE(extent.key.size);
		if (json_array_append_new(list, wire_extent_encode(&extent)))
			return -ENOMEM;
		*from += extent.size;
	}
	return 0;
}

json_t *hold_grant(struct hold *hold, uint64_t from)
{
	struct buffer *buffer = hold->buffer;
	/* A reader is told nothing past the length, so that memory can go without a recall. */
	uint64_t to = hold->writers ? buffer->capacity : buffer->length;
	json_t *extents = json_array(), *json = NULL;
	struct layout layout = {
		.length = buffer->length,
		.capacity = buffer->capacity,
		.from = hold->granted ? MIN(from, to) : 0,
		.writable = hold->writers,
		.fixed = buffer->fixed,
		.fragile = buffer->kind == BUFFER_FILE,
		.extents = extents,
	};

	/*
	 * A request that waited can outlive its connection. Its client ignores the layout, and
	 * grant 0 is never given.
	 */
	if (!hold->session->connection) {
		json = wire_layout_encode(&layout);
		json_decref(extents);
		return json;
	}
	if (buffer->backing && buffer->backing->tag && hold->writers) {
		layout.watched = true;
		if (endpoint_info(hold->session->connection->endpoint)->carries_tags)
			layout.tag = buffer->backing->tag;
	}
	from = layout.from;
	if (!list_extents(hold, &from, to, extents)) {
		if (!hold->granted)
			hold->grant = ++hold->session->next_grant;
		hold->granted = true;
		if (hold->writers) {
			hold->reach = MAX(hold->reach, from);
			buffer->reach = MAX(buffer->reach, from);
		}
		layout.grant = hold->grant;
		json = wire_layout_encode(&layout);
	}
	json_decref(extents);
	return json;
}

void hold_hurry(struct hold *hold)
{
	timer_ensure(&hold->grace, sessions_grace(hold->session->server));
}

void hold_recall(struct hold *hold)
{
	hold->recalled = true;
	hold_hurry(hold);
	channel_send(&hold->session->channel, json_pack("{sssIsI}", "op", "recall", "node",
	                                                (json_int_t)hold->buffer->node->id, "grant",
	                                                (json_int_t)hold->grant));
}

void hold_end_turn(struct hold *hold)
{
	struct buffer *buffer = hold->buffer;

	if (buffer->appender != hold)
		return;
	buffer->appender = NULL;
	if (!hold->recalled)
		timer_stop(&hold->grace);
	requests_wake(buffer->server, &buffer->waiters);
}

void hold_revoke(struct hold *hold, bool clean)
{
	struct buffer *buffer = hold->buffer;
	bool dirty = !clean && hold->reach > buffer->length;

	if (!hold->granted)
		return;
	hold_end_turn(hold);
	timer_stop(&hold->grace);
	hold->granted = hold->recalled = false;
	hold->reach = 0;
	if (dirty)
		buffer_scrub(buffer);
	buffer_advance(buffer);
}
