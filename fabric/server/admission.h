/* The peer's side of the handshake: its keys, what it offers, and an endpoint for each client. */
#pragma once

#include "fabric/server/listener.h"
#include "fabric/server/session.h"
#include "fabric/transport/network.h"

struct admission;

/* For a listener whose context is a struct admission. */
extern const struct listener_events admission_events;

/* Loads the keys. admission_destroy() is due even after a failure. */
int admission_create(const struct log *log, const char *key_file,
                     const struct server_settings *settings, struct admission **created,
                     struct error *error);
/* Due before the loop runs. */
void admission_start(struct admission *admission, struct network *network,
                     struct sessions *sessions, const struct store *store, bool anywhere);
/* Due after the sessions have ended, and before the network is closed. */
void admission_destroy(struct admission *admission);

struct tls *admission_tls(const struct admission *admission);
