/*
 * The journal of a volume with two copies: all that the head knows, kept by two members for the
 * next head. They are its keepers. With one copy there is none, and these functions take NULL.
 *
 * It is a run of batches, each of which holds records and counts only if it is whole. A record
 * gives the present state of one thing, so the newest wins. A sweep records everything once more, a
 * little in each batch. When that has ended, what came before it is dropped, and a keeper that was
 * chosen as it began has the whole journal.
 *
 * A batch is committed when every keeper has it. That also proves that no newer head had claimed
 * them when it was sent.
 */
#pragma once

#include "fabric/base/packing.h"

/* For this long after such a proof, the head answers without asking for another. */
#define JOURNAL_PROOF_TIME (100 * MILLISECOND)

struct journal;

enum record_kind {
	RECORD_MEMBER = 1,
	RECORD_CHUNK = 2,
	RECORD_NODE = 3,
	RECORD_NAME = 4,
};

/* The head's server. */
struct journal_user {
	/* Adds the records of what has changed, for a batch that is about to be closed. */
	void (*flush)(void *context);
	/* Adds the next few records of a sweep, or the `first`. Returns false if there are no more.
	 */
	bool (*sweep)(void *context, bool first);
	void (*committed)(void *context);
	/* There has been no proof for `timeout`, so no client may go on. */
	void (*lapsed)(void *context);
	void *context;
};

void journal_set_user(struct journal *journal, struct journal_user user);

/* Something has changed that `flush` will record. */
void journal_touch(struct journal *journal);
/* What is packed between these two is a record of the open batch. */
struct packer *journal_begin(struct journal *journal, enum record_kind kind);
void journal_end(struct journal *journal);

/*
 * Names what has changed by now, with a proof that we are the newest head, and has that committed
 * soon. It is 0 if there is nothing to wait for.
 */
uint64_t journal_mark(struct journal *journal);
bool journal_has_passed(const struct journal *journal, uint64_t mark);
/* Sends what marks wait for now, and not from the loop. No change may be half made. */
void journal_hurry(struct journal *journal);
/* Whether the head may have clients. */
bool journal_is_in_charge(const struct journal *journal);

/* Calls `take` for each record of that kind in whole batches, until that fails the record. */
bool journal_read(struct unpacker batches, enum record_kind kind,
                  void (*take)(void *context, struct unpacker *record), void *context);
