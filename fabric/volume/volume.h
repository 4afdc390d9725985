/*
 * A volume, as its head has it: a pool whose memory lies in other peers, its members.
 *
 * The head is an ordinary server, with all names, lengths, locks and leases. Only the addresses
 * that its pool hands out are not its own. They are the volume's, and fabric/control/placement.h
 * says where they lie. So what a server does to its own memory in one step takes a message here:
 *
 *   zeroing  it has members wipe ranges. Memory that is given back is free only after that
 *   fencing  clients are its guests at the members, and it dismisses them
 *
 * Both go down one connection to each member, in order. So no wipe can overtake a dismissal.
 */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/loop.h"
#include "fabric/base/settings.h"
#include "fabric/control/operations.h"

#define VOLUME_MEMBERS_MAX 65535 /* with those that are lost */

struct volume;

/* One client's passes, for one connection to the head. Starts out zeroed. */
struct visitor {
	struct pass *passes;
};

struct volume_events {
	/* A member has gone away. Every layout is to be recalled, since it names that member. */
	void (*member_away)(void *context);
	/* Something may have happened that a caller of the functions below is waiting for. */
	void (*progress)(void *context);
	void *context;
};

int volume_create(struct loop *loop, const struct fabric_settings *fabric, struct volume **created,
                  struct error *error);
void volume_set_events(struct volume *volume, struct volume_events events);
/* Gives the members their memory back. Every visitor must have left. */
void volume_destroy(struct volume *volume);
/* Starts to take it in, unless it is a member already. */
int volume_add_member(struct volume *volume, const struct address *address, struct error *error);

/* Space */

/* Sets `members` and `members_up`. */
void volume_count_members(const struct volume *volume, struct space *space);
/* Whether one is away, or about to join. */
bool volume_has_absentee(const struct volume *volume);
uint64_t volume_size(const struct volume *volume);
/* What can be taken now. */
uint64_t volume_free(const struct volume *volume);

/* These are as the pool's. The first sets `*size` to what it has taken, and returns the address. */
uint64_t volume_take(struct volume *volume, uint64_t *size, uint64_t hint);
void volume_warm(struct volume *volume, uint64_t address, uint64_t size);
void volume_zero(struct volume *volume, uint64_t address, uint64_t size);
void volume_give(struct volume *volume, uint64_t address, uint64_t size);
/* Has the members drop the free pages that came with a huge page, or were warmed too late. */
void volume_tidy(struct volume *volume);

/*
 * A mark names what has been asked for by now, and is 0 if that is all done. A member that is away
 * counts as done, since no client can reach it before it has caught up.
 */

/* Of the zeroing of memory that stays taken, and of the dismissals. */
uint64_t volume_mark(struct volume *volume);
bool volume_has_passed(const struct volume *volume, uint64_t mark);
/* Of the memory that is on its way to being free. */
uint64_t volume_freeing_mark(const struct volume *volume);
bool volume_has_freed(const struct volume *volume, uint64_t mark);

/* Clients */

/* Fills in the placement for the extent's address, and cuts it at the end of its chunk. */
void volume_place(const struct volume *volume, struct wire_extent *extent);
/*
 * Lets a visitor in to a member that a placement has named, in place of any earlier connection.
 * Gives -EAGAIN until the member has confirmed the pass, and -EIO if it is not there.
 */
int volume_admit(struct volume *volume, struct visitor *visitor, uint64_t number,
                 struct visit_reply *reply, struct error *error);
void volume_dismiss(struct volume *volume, struct visitor *visitor);

/* Members are numbered from 1. Returns false past the last. */
bool volume_describe(const struct volume *volume, uint64_t number, struct member_entry *entry);
/* Adds to `bytes[number]` how much of the range each member has. */
void volume_tally(const struct volume *volume, uint64_t address, uint64_t size, uint64_t *bytes);
