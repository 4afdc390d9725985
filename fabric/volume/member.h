/*
 * The head's connection to one peer, of whose pool it takes all that is free. That is its slab: one
 * file, which the peer guards for whichever head has claimed it.
 *
 *   joining -> up <-> away
 *              up or away -> lost, if the slab has gone. The peer then joins as a new member
 *              any -> left, once nothing lies on it and it is not wanted. Its number is then free
 */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/extent_map.h"
#include "fabric/client/client.h"
#include "fabric/client/detours.h"

struct member;

/* What the members of one volume share. */
struct membership {
	struct claim_request claim;
	/* Its state has changed, or it has answered a wipe. */
	void (*changed)(void *context, struct member *member, enum member_state before);
	/* Whether that slab is another member's. */
	bool (*is_known)(void *context, uint64_t slab);
	/* Whether the journal has every drop of its homes, so that they may be wiped. */
	bool (*is_recorded)(void *context, const struct member *member);
	/* It has a newer head. */
	void (*deposed)(void *context, const struct member *member);
	void *context;
};

/* What roster.c keeps for each member. */
struct seat {
	bool in_force, proposed; /* whether the two charters list it */
	uint64_t has, gets;      /* versions of the charter */
	uint64_t mark;           /* of the journal, when it was last recorded or had a home there */
	struct waiter waiter;    /* has a `done` while a call is under way */
};

/* Read the first group freely. */
struct member {
	uint32_t number;
	enum member_state state;
	uint16_t absences;
	bool unlisted;       /* at some reload, so it is to be emptied. There is no way back */
	bool relisted;       /* by the last, so it then joins anew */
	uint64_t slab, size; /* its node, which is 0 while it is joining, and its bytes */
	struct address address;
	struct address_text name;
	struct peer *peer;     /* NULL once it is lost or has left */
	struct handle *handle; /* of the slab, or NULL */
	struct error problem;
	struct seat seat;
	struct detours_text detours; /* as a client was last told */

	const struct membership *all;
	struct waiter waiter; /* has a `done` while a call is under way */
	struct result answer;
	uint64_t found_slab; /* in the last answer to a claim */
	/* What takes that answer. */
	void (*next)(struct member *member);
	struct timer step, absence;
	bool broken;       /* its connection, since it was claimed */
	bool cleared;      /* whatever an earlier head has left is removed */
	bool shares_pool;  /* with files of the member's own */
	uint64_t urged_at; /* when it was last asked to join */

	struct extent_map dirty; /* ranges of the slab */
	uint64_t wiped_to;       /* the wipe that is under way has those before this */
	bool dirtied;            /* but not all of them, any more */
	bool unconfirmed;        /* a pass has been sent or dismissed since that began */
	uint64_t wipes, wipes_answered;
};

/* One that has left, and so is free for any peer. It is from malloc(). NULL: out of memory. */
struct member *member_create(struct loop *loop, uint32_t number, const struct membership *all);

/* For one that has left. It is joining if `slab` is 0, and else away. */
void member_assign(struct member *member, const struct address *address, uint64_t slab,
                   uint64_t size);
/* Starts to take it in, or back. */
void member_connect(struct member *member, struct peer *peer);
/* Ends its calls, and returns the peer, if any. With `release`, that gets its memory back. */
struct peer *member_disconnect(struct member *member, bool release);
/* Due when its peer's state has changed. */
void member_note_state(struct member *member);

/* Whether it is up, with no doubt of that. */
bool member_is_ready(const struct member *member);
/* Whether it is not up, and has a call under way that brings it nearer. */
bool member_is_coming(const struct member *member);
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
