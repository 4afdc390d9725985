/*
 * The head's connection to one peer, of whose pool it takes all that is free. That is its slab: one
 * file, which the head keeps locked so that no other takes it.
 *
 *   joining -> up <-> away
 *              up or away -> lost, if the slab has gone. The peer then joins as a new member
 */
#pragma once

#include "fabric/base/extent_map.h"
#include "fabric/client/client.h"

#define SLAB_NAME ".dmafs-volume"

struct member;

struct member_events {
	/* Its state has changed, or it has answered a wipe. */
	void (*changed)(void *context, struct member *member, enum member_state before);
	void *context;
};

/* Read the first group freely. */
struct member {
	uint32_t number;
	enum member_state state;
	uint16_t absences;
	uint64_t slab, size; /* its node, which is 0 while it is joining, and its bytes */
	struct peer *peer;   /* which the member that follows a lost one takes over */
	struct error problem;

	const struct member_events *events;
	struct handle *handle; /* of the slab, or NULL */
	struct waiter waiter;  /* has a `done` while a call is under way */
	struct result answer;
	/* What takes that answer. */
	void (*next)(struct member *member);
	struct timer step, absence;
	uint64_t restarts; /* the peer's, when it joined */
	bool broken;       /* its connection, since the slab was opened */
	bool cleared;      /* whatever an earlier head has left is removed */
	bool shares_pool;  /* with files of the member's own */
	uint64_t urged_at; /* when it was last asked to join */

	struct extent_map dirty; /* ranges of the slab */
	uint64_t wiped_to;       /* the wipe that is under way has those before this */
	bool dirtied;            /* but not all of them, any more */
	bool unconfirmed;        /* a pass has been sent or dismissed since that began */
	uint64_t wipes, wipes_answered;
};

/* NULL: out of memory. */
struct member *member_create(struct peer *peer, uint32_t number,
                             const struct member_events *events);
/* Removes its slab. */
void member_destroy(struct member *member);
/* Due when its peer's state has changed. */
void member_note_state(struct member *member);

/* Whether it is up, with no doubt of that. */
bool member_is_ready(const struct member *member);
/* Whether it has just been asked to join, and has yet to. */
bool member_is_expected(const struct member *member);
/* Asks it again to join, if it has not. */
void member_urge(struct member *member);
/* Returns a pass, or 0, which is good once `wipes_answered` is `*mark`. It must be ready. */
uint64_t member_invite(struct member *member, uint64_t *mark);
void member_dismiss(struct member *member, uint64_t pass);
void member_warm(struct member *member, uint64_t offset, uint64_t size);

/* Notes a range to wipe. Nothing is sent before member_flush(), or before it is up again. */
int member_zero(struct member *member, uint64_t offset, uint64_t size);
void member_flush(struct member *member);
/* Whether it is up, and has yet to confirm what was flushed, or that it is still there. */
bool member_is_busy(const struct member *member);
