/*
 * The way to one peer: its state, its endpoint, and whatever carries its requests.
 *
 *   connecting --ready--> up --the connection breaks--> connecting
 *   connecting or up --a deadline passes, or it refuses--> down --ready--> up
 *
 * The session, with its open files and locks, lasts until the peer is down. What differs between
 * kinds of peer is in the table of link_kind.h.
 */
#pragma once

#include "fabric/client/detours.h"
#include "fabric/client/status.h"
#include "fabric/control/operations.h"
#include "fabric/transport/network.h"

struct directions;
struct link;
struct link_kind;
struct tls;

struct link_events {
	/* The status has its new state. */
	void (*state_changed)(void *peer);
	/* It is up, so what waited can start. */
	void (*ready)(void *peer);
	/* The endpoint has been closed. That ends its transfers, and every grant and lease. */
	void (*disconnected)(void *peer);
	/* The peer has forgotten our open files and locks, and what it was asked may have failed
	 * so. */
	void (*session_ended)(void *peer, int status);
	/* A new session wants to hear of the files that are open. */
	void (*session_started)(void *peer);
	/* It is down, so everything that is under way ends with `status`. */
	void (*failed)(void *peer, int status);
	/* Called at least once a heartbeat. Returns the earliest deadline of any work. */
	uint64_t (*tick)(void *peer, uint64_t now);

	/* The operation of the request with that id: OP_PING unless a call waits for it. */
	enum operation (*operation_of)(void *peer, uint64_t id);
	/* Returns 0, or -EPROTO if it is malformed. */
	int (*reply)(void *peer, const struct reply *reply);
	/* One of those that only a peer sends. */
	void (*request)(void *peer, const struct request *request);
};

struct link_settings {
	struct loop *loop;
	uint64_t timeout;
	struct tls *tls;
	const char *key_file;       /* the default one, or NULL. Used only by link_create() */
	struct peer_status *status; /* which the link keeps up to date, but for the counts of I/O */
	const struct link_events *events;
	void *peer;
};

/* It starts to connect when the loop runs. link_destroy() is due even after a failure. */
int link_create(const struct link_kind *kind, const struct link_settings *settings,
                const struct peer_settings *peer, struct link **created, struct error *error);
/* Due before the loop runs again. */
int link_open(struct link *link, struct network *network, struct error *error);
/* Leaves the peer for good, and ends what is under way with `status`. */
void link_leave(struct link *link, int status);
void link_destroy(struct link *link);

/* A transport that it uses beside the network's choices, or NULL. */
struct transport *link_own_transport(const struct link *link);
/*
 * If `heir` is new and may lead to the same peer, it takes over our identity. The peer then closes
 * our endpoint before it welcomes the heir, so none of our writes can land after the heir's.
 */
bool link_pass_identity(const struct link *link, struct link *heir);
/* It must be up. Returns false if its kind takes no guests. */
bool link_give_directions(const struct link *link, struct directions *directions);
/* Those through its paths that work. */
struct detours_text link_detours(struct link *link);
/* The key that it connects with, or NULL if its kind has none. */
const struct key *link_key(const struct link *link);

uint64_t link_new_id(struct link *link);
/* One with an id needs the link to be up, and its reply may come before this returns. */
void link_send(struct link *link, const struct request *request);
/* How many connections have ended. Keys are good for only one. */
uint64_t link_epoch(const struct link *link);

/* NULL without a connection. */
struct endpoint *link_endpoint(const struct link *link);
/* Around each use of the endpoint. Meanwhile, a link with no completions counts as stalled. */
void link_begin_transfers(struct link *link);
void link_end_transfers(struct link *link);
bool link_is_transferring(const struct link *link);
int link_post(struct link *link, struct transfer *transfer);
void link_note_completion(struct link *link);
uint64_t link_last_progress(const struct link *link);
/* Has a read fetch the next word of the guard table too, and returns the word that is due. */
uint64_t link_add_guard(struct link *link, struct transfer *transfer);
/* Closes the endpoint, and connects again if that may help. */
void link_fail(struct link *link, int status, const char *why);
/* Asks for a sign of life, unless it has been asked. Returns for how long none has come. */
uint64_t link_ping(struct link *link);
