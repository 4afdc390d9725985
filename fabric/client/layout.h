/*
 * Where an open file's bytes are, for as long as the peer grants us to know.
 *
 * It keeps only extents. A hole can be filled at any time with no recall, so that a range is one
 * holds only for the reply that said so.
 */
#pragma once

#include "fabric/control/types.h"
#include "fabric/transport/transport.h"

struct layout;
struct lease;

/*
 * Stands for a grant in a layout that has its extents from a lease. The peer does not wait for
 * transfers that use those, so a read counts only if the lease still holds when it has ended.
 */
#define GRANT_OF_LEASE UINT64_MAX

/* The flags are those of struct wire_layout. */
struct layout_state {
	uint64_t grant;  /* or 0 */
	uint64_t length; /* under a grant, the file is at least this long */
	uint64_t epoch;  /* from 1; rises whenever it forgets all extents */
	bool sparse, writable, fixed, may_shrink, bounced, watched;
	uint64_t stamp; /* of the lease, with GRANT_OF_LEASE */
	uint32_t tag;
	struct remote bounce; /* the peer's bounce buffer, if `bounced` */
};

struct layout *layout_create(void);
void layout_destroy(struct layout *layout);
const struct layout_state *layout_state(const struct layout *layout);

/*
 * Takes in what a reply says. `endpoint` is NULL if its keys have ended with the connection that
 * it was asked on. Returns 0, -EPROTO or -ENOMEM.
 */
int layout_accept(struct layout *layout, const struct wire_layout *wire, struct endpoint *endpoint);
/* Takes the extents of a lease that has them, unless it has a grant or one is being recalled. */
void layout_borrow(struct layout *layout, const struct lease *lease);
/* Forgets them. */
void layout_end_borrowing(struct layout *layout);
/*
 * Gives the place of `offset` and how many bytes follow it there, or 0 if it has no extent. To a
 * read, preallocated memory is none: the peer may take it back once our writers have closed.
 */
uint64_t layout_find(const struct layout *layout, uint64_t offset, bool write,
                     struct remote *remote);
/* Where that gives 0: how many bytes follow for which it does too. */
uint64_t layout_gap_size(const struct layout *layout, uint64_t offset);
/* The first offset in the range for which it gives 0, or `to`. */
uint64_t layout_first_gap(const struct layout *layout, uint64_t from, uint64_t to, bool write);
/* Whether a write to that range has to be followed by `extend`. */
bool layout_needs_extend(const struct layout *layout, uint64_t from, uint64_t to);

/* The peer has taken an `extend` of that range under that grant. */
void layout_extend(struct layout *layout, uint64_t grant, uint64_t from, uint64_t to);
/* The peer takes back what is preallocated when the last writer closes. */
void layout_end_writing(struct layout *layout);
/* The connection has ended. */
void layout_void(struct layout *layout);

/* Around each use of the extents. A recall is answered only once all have ended. */
void layout_begin_use(struct layout *layout);
void layout_end_use(struct layout *layout);
/* Uses that have begun go on with the old extents. No other may begin. */
void layout_recall(struct layout *layout, uint64_t grant);
/* Returns, once, the recalled grant that can now be given up. Otherwise 0. */
uint64_t layout_take_recalled(struct layout *layout);
