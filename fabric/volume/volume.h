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
 *
 * With two copies the members also keep what the head knows, in a journal, and outlast it.
 */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/error.h"
#include "fabric/base/loop.h"
#include "fabric/base/settings.h"
#include "fabric/control/operations.h"
#include "fabric/volume/journal.h"

#define VOLUME_MEMBERS_MAX 65535 /* with those that are lost */

struct volume;

/* One client's passes, for one connection to the head. Starts out zeroed. */
struct visitor {
	struct pass *passes;
};

struct volume_events {
	/* Every layout is to be recalled, since it may name a member that has gone away. */
	void (*recall_all)(void *context);
	/* Recalls the layouts that volume_freezes() bars. Returns true once none is left. */
	bool (*recall_frozen)(void *context);
	/* Something may have happened that a caller of the functions below is waiting for. */
	void (*progress)(void *context);
	void *context;
};

/* `address` is where the head listens. volume_destroy() is due even after a failure. */
int volume_create(struct loop *loop, const struct fabric_settings *fabric, unsigned copies,
                  struct address_text address, struct volume **created, struct error *error);
void volume_set_events(struct volume *volume, struct volume_events events);
/* With one copy, it gives the members their memory back. Every visitor must have left. */
void volume_destroy(struct volume *volume);
/* NULL with one copy. Takes NULL. */
struct journal *volume_journal(const struct volume *volume);
/* Its number and this head's epoch. */
const struct claim_request *volume_claim(const struct volume *volume);
/* A few members' addresses, joined by commas, which will know the next head. Or NULL. */
const char *volume_contacts(const struct volume *volume);
/* Fails once a newer head has taken over, which also stops the loop. */
int volume_check(const struct volume *volume, struct error *error);

/* Starting. The calls that take an error run the loop, and give -EINTR if that is stopped. */

/*
 * With two copies, claims the members and fetches their journal, whose batches the caller frees.
 * Those are empty for a new volume. It fails if it cannot know that it has the newest.
 */
int volume_take_over(struct volume *volume, const struct address *list, size_t count,
                     struct packer *batches, struct error *error);
/* Takes addresses that a file in the journal has. Returns false if they are not free. */
bool volume_reclaim(struct volume *volume, uint64_t address, uint64_t size);
/* Due after the last of those. Returns false if the journal is damaged. */
bool volume_end_reclaiming(struct volume *volume);
/* Waits for the members, for `timeout` at most, and for the last head's clients to have stopped. */
int volume_open(struct volume *volume, struct error *error);

/* Starts to take in those that are not members yet, and to empty the members that are not listed.
 */
int volume_set_members(struct volume *volume, const struct address *list, size_t count,
                       struct error *error);

/* Space */

/* Sets what only a volume has. */
void volume_summarize(const struct volume *volume, struct space *space);
/* Whether a member is away or about to join, whose memory counts in the size. */
bool volume_has_absentee(const struct volume *volume);
/* Whether chunks are out of use only until a member's copies have been dropped. */
bool volume_may_gain_room(const struct volume *volume);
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

/* Repair */

/* Whether chunks are being copied, so that no layout for reading or for writing may list them. */
bool volume_freezes(const struct volume *volume, bool write);
/* Whether the range has a part in those. */
bool volume_is_frozen(const struct volume *volume, uint64_t address, uint64_t size);
/* The two copies of a taken range may differ, so the first is to be copied over the second. */
void volume_doubt(struct volume *volume, uint64_t address, uint64_t size);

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

/* Describes the first member with at least that number. Returns false if there is none. */
bool volume_describe(const struct volume *volume, uint64_t number, struct member_entry *entry);
/* Adds to `bytes[number]` how much of the range each member has. */
void volume_tally(const struct volume *volume, uint64_t address, uint64_t size, uint64_t *bytes);
