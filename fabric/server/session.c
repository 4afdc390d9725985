/* A client's standing with the peer, which lasts as long as it is heard from. */
#include "fabric/server/internal.h"

/* The client gives up first, when a heartbeat has gone unanswered for its timeout. */
static uint64_t lease_time(const struct session *session)
{
	return session->timeout + heartbeat_interval(session->timeout);
}

static void on_lease(void *context)
{
	struct session *session = context;
	uint64_t silent = clock_now() - session->last_heard;

	if (silent >= lease_time(session))
		session_end(session, "it has been silent for its timeout");
	else
		timer_start(&session->lease, lease_time(session) - silent);
}

struct session *session_create(struct server *server, const char *client, bool may_write)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return NULL;
	session->server = server;
	session->number = ++server->sessions_made;
	session->may_write = may_write;
	snprintf(session->client, sizeof(session->client), "%s", client);
	timer_init(&session->lease, server->loop, on_lease, session);
	if (hash_add(hh, server->sessions, session->client, strlen(session->client), session))
		return session;
	free(session);
	return NULL;
}

void session_heard(struct session *session)
{
	session->last_heard = clock_now();
	timer_ensure(&session->lease, lease_time(session));
}

void session_end(struct session *session, const char *why)
{
	struct server *server = session->server;

	if (why)
		log_print(&server->loop->log, LOG_INFO, "client %s is gone: %s",
		          session->remote.text, why);
	if (session->connection)
		connection_end(session->connection, NULL);
	while (session->requests)
		request_free(session->requests);
	while (session->holds)
		hold_free(session->holds);
	channel_reset(&session->channel);
	timer_stop(&session->lease);
	HASH_DEL(server->sessions, session);
	free(session);
}

/* Only a client that writes can be the one that waits. */
uint64_t sessions_grace(const struct server *server)
{
	uint64_t shortest = server->timeout;

	for (const struct session *session = server->sessions; session; session = session->hh.next)
		if (session->may_write)
			shortest = MIN(shortest, session->timeout);
	return shortest / 3;
}
