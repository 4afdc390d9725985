#include "fs/internal.h"

#include "fabric/base/lanes.h"

/* A lane that has replied wakes nobody, so an idle control loop looks this often. */
#define LOOK_INTERVAL (2 * MILLISECOND)

static struct pending *owner_of(const struct delivery *delivery)
{
	return CONTAINER_OF(delivery, struct pending, delivery);
}

/* On a lane. Others may wait for the end of a read into the page cache. */
static void deliver(struct errand *errand)
{
	struct delivery *delivery = CONTAINER_OF(errand, struct delivery, there);
	const struct pending *pending = owner_of(delivery);
	struct fs *fs = pending->fs;
	struct inbox *home = &fs->lanes->home;
	bool paging = pending->busy;

	if (delivery->slot)
		fuse_reply_buf(pending->request, delivery->data, delivery->size);
	else
		fuse_reply_write(pending->request, delivery->size);
	inbox_leave(home, &delivery->back);
	if (paging || fs->deliveries.awaited)
		inbox_wake(home);
}

static void come_back(struct errand *errand)
{
	struct delivery *delivery = CONTAINER_OF(errand, struct delivery, back);
	struct pending *pending = owner_of(delivery);
	struct slot *slot = delivery->slot;
	struct fs *fs = pending->fs;

	DL_DELETE(fs->deliveries.out, delivery);
	delivery->state = DELIVERY_DONE;
	if (pending->ended)
		pending_free(pending);
	if (slot)
		client_return_slot(fs->client, slot);
}

static struct errand *begin(struct pending *pending, const struct result *result)
{
	struct fs *fs = pending->fs;

	pending->delivery = (struct delivery){
		.state = DELIVERY_OUT,
		.there.run = deliver,
		.back.run = come_back,
		.slot = pending->reply == reply_data ? client_hold_slot(fs->client, result->data)
		                                     : NULL,
		.data = result->data,
		.size = result->size,
	};
	DL_APPEND(fs->deliveries.out, &pending->delivery);
	return &pending->delivery.there;
}

void reply_data(struct pending *pending, const struct result *result)
{
	struct lanes *lanes = pending->fs->lanes;

	if (lanes && result->size >= LANE_COPY_MIN)
		inbox_post(&lanes_pick(lanes)->inbox, begin(pending, result));
	else
		fuse_reply_buf(pending->request, result->data, result->size);
}

/* A retired inode's write must first drop what the kernel keeps of its successor. */
static struct errand *offer(struct waiter *waiter, const struct result *result)
{
	struct pending *pending = pending_of(waiter);

	if (!pending->fs->lanes || (pending->inode && pending->inode->key.retired))
		return NULL;
	return begin(pending, result);
}

static void retract(struct waiter *waiter)
{
	struct delivery *delivery = &pending_of(waiter)->delivery;
	struct fs *fs = pending_of(waiter)->fs;

	DL_DELETE(fs->deliveries.out, delivery);
	delivery->state = DELIVERY_NONE;
	if (delivery->slot)
		client_undo_hold(fs->client, delivery->slot);
}

const struct shortcut *delivery_shortcut(const struct fs *fs)
{
	static const struct shortcut shortcut = { offer, retract };

	return fs->lanes ? &shortcut : NULL;
}

bool delivery_take_back(struct pending *pending)
{
	if (pending->delivery.state == DELIVERY_OUT && !pending->ended)
		waiter_take_back(&pending->waiter);
	return pending->delivery.state == DELIVERY_NONE;
}

void deliveries_take_back(struct fs *fs, const struct inode *inode)
{
	struct delivery *delivery, *next;

	DL_FOREACH_SAFE(fs->deliveries.out, delivery, next)
		if (!delivery->slot && owner_of(delivery)->inode == inode)
			delivery_take_back(owner_of(delivery));
}

/* The inbox looks for errands after this, so either it or the lane sees what the other did. */
static bool prepare_sleep(struct poller *poller)
{
	struct fs *fs = CONTAINER_OF(poller, struct fs, deliveries.poller);

	fs->deliveries.awaited = client_lacks_room(fs->client);
	if (fs->deliveries.out)
		timer_start(&fs->deliveries.look, LOOK_INTERVAL);
	return true;
}

/* Waking the loop is all that it takes. */
static void look(void *context UNUSED)
{
}

void deliveries_start(struct fs *fs)
{
	fs->deliveries.poller.prepare_sleep = prepare_sleep;
	LIST_INSERT_HEAD(&fs->loop->pollers, &fs->deliveries.poller, link);
	timer_init(&fs->deliveries.look, fs->loop, look, NULL);
}

void deliveries_stop(struct fs *fs)
{
	struct lanes *lanes = fs->lanes;
	struct delivery *delivery;

	lanes_for_each(fs->loop, lane_pause);
	fs->lanes = NULL;
	inbox_run(&lanes->home);
	while ((delivery = fs->deliveries.out) && delivery_take_back(owner_of(delivery)))
		;
	lanes_for_each(fs->loop, lane_resume);
	timer_stop(&fs->deliveries.look);
	LIST_REMOVE(&fs->deliveries.poller, link);
}
