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

struct intake_events {
	/* Takes the slot. */
	void (*request)(void *context, struct taken taken);
	/* After a row of those. */
	void (*done)(void *context);
	void *context;
};

/* NULL: out of memory. */
struct intake *intake_create(struct client *client, struct lanes *lanes, int device,
                             struct intake_events events);
/* Nothing may be lent. */
void intake_destroy(struct intake *intake);

/* Lends to the lanes that have no slot, while there are enough. Returns whether any has one. */
bool intake_lend(struct intake *intake);
/* Handles what they have read and takes the other slots back, so that the control loop may read. */
void intake_recall(struct intake *intake);
