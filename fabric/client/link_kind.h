/* What a kind of peer implements. Its own struct starts with a struct link. */
#pragma once

#include "fabric/client/link.h"

struct link {
	const struct link_kind *kind;
	struct link_settings settings;
	struct network *network;
	struct transport *own_transport;

	struct endpoint *endpoint; /* the kind's, while it has a connection */
	struct remote guards;
	uint64_t guard_seed;
	unsigned next_guard;
	uint64_t epoch, last_id, last_notice;

	struct timer redial, tick;
	uint64_t back_off;
	uint64_t tick_due;
	uint64_t silent_since; /* when we began to wait to hear from it, or 0 */
	bool has_been_up;
	unsigned transferring;
	uint64_t last_progress;
};

struct link_kind {
	size_t size; /* of its struct */
	int (*init)(struct link *link, const struct peer_settings *settings, struct error *error);
	/* The network is there. May set `own_transport`. */
	int (*open)(struct link *link, struct error *error);
	void (*destroy)(struct link *link);

	/* Starts to connect, unless it is doing so. That ends in link_ready() or link_go_down(). */
	void (*dial)(struct link *link);
	/* Closes every connection, and ends the session. */
	void (*hang_up)(struct link *link);
	/* Why it is not ready yet. */
	void (*describe_wait)(const struct link *link, struct error *error);
	/* Called once a heartbeat while it is up. */
	void (*watch)(struct link *link);
	/* Returns whether a sign of life is now due, which sets `silent_since` to 0. */
	bool (*ping)(struct link *link);
	/* A transfer has completed. */
	void (*completed)(struct link *link);

	/* As link_send(), link_fail() and link_pass_identity(). The two links are of one kind. */
	void (*send)(struct link *link, const struct request *request);
	void (*lose_connection)(struct link *link, int status, const char *why);
	bool (*pass_identity)(const struct link *link, struct link *heir);
	/* As link_give_directions(), or NULL. */
	bool (*give_directions)(const struct link *link, struct directions *directions);
	/* As link_detours(), or NULL. */
	struct detours_text (*detours)(struct link *link);
	/* As link_key(), or NULL. */
	const struct key *(*key)(const struct link *link);
};

/* `why` becomes the last error, unless it is NULL. */
void link_set_state(struct link *link, enum peer_state state, const char *why);
/* `endpoint` is set, and a first transfer has worked. */
void link_ready(struct link *link);
/* The kind has closed the endpoint. The state must no longer be up. */
void link_disconnected(struct link *link);
/* Dials after a pause that grows with each attempt. */
void link_redial_later(struct link *link);
/* Hangs up, ends all work with `status`, and keeps dialing. */
void link_go_down(struct link *link, int status, const char *why);
