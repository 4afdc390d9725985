/*
 * Replies that a lane gives.
 *
 * The reply to a read is what copies its data to the caller, so a large one goes to a lane. And
 * when a read or a write waits for nothing but its transfers, the lane that ends the last of them
 * replies at once. The control loop hears of that when it next wakes, and before it takes another
 * request.
 */
#pragma once

#include "fabric/base/inbox.h"
#include "fabric/client/client.h"

struct fs;
struct inode;
struct pending;

/* A request's part. */
struct delivery {
	enum {
		DELIVERY_NONE,
		DELIVERY_OUT, /* a lane gives the reply, unless it is taken back in time */
		DELIVERY_DONE
	} state;
	struct errand there, back;
	struct slot *slot; /* which holds `data`, or NULL for a write */
	const char *data;
	size_t size;
	struct delivery *prev, *next;
};

/* The mount's part. */
struct deliveries {
	struct delivery *out;
	struct poller poller;
	struct timer look;
	_Atomic bool awaited; /* other requests wait for what these hold */
};

/* Both are for a mount with lanes. deliveries_stop() waits for those that lanes are giving. */
void deliveries_start(struct fs *fs);
void deliveries_stop(struct fs *fs);

/* For the waiter of a read or a write, or NULL for a mount without lanes. */
const struct shortcut *delivery_shortcut(const struct fs *fs);
/* Leaves the reply to the control loop. Returns false if a lane has given it, or is giving it. */
bool delivery_take_back(struct pending *pending);
/* The same for each of the inode's writes. */
void deliveries_take_back(struct fs *fs, const struct inode *inode);

void reply_data(struct pending *pending, const struct result *result);
