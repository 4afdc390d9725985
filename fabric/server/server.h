/* A peer: memory exposed to clients. Everything here runs on the loop's thread. */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/loop.h"
#include "fabric/server/declared.h"

struct keep;
struct server;
struct volume;

/* Listens, and serves once the loop runs. Keeps no pointer into the settings. */
int server_create(struct loop *loop, const struct fabric_settings *fabric,
                  const struct server_settings *settings, struct server **created,
                  struct error *error);
void server_destroy(struct server *server);

/* Its declared buffers, to add to and withdraw from. */
struct declared *server_declared(const struct server *server);
/* NULL unless it is a head. */
struct volume *server_volume(const struct server *server);
/*
 * A head with two copies takes over what those members hold, if anything. Due before buffers are
 * declared. It runs the loop, as volume_take_over() does.
 */
int server_take_over(struct server *server, const struct address *members, size_t count,
                     struct error *error);

/*
 * Changes nothing if it fails. A pool that holds more than `size` shrinks to that as files go.
 */
int server_resize_pool(struct server *server, uint64_t size, struct error *error);

/* As keep_load(). Due after the buffers are declared, and before the loop runs. */
int server_load(struct server *server, struct keep *keep, struct error *error);
/* Ends every connection first. If the loop runs again, the clients resume their sessions. */
int server_save(struct server *server, struct keep *keep, struct error *error);
/* Logs what the pool holds, if anything, for a peer that ends without saving it. */
void server_log_dropped(const struct server *server);

/* HOST:PORT, with the port that was picked. */
const char *server_address(const struct server *server);
