/*
 * Taking the kernel's requests on the lanes. Reading a write from /dev/fuse is what copies its
 * data, so while large writes come, each lane is lent a slot and reads one request into it.
 *
 * The control loop gets them in the kernel's order, as if it had read them itself. A write that is
 * split extends its file in order, and a close comes before the calls that followed it.
 */
#pragma once

#include "fabric/client/client.h"

/* One read of /dev/fuse. */
struct taken {
	struct slot *slot;
	size_t size;
	int cause; /* an errno, or 0 */
};

struct taken intake_read(int device, struct slot *slot);
struct fuse_in_header *taken_header(struct taken taken);

struct intake;

/* NULL: out of memory. */
struct intake *intake_create(struct client *client, struct lanes *lanes, int device);
/* Nothing may be lent. */
void intake_destroy(struct intake *intake);

/* Lends to the lanes that have no slot, while there are enough. */
void intake_lend(struct intake *intake);
/* While it has, the control loop must not read. */
bool intake_has_lent(const struct intake *intake);
/* Waits for the reads that are under way, and takes back the slots that have no request. */
void intake_recall(struct intake *intake);

/* A lane wakes the control loop when there is one. The slot is then the caller's. */
bool intake_has_next(struct intake *intake);
bool intake_next(struct intake *intake, struct taken *taken);
