/*
 * The states of one read or write, and the function that moves it through them.
 *
 * It goes in chunks of up to IO_CHUNK_MAX bytes, one after the other. Each takes this way, where
 * the steps in brackets are skipped inside the known data:
 *
 *   [blocked] -> queued -> ready -> [mapping or reaching -> ready] ->
 *    transferring -> [landed -> extending]
 *
 * A chunk that loses its connection or its grant goes back to `ready`. That is safe because its
 * caller has not yet been answered, and because the peer zeroes whatever it left past the length.
 *
 * The length must never run ahead of the data, and the kernel may split one write into several that
 * come at once. So the writes that extend one file start to transfer in order, and raise the length
 * in order.
 */
#pragma once

#include "fabric/client/batch.h"
#include "fabric/client/file.h"
#include "fabric/client/share.h"

#define IO_CHUNK_MAX (8 * MIB)

enum io_state {
	IO_BLOCKED,  /* until an earlier write that extends the file has started its last chunk */
	IO_QUEUED,   /* for its peer's share */
	IO_READY,    /* to choose the next step; it never waits here */
	IO_MAPPING,  /* `map` is under way */
	IO_REACHING, /* members of a volume are being connected */
	IO_AWAITING_BOUNCE, /* another is using the peer's bounce buffer */
	IO_COPYING, /* `copy` is under way: before a bounced read, or after a bounced write */
	IO_TRANSFERRING,
	IO_LANDED,    /* it needs `extend`, and an earlier write has yet to send its own */
	IO_EXTENDING, /* `extend` is under way */
	IO_DONE,
};

enum write_mode {
	WRITE_AT,
	WRITE_APPEND,
	WRITE_INSIDE, /* drops what lies past the length, as for a mapped page */
};

/* What the I/Os of one peer share. */
struct io_context {
	/* Has io_advance() called for it, once the caller has returned to where that is safe. */
	void (*wake)(struct io *io);
	/* A transfer has completed or, with a status, failed. */
	void (*completed)(struct batch *batch, int status);
	struct shares *shares;
	struct area *staging;
	struct io *bounce_user; /* or NULL */
};

struct io {
	/* What was asked. */
	struct io_context *context;
	struct handle *handle;
	enum write_mode mode;
	uint64_t offset;
	size_t size;           /* falls when the end of the file, or of the space, is met */
	uint64_t *modified;    /* as in struct direct */
	struct sequel *sequel; /* for its transfers, or NULL */
	bool abandoned;

	enum io_state state;
	int status;              /* why it fails, or 0 */
	size_t done, chunk;      /* the bytes of earlier chunks, and of this one */
	struct io_cursor cursor; /* at the start of this chunk */
	struct io_vector staged; /* what that points at, for an I/O through a slot */
	struct ticket ticket;    /* which says whether it is a write */
	uint64_t deadline;       /* from the chunk's first admission, or 0 */
	unsigned failures;       /* of the chunk's transfers */
	bool interrupted;        /* the connection has ended since it was last ready */
	uint64_t grant;          /* that it transfers under */
	uint64_t stamp;          /* of the lease, if that is GRANT_OF_LEASE */
	bool extends;            /* the chunk's transfers are to be followed by `extend` */
	bool uneven;             /* the chunk may have landed on only one of two copies */
	/* For a read: replies have listed all extents of this range, in that epoch of the layout.
	 */
	uint64_t listed_from, listed_to, listed_epoch;
	uint64_t router_stamp; /* when it began to wait for members */
	uint64_t append_grant; /* that it has the append lock under, or 0 */

	bool calling; /* its call has not ended. Afterwards: */
	bool replied;
	int call_status;

	int post_status; /* why the rest of the batch is not posted, or 0 */
	struct batch batch;
	struct io *earlier, *later; /* among its file's extending writes, if it is one */
};

/* Puts a new one, whose ticket has been initialised, in its first state. */
void io_begin(struct io *io);
/* Takes every step that it can take now. Due after anything that it may wait for. */
void io_advance(struct io *io);
/* Whether it is sure to succeed, with no word to the peer, if the transfers under way do. */
bool io_only_transfers(const struct io *io);
/* Tells the head if it leaves two copies unequal. Due when it fails, before the session ends. */
void io_report_uneven(const struct io *io);
