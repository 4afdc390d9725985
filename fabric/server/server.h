/* A peer: memory exposed to clients. Everything here runs on the loop's thread. */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/loop.h"

struct server;

/* Listens, and serves once the loop runs. Keeps no pointer into the settings. */
int server_create(struct loop *loop, const struct fabric_settings *fabric,
                  const struct server_settings *settings, struct server **created,
                  struct error *error);
void server_destroy(struct server *server);

/* Adds a buffer at the top of the peer's tree. Clients cannot remove it. */
int server_declare(struct server *server, const struct buffer_settings *settings,
                   struct error *error);

/* HOST:PORT, with the port that was picked. */
const char *server_address(const struct server *server);
