/*
 * The transfers that move one range of a file. They are cut at the edges of its extents and of the
 * caller's memory, and at the provider's size limit, and a few are in flight at a time. A write to
 * a volume with two copies goes over its range twice.
 */
#pragma once

#include "fabric/client/layout.h"
#include "fabric/client/router.h"

/* An element of an iovec. Its size is not 0. */
struct io_vector {
	struct area *area; /* NULL if the memory is not registered, and may not even be there */
	char *memory;
	size_t size;
};

/* A place in an array of those. */
struct io_cursor {
	const struct io_vector *vector;
	size_t skip;
};

struct batch_transfer {
	struct transfer transfer;
	struct batch *batch; /* NULL when it is not in flight */
	struct link *link;   /* the batch's, or in a volume a member's */
	uint64_t guard;      /* the word that a guarded read must bring */
};

/* Fill in the first group, and zero the rest. */
struct batch {
	struct link *link;
	const struct layout *layout;
	bool write;
	bool bounced; /* the other end is the start of the bounce buffer */
	uint64_t offset;
	size_t size;
	struct io_cursor cursor; /* moves as transfers are posted */
	struct batch_transfer *transfers;
	unsigned transfer_count;
	/* For a read: while the layout has this epoch, its gaps in the range are holes. Or 0. */
	uint64_t holes_epoch;
	/* Called from the loop for each transfer. After a failure, the endpoint must be closed. */
	void (*completed)(struct batch *batch, int status);
	struct router *router; /* or NULL */
	struct sequel *sequel; /* likewise */

	size_t posted; /* or filled with zeros, for a hole */
	bool mirrored; /* it is a write to two copies */
	unsigned copy;
	struct io_cursor start;
	unsigned in_flight;
	bool faulted; /* the memory that comes next cannot be used */
};

/*
 * Posts what it can, and returns why the next transfer was refused, or 0. If it leaves bytes
 * unposted and nothing in flight, it has faulted, the layout has been replaced or a member
 * has failed.
 */
int batch_post(struct batch *batch);

bool batch_is_posted(const struct batch *batch);

/* Whether the file's owner has to be told of writes by a message, since they carry no tag. */
bool batch_needs_wrote(const struct batch *batch);

/* As the router's reach(), for all that the layout has of that range of a file. */
int batch_reach(struct router *router, const struct layout *layout, uint64_t from, uint64_t to,
                bool write);
