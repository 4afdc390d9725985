/* A peer: memory exposed to clients. Everything here runs on the loop's thread. */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/loop.h"
#include "fabric/server/declared.h"

struct server;

/* Listens, and serves once the loop runs. Keeps no pointer into the settings. */
int server_create(struct loop *loop, const struct fabric_settings *fabric,
                  const struct server_settings *settings, struct server **created,
                  struct error *error);
void server_destroy(struct server *server);

/* Its declared buffers, to add to and withdraw from. */
struct declared *server_declared(const struct server *server);

/* HOST:PORT, with the port that was picked. */
const char *server_address(const struct server *server);
