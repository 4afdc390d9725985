#include "fabric/control/handshake.h"

#include "fabric/base/settings.h"
#include "fabric/control/wire.h"

#include <errno.h>
#include <string.h>

static const char *text_of(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

/* For "o*" in json_pack(). */
static json_t *encode_count(struct optional_number count)
{
	return count.set ? json_integer((json_int_t)count.value) : NULL;
}

static struct optional_number decode_count(const json_t *message, const char *name)
{
	struct optional_number count = { 0 };

	count.set = !wire_member_decode(message, name, OFFSET_MAX, &count.value);
	return count;
}

static json_t *encode_cards(const struct card_list *cards)
{
	json_t *hosts = cards->count ? json_array() : NULL;

	for (size_t i = 0; i < cards->count; i++)
		hosts = wire_append(hosts, json_string(cards->hosts[i]));
	return hosts;
}

static void decode_cards(const json_t *hosts, struct card_list *cards)
{
	cards->count = MIN(json_array_size(hosts), RAILS_MAX);
	for (size_t i = 0; i < cards->count; i++)
		cards->hosts[i] = json_string_value(json_array_get(hosts, i)) ?: "";
}

static json_t *encode_paths(const struct path_list *paths)
{
	json_t *cards = paths->count ? json_array() : NULL;

	for (size_t i = 0; i < paths->count; i++)
		cards = wire_append(cards, paths->cards[i] == CARD_ANY
		                                   ? json_null()
		                                   : json_integer(paths->cards[i]));
	return cards;
}

static int decode_paths(const json_t *cards, struct path_list *paths)
{
	paths->count = json_array_size(cards);
	for (size_t i = 0; i < MIN(paths->count, RAILS_MAX); i++) {
		const json_t *card = json_array_get(cards, i);

		if (!json_is_null(card) &&
		    (!json_is_integer(card) || (uint64_t)json_integer_value(card) >= RAILS_MAX))
			return -EPROTO;
		paths->cards[i] = json_is_null(card) ? CARD_ANY : (uint8_t)json_integer_value(card);
	}
	return paths->count > RAILS_MAX ? -EPROTO : 0;
}

message_t *greeting_encode(const struct greeting *greeting)
{
	json_t *offers;

	if (greeting->refusal)
		return json_pack("{sIss}", "dmafs", (json_int_t)greeting->version, "message",
		                 greeting->refusal);
	offers = json_array();
	for (size_t i = 0; i < greeting->offer_count; i++) {
		const struct offer *offer = &greeting->offers[i];

		offers = wire_append(offers, json_pack("{ssssss*so*}", "name", offer->name, "wire",
		                                       offer->wire, "host", offer->host, "cards",
		                                       encode_cards(&offer->cards)));
	}
	return json_pack("{sIsssoso*ss*ss*sb}", "dmafs", (json_int_t)greeting->version, "instance",
	                 greeting->instance, "providers", offers, "epoch",
	                 encode_count((struct optional_number){ greeting->epoch, greeting->epoch }),
	                 "volume", greeting->volume, "head", greeting->head, "anywhere",
	                 greeting->anywhere);
}

int greeting_decode(const message_t *message, struct greeting *greeting)
{
	const json_t *offers = json_object_get(message, "providers");

	greeting->version = decode_count(message, "dmafs").value;
	greeting->instance = text_of(message, "instance");
	greeting->refusal = greeting->instance ? NULL : text_of(message, "message");
	greeting->epoch = decode_count(message, "epoch").value;
	greeting->volume = text_of(message, "volume");
	greeting->head = text_of(message, "head");
	greeting->anywhere = json_is_true(json_object_get(message, "anywhere"));
	greeting->offer_count = MIN(json_array_size(offers), OFFERS_MAX);
	for (size_t i = 0; i < greeting->offer_count; i++) {
		const json_t *offer = json_array_get(offers, i);

		greeting->offers[i] = (struct offer){ text_of(offer, "name") ?: "?",
			                              text_of(offer, "wire") ?: "?",
			                              .host = text_of(offer, "host") };
		decode_cards(json_object_get(offer, "cards"), &greeting->offers[i].cards);
	}
	if (greeting->refusal)
		return 0;
	/* A later peer gives the newest version that it speaks, and speaks the older ones too. */
	if (greeting->version < PROTOCOL_VERSION_MIN || !greeting->instance ||
	    strlen(greeting->instance) > INSTANCE_LENGTH_MAX)
		return -EPROTO;
	return 0;
}

message_t *attach_encode(const struct attach *attach)
{
	return json_pack("{sIsssIsIsssoso*sbso*so*sIso*sbso*}", "dmafs",
	                 (json_int_t)attach->version, "client", attach->client, "attempt",
	                 (json_int_t)attach->attempt, "timeout",
	                 (json_int_t)(attach->timeout / MILLISECOND), "provider", attach->provider,
	                 "address", wire_blob_encode(&attach->address), "resume",
	                 encode_count(attach->resume), "bounced", attach->takes_bounced, "host",
	                 json_string(attach->host), "program", json_string(attach->program), "pid",
	                 (json_int_t)attach->pid, "pass",
	                 encode_count((struct optional_number){ attach->pass, attach->pass }),
	                 "volumes", attach->takes_volumes, "paths", encode_paths(&attach->paths));
}

int attach_decode(const message_t *message, struct attach *attach)
{
	uint64_t milliseconds = decode_count(message, "timeout").value;

	attach->version = decode_count(message, "dmafs").value;
	attach->client = text_of(message, "client");
	attach->provider = text_of(message, "provider");
	attach->host = text_of(message, "host") ?: "";
	attach->program = text_of(message, "program") ?: "";
	attach->pid = decode_count(message, "pid").value;
	attach->pass = decode_count(message, "pass").value;
	attach->timeout = milliseconds * MILLISECOND;
	attach->resume = decode_count(message, "resume");
	attach->takes_volumes = json_is_true(json_object_get(message, "volumes"));
	attach->takes_bounced = json_is_true(json_object_get(message, "bounced"));
	if (attach->version < PROTOCOL_VERSION_MIN || attach->version > PROTOCOL_VERSION ||
	    !attach->client || strlen(attach->client) != CLIENT_ID_LENGTH || !attach->provider ||
	    milliseconds < TIMEOUT_MIN / MILLISECOND || milliseconds > TIMEOUT_MAX / MILLISECOND ||
	    wire_member_decode(message, "attempt", OFFSET_MAX, &attach->attempt) ||
	    decode_paths(json_object_get(message, "paths"), &attach->paths))
		return -EPROTO;
	return wire_blob_decode(json_object_get(message, "address"), &attach->address);
}

message_t *welcome_encode(const struct welcome *welcome)
{
	if (welcome->status)
		return json_pack("{ssso*}", "error", wire_error_name(welcome->status), "message",
		                 json_string(welcome->refusal));
	return json_pack("{sososIsoso*}", "address", wire_blob_encode(&welcome->address), "guard",
	                 wire_extent_encode(&welcome->guard), "seed", (json_int_t)welcome->seed,
	                 "root", wire_attributes_encode(&welcome->root), "resumed",
	                 encode_count(welcome->resumed));
}

int welcome_decode(const message_t *message, struct welcome *welcome)
{
	welcome->status =
		json_object_get(message, "error") ? wire_error_code(text_of(message, "error")) : 0;
	welcome->refusal = text_of(message, "message") ?: "?";
	welcome->resumed = decode_count(message, "resumed");
	if (welcome->status)
		return 0;
	if (wire_blob_decode(json_object_get(message, "address"), &welcome->address) ||
	    wire_extent_decode(json_object_get(message, "guard"), &welcome->guard) ||
	    welcome->guard.size != GUARD_WORDS * sizeof(uint64_t) ||
	    wire_member_decode(message, "seed", OFFSET_MAX, &welcome->seed) ||
	    wire_attributes_decode(json_object_get(message, "root"), &welcome->root) ||
	    !S_ISDIR(welcome->root.mode))
		return -EPROTO;
	return 0;
}
