/* A peer: memory exposed to clients. Everything here runs on the loop's thread. */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/loop.h"

struct server;
struct buffer;

/* Listens, and serves once the loop runs. Keeps no pointer into the settings. */
int server_create(struct loop *loop, const struct fabric_settings *fabric,
                  const struct server_settings *settings, struct server **created,
                  struct error *error);
void server_destroy(struct server *server);

/* Adds a buffer at the top of the peer's tree. Clients cannot remove it. */
int server_declare(struct server *server, const struct buffer_settings *settings,
                   struct error *error);

/* The declared or lent buffer of that name, or NULL. */
struct buffer *server_find(struct server *server, const char *name);
/* Frees the name at once, and the buffer as soon as no client can reach it. */
void server_withdraw(struct buffer *buffer);

enum buffer_event {
	BUFFER_WRITTEN = 1 << 0,
	BUFFER_SYNCED = 1 << 1,
	BUFFER_CLOSED = 1 << 2,
	BUFFER_GONE = 1 << 3, /* the last, after which the memory is the owner's again */
};

/* A program's own memory. */
struct loan {
	const char *name;
	char *memory;
	size_t size;
	bool writable, resizable, tells_of_writes;
	/* May not call the server. */
	void (*tell)(void *owner, enum buffer_event event);
	void *owner;
};

/* As server_declare(). If it fails, `tell` is not called. */
int server_lend(struct server *server, const struct loan *loan, struct buffer **lent,
                struct error *error);

uint64_t buffer_length(const struct buffer *buffer);
/* Whether no change of its memory or length is under way. */
bool buffer_is_idle(const struct buffer *buffer);
/* For an idle buffer, and up to its capacity. It has taken effect once the buffer is idle again. */
void buffer_set_length(struct buffer *buffer, uint64_t length);
void buffer_announce(struct buffer *buffer);

/* HOST:PORT, with the port that was picked. */
const char *server_address(const struct server *server);
