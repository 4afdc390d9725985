/* What the files of a volume share. */
#pragma once

#include "fabric/volume/homes.h"
#include "fabric/volume/journal.h"
#include "fabric/volume/member.h"
#include "fabric/volume/volume.h"

/*
 * Wiping goes in rounds, one at a time. Each takes on a limited amount, waits until the journal has
 * the changes that gave rise to it, hands it to the members, and ends when all that are up have
 * confirmed their part. So many small files cost few messages.
 */
struct rounds {
	struct extent_map to_zero, to_free; /* addresses that no round has yet */
	struct extent_map zeroing, freeing; /* those of this one */
	bool running, handed_over, tidying;
	bool paused;                      /* so that no other starts */
	uint64_t recorded;                /* the journal's mark */
	uint64_t asked, in_round, passed; /* marks */
	uint64_t given, freed;            /* bytes, ever */
	struct timer timer;
};

#define KEEPERS 2
#define KEEPER_SLOTS (2 * KEEPERS) /* with those that are being replaced */

struct keeper {
	struct journal *journal;
	struct member *member;      /* NULL: the slot is free */
	uint64_t start, kept, sent; /* positions */
	bool whole;
	bool failed;             /* so it is to be replaced */
	bool in_force, proposed; /* whether the two charters name it */
	struct waiter waiter;    /* has a `done` while a call is under way */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define FOR_EACH_KEEPER(journal, keeper)                                                           \
	for (struct keeper *keeper = (struct keeper *)(journal)->keepers;                          \
	     keeper < (journal)->keepers + KEEPER_SLOTS; keeper++)                                 \
		if (keeper->member)
/* NOLINTEND(bugprone-macro-parentheses) */

struct sweep {
	enum {
		SWEEP_NONE,
		SWEEP_USER,
		SWEEP_VOLUME
	} stage;           /* which counts down */
	uint64_t from, to; /* `to` is set from its end until that is committed */
	uint64_t size;
	bool first;
};

/* Positions count the bytes of all batches that the volume has had. */
struct journal {
	struct volume *volume;
	struct journal_user user;
	struct packer open;   /* records */
	size_t record;        /* where the last of them starts */
	struct packer closed; /* the batches from `committed` to `end` */
	uint64_t start, committed, end;
	uint64_t changed_to; /* the end of the last batch with a change */
	uint64_t closed_at, proven_at;
	bool dirty, wanted, closing, lapsed;
	struct sweep sweep;
	uint64_t swept; /* the size of the last */
	struct keeper keepers[KEEPER_SLOTS];
	struct timer step, beat;
};

/* Who counts in a volume with two copies. Every member holds the newest that has reached it. */
struct charter {
	uint64_t epoch, version;
	uint64_t timeout;          /* of its head */
	uint64_t keepers[KEEPERS]; /* slabs, or 0 */
	size_t count;
	struct unpacker slabs; /* that many numbers */
};

struct roster {
	struct packer text; /* of the newest charter */
	uint64_t version;
	bool pending;                 /* that is only proposed */
	uint32_t size, proposed_size; /* of the one in force, and of that */
	uint64_t stranded_at;         /* when too few members were last seen to answer */
	uint32_t turn;
};

struct repair {
	enum repair_step {
		STEP_IDLE,
		STEP_RECALLING,
		STEP_FENCING,
		STEP_PAUSING,
		STEP_COPYING
	} step;
	struct selection selection;
	uint64_t mark, began_at, rests_until;
	bool held_up; /* some client */
	bool no_room;
	bool announced; /* in the log, that it has begun */
	struct copy *copies;
	unsigned copying;
	uint64_t repaired; /* bytes, ever */
	struct timer timer;
};

struct volume {
	struct loop *loop;
	uint64_t timeout;
	struct client *client;
	struct volume_events events;
	struct address_text own_address;
	struct membership membership;
	struct member **members; /* by number, as the slabs of `space` */
	uint32_t members_counted, members_up;
	uint32_t members_leaving; /* or lost, which go once they are empty */
	char contacts[CONTACTS_MAX * sizeof(struct address_text)];
	struct volume_space space;
	struct rounds rounds;
	struct journal *journal; /* NULL with one copy */
	struct roster roster;
	struct repair repair;
	uint64_t sweep_cursor;
	uint64_t opens_at; /* when the clients of an earlier head are sure to have stopped */
	bool is_open;      /* that time has come, and the members have had theirs to join */
	bool unsettled;    /* the last review has left something for the next */
	struct timer review;
	struct error deposed; /* empty unless it has been */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define FOR_EACH_MEMBER(volume, member)                                                            \
	for (struct member * member, **at_ = (volume)->members;                                    \
	     at_ && at_ < (volume)->members + (volume)->space.slabs.count && (member = *++at_);)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct slab *slab_of(const struct volume *volume, const struct member *member)
{
	return &volume->space.slabs.items[member->number];
}

static inline void volume_note_progress(const struct volume *volume)
{
	if (volume->events.progress)
		volume->events.progress(volume->events.context);
}

/* volume.c */
/* For a want of memory that would leave a file with bytes that it must not have. */
_Noreturn void volume_abort(const struct volume *volume);
/* A stripe_visitor whose context is the volume. */
void volume_zero_stripe(void *context, struct stripe stripe);

/* opening.c. Runs the loop until it is done, or the deadline has passed, which is no failure. */
int volume_await(struct volume *volume, bool (*is_done)(void *context), void *context,
                 uint64_t deadline, struct error *error);

/* membership.c */
void membership_init(struct volume *volume);
/* Makes room for members up to that number. Gives 0 or -ENOMEM. */
int membership_grow(struct volume *volume, uint32_t number);
/* The client's peer at that address, which is added if need be. */
int membership_peer(struct volume *volume, const struct address *address, struct peer **peer,
                    struct error *error);
/* Acts on the members' states and on the charter in force. */
void membership_apply(struct volume *volume);
void volume_review_soon(struct volume *volume);

/* rounds.c */
void rounds_init(struct volume *volume);
void rounds_destroy(struct rounds *rounds);
/* A member has something to confirm before the next mark has passed. */
void rounds_ask(struct volume *volume);
/* What this round waits for may have happened. */
void rounds_look(struct volume *volume);
/* While they are paused, no round starts and no address becomes free. */
void rounds_pause(struct volume *volume, bool paused);

/* journal.c */
struct journal *journal_create(struct volume *volume);
void journal_destroy(struct journal *journal);
/* A keeper may have become ready. */
void journal_look(struct journal *journal);
/* `whole`: it has the journal up to its end. NULL if there is no slot. */
struct keeper *journal_add_keeper(struct journal *journal, struct member *member, bool whole);
void journal_drop_keeper(struct keeper *keeper);
bool keeper_is_up(const struct keeper *keeper);
/* Whether one that is in force is up. */
bool journal_has_sound_keeper(const struct journal *journal);
void keeper_hang_up(struct keeper *keeper);

/* roster.c */
void charter_pack(struct packer *text, const struct charter *charter);
/* It points into `text`. Gives -EBADMSG, or -EPROTONOSUPPORT for a later format. */
int charter_unpack(struct unpacker text, struct charter *charter);
/* Chooses keepers, and proposes and enacts charters. Returns whether more is to be done. */
bool roster_review(struct volume *volume);
/* Whether a member is not up, and the volume has yet to be rid of it. */
bool roster_awaits(const struct member *member);
struct keeper *roster_keeper(const struct volume *volume, const struct member *member);
/* Whether the journal has fewer keepers than it should. */
bool roster_lacks_keeper(const struct volume *volume);

/* records.c */
void record_member(struct volume *volume, struct member *member);
void record_chunk(void *context, uint64_t address);
/* As the sweep of struct journal_user. */
bool records_sweep(struct volume *volume, bool first);
/* Makes the members, with no peers, and the chunks, with all addresses free. */
bool records_restore(struct volume *volume, struct unpacker batches);

/* repair.c */
void repair_init(struct volume *volume);
/* Due after the client's transfers have ended. */
void repair_destroy(struct repair *repair);
/* There may be something to mend, or room to do so. */
void repair_look(struct volume *volume);
