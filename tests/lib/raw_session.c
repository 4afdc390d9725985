#include "tests/lib/raw_session.h"

#include "fabric/control/wire.h"

void raw_init(struct raw_session *session, struct fixture *fixture)
{
	uint8_t id[16];

	*session = (struct raw_session){ .fixture = fixture, .inbox = json_array() };
	MUST(!random_fill(id, sizeof(id)));
	hex_encode(session->id, id, sizeof(id));
}

void raw_destroy(struct raw_session *session)
{
	raw_drop(session);
	endpoint_close(session->endpoint);
	channel_reset(&session->channel);
	json_decref(session->inbox);
}

void raw_drop(struct raw_session *session)
{
	stream_close(session->stream);
	session->stream = session->channel.stream = NULL;
}

static void on_message(void *context, json_t *message)
{
	struct raw_session *session = context;

	json_array_append(session->inbox, message);
	loop_stop(&session->fixture->loop);
}

static void on_ended(void *context, int status UNUSED, const char *why UNUSED)
{
	struct raw_session *session = context;

	raw_drop(session);
	loop_stop(&session->fixture->loop);
}

json_t *raw_receive(struct raw_session *session)
{
	uint64_t deadline = fixture_deadline();
	json_t *message;

	while (session->stream && !json_array_size(session->inbox))
		if (!fixture_run(session->fixture, deadline))
			errx(1, "the peer neither answers nor closes the stream");
	message = json_incref(json_array_get(session->inbox, 0));
	json_array_remove(session->inbox, 0);
	if (json_object_get(message, "ack"))
		MUST(!channel_receive(&session->channel, message));
	return message;
}

void raw_dial(struct raw_session *session)
{
	static const struct stream_handler handler = { on_message, on_ended };
	struct fixture *fixture = session->fixture;
	json_t *greeting;

	raw_drop(session);
	endpoint_close(session->endpoint);
	session->endpoint = NULL;
	json_array_clear(session->inbox);
	session->stream =
		stream_connect(&fixture->loop, fixture->tls, &fixture->key, &fixture->address);
	MUST(session->stream);
	stream_set_handler(session->stream, &handler, session);

	greeting = raw_receive(session);
	MUST(greeting && session->stream);
	snprintf(session->provider, sizeof(session->provider), "%s",
	         text_of(json_array_get(json_object_get(greeting, "providers"), 0), "name"));
	json_decref(greeting);
}

json_t *raw_attach(struct raw_session *session, json_t *changes)
{
	/* With the longest timeout, a stream that closes was refused, and has not expired. */
	json_t *message =
		json_pack("{sisssIsIss}", "dmafs", PROTOCOL_VERSION, "client", session->id,
	                  "attempt", ++session->attempts, "timeout",
	                  (json_int_t)(TIMEOUT_MAX / MILLISECOND), "provider", session->provider);
	uint64_t received = 0;

	if (!json_object_get(changes, "address")) {
		session->endpoint =
			fixture_endpoint(session->fixture, session->provider, session->stream);
		json_object_set_new(message, "address",
		                    wire_blob_encode(endpoint_address(session->endpoint)));
	}
	json_object_update_new(message, changes);
	stream_send(session->stream, message);
	message = raw_receive(session);
	if (!message || json_object_get(message, "error"))
		return message;

	if (wire_member_decode(message, "resumed", OFFSET_MAX, &received))
		channel_reset(&session->channel);
	MUST(channel_can_resume(&session->channel, received));
	if (session->stream && session->endpoint)
		fixture_join(session->endpoint, session->stream, message);
	if (session->stream)
		channel_resume(&session->channel, session->stream, received);
	return message;
}

json_int_t raw_request(struct raw_session *session, json_t *request)
{
	json_object_set_new(request, "id", json_integer(++session->calls));
	channel_send(&session->channel, request);
	return session->calls;
}
