/*
 * The three messages that start a connection, as structs. Encoders and decoders are as in
 * operations.h, but a decoder that fails gives only -EPROTO.
 */
#pragma once

#include "fabric/control/message.h"
#include "fabric/control/types.h"
#include "fabric/transport/pairing.h"

#define CLIENT_ID_LENGTH 32
#define INSTANCE_LENGTH_MAX 63
#define OFFERS_MAX 32 /* further ones are ignored */

struct offer {
	const char *name, *wire; /* "?" if malformed */
	const char *host;        /* the IP address of the peer's card, or NULL */
	struct card_list cards;
};

/* From the peer. */
struct greeting {
	uint64_t version; /* the newest that it speaks */
	const char *instance;
	const char *refusal; /* or NULL: why a head serves nobody now. Nothing else is set then */
	/* Of a volume with two copies. Its head gives only the epoch, as its instance is the
	 * volume. */
	uint64_t epoch;
	const char *volume, *head; /* or NULL */
	bool anywhere;             /* it listens on every address of its host */
	size_t offer_count;
	struct offer offers[OFFERS_MAX];
};

/* From the client. */
struct attach {
	uint64_t version; /* set by the decoder, even if it fails */
	const char *client, *provider;
	const char *host, *program; /* only to be shown. Empty if it does not say */
	uint64_t pid;
	uint64_t attempt, timeout;
	uint64_t pass;                 /* of a guest, or 0 */
	struct optional_number resume; /* how many of its session's messages it has received */
	bool takes_bounced;            /* it can use a layout that is a bounce buffer */
	bool takes_volumes;
	struct path_list paths;
	struct blob address;
};

/* From the peer. */
struct welcome {
	int status;          /* a refusal unless it is 0, with no other member than `refusal` */
	const char *refusal; /* why */
	struct blob address;
	struct wire_extent guard;
	uint64_t seed;
	struct attributes root;
	struct optional_number resumed;
};

message_t *greeting_encode(const struct greeting *greeting);
int greeting_decode(const message_t *message, struct greeting *greeting);

message_t *attach_encode(const struct attach *attach);
int attach_decode(const message_t *message, struct attach *attach);

message_t *welcome_encode(const struct welcome *welcome);
int welcome_decode(const message_t *message, struct welcome *welcome);
