/* What a test program needs to speak the control protocol. Any failure ends the program. */
#pragma once

#include "fabric/control/stream.h"
#include "fabric/control/wire.h"
#include "fabric/transport/network.h"

#include <err.h>

#define MUST(condition)                                                                            \
	((condition) ? (void)0 : errx(1, "%s:%d: %s", __FILE__, __LINE__, #condition))

struct fixture {
	struct loop loop;
	struct timer alarm;
	struct key key;
	struct tls *tls;
	bool is_peer;
	union socket_address address; /* of the peer */
	struct network *network;      /* NULL until fixture_transport() */
};

/* `address` is a numeric HOST:PORT. `key_file` is NULL for the default key. */
void fixture_init(struct fixture *fixture, bool is_peer, const char *address, const char *key_file);
void fixture_destroy(struct fixture *fixture);

/* The first call opens `provider`, and later calls give the same transport. */
struct transport *fixture_transport(struct fixture *fixture, const char *provider);

/* Opens an endpoint beside a control stream. */
struct endpoint *fixture_endpoint(struct fixture *fixture, const char *provider,
                                  const struct stream *stream);

/* Tells the endpoint of the "address" in the other side's handshake. */
void fixture_join(struct endpoint *endpoint, const struct stream *stream, const json_t *handshake);

/* When to give up on something that must happen, scaled by CHECK_TIME_SCALE. */
uint64_t fixture_deadline(void);

/* Runs the loop until a handler stops it or `deadline` comes. False if that had already passed. */
bool fixture_run(struct fixture *fixture, uint64_t deadline);

/* The member's text, or "" if it is not a string. */
const char *text_of(const json_t *object, const char *name);
