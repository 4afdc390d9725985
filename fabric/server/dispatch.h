/* Running one session's requests, now or after they have waited. */
#pragma once

#include "fabric/control/message.h"
#include "fabric/server/task.h"

struct dispatcher;

/* What it needs of its session. */
struct dispatcher_events {
	/* Takes the message, which is NULL if a reply could not be made. */
	void (*send)(void *session, message_t *message);
	/* Destroys the dispatcher. */
	void (*end)(void *session, const char *why);
	/* Ends the session's connection. `why` is for the log, or NULL. */
	void (*cut_off)(void *session, const char *why);
};

struct dispatcher_settings {
	const struct store *store;
	const struct client_info *client;
	struct callers *callers;
	struct open_files *files;
	struct lock_client *locks;
	const struct dispatcher_events *events;
	void *session;
};

struct dispatcher *dispatcher_create(const struct dispatcher_settings *settings);
/* Drops the requests that wait. */
void dispatcher_destroy(struct dispatcher *dispatcher);
struct caller *dispatcher_caller(struct dispatcher *dispatcher);

/* May end the session. */
void dispatcher_receive(struct dispatcher *dispatcher, const message_t *message);
