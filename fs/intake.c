#include "fs/intake.h"

#include "fabric/base/lanes.h"

#include <errno.h>
#include <linux/fuse.h>
#include <stdlib.h>
#include <unistd.h>

/* A request is read in so that a write's data lands on the slot's payload. */
#define WRITE_HEADER (sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))

struct lent {
	struct intake *all;
	struct lane *lane;
	struct errand watching;
	struct event readable; /* the lane's */

	enum {
		LENT_NOTHING,
		LENT_WAITING,
		LENT_READING,
		LENT_TAKEN
	} state;
	struct taken taken;
	uint64_t unique;
	/* Reads are numbered as they begin. This one's, and the newest when it ended. */
	uint64_t number, overlapped;
};

struct intake {
	struct client *client;
	struct lanes *lanes;
	int device;
	struct intake_events events;
	struct errand collecting;
	size_t lent_count;

	pthread_mutex_t mutex; /* of these, and of the second group of each struct lent */
	pthread_cond_t read_ended;
	uint64_t reads;
	bool recalling;
	struct lent each[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define FOR_EACH_LENT(intake, one)                                                                 \
	for (struct lent *one = (intake)->each; one < (intake)->each + (intake)->lanes->count;     \
	     one++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct fuse_in_header *taken_header(struct taken taken)
{
	return (struct fuse_in_header *)(taken.slot->payload - WRITE_HEADER);
}

struct taken intake_read(int device, struct slot *slot)
{
	struct taken taken = { .slot = slot };
	ssize_t size = read(device, taken_header(taken), WRITE_HEADER + SLOT_PAYLOAD);

	taken.size = size < 0 ? 0 : (size_t)size;
	taken.cause = size < 0 ? errno : 0;
	return taken;
}

/* The oldest request, unless a read that is under way may bring an older one. With the mutex. */
static struct lent *next_in_order(struct intake *intake)
{
	struct lent *oldest = NULL;

	FOR_EACH_LENT(intake, lent)
	if (lent->state == LENT_TAKEN && (!oldest || lent->unique < oldest->unique))
		oldest = lent;
	FOR_EACH_LENT(intake, lent)
	if (oldest && lent->state == LENT_READING && lent->number <= oldest->overlapped)
		return NULL;
	return oldest;
}

/* On a lane */

static struct slot *begin_read(struct lent *lent)
{
	struct intake *intake = lent->all;
	struct slot *slot = NULL;

	pthread_mutex_lock(&intake->mutex);
	if (lent->state == LENT_WAITING && !intake->recalling) {
		lent->state = LENT_READING;
		lent->number = ++intake->reads;
		slot = lent->taken.slot;
	}
	pthread_mutex_unlock(&intake->mutex);
	return slot;
}

static void end_read(struct lent *lent, struct taken taken)
{
	struct intake *intake = lent->all;
	bool ready;

	pthread_mutex_lock(&intake->mutex);
	lent->state = taken.cause == EAGAIN ? LENT_WAITING : LENT_TAKEN;
	lent->taken = taken;
	lent->unique = taken.size ? taken_header(taken)->unique : 0;
	lent->overlapped = intake->reads;
	ready = next_in_order(intake);
	pthread_cond_signal(&intake->read_ended);
	pthread_mutex_unlock(&intake->mutex);
	if (ready)
		inbox_post(&intake->lanes->home, &intake->collecting);
}

static void on_readable(evutil_socket_t device, short what UNUSED, void *context)
{
	struct lent *lent = context;
	struct slot *slot = begin_read(lent);
	struct taken taken;

	if (!slot)
		return;
	taken = intake_read(device, slot);
	if (taken.cause == EAGAIN && event_add(&lent->readable, NULL))
		taken.cause = EINTR;
	else if (taken.cause != EAGAIN)
		loop_keep_awake(&lent->lane->loop);
	end_read(lent, taken);
}

static void watch(struct errand *errand)
{
	struct lent *lent = CONTAINER_OF(errand, struct lent, watching);

	on_readable(lent->all->device, EV_READ, lent);
}

/* On the control loop */

static void pass_on(struct intake *intake)
{
	for (;;) {
		struct lent *lent;

		pthread_mutex_lock(&intake->mutex);
		lent = next_in_order(intake);
		if (lent)
			lent->state = LENT_NOTHING;
		pthread_mutex_unlock(&intake->mutex);
		if (!lent)
			return;
		intake->lent_count--;
		intake->lanes->warm = lent->lane;
		intake->events.request(intake->events.context, lent->taken);
		intake->lanes->warm = NULL;
	}
}

static void collect(struct errand *errand)
{
	struct intake *intake = CONTAINER_OF(errand, struct intake, collecting);

	pass_on(intake);
	intake->events.done(intake->events.context);
}

/* Only the control loop leaves LENT_NOTHING or enters it, but the state has to be read in peace. */
static bool is_in_state(struct lent *lent, unsigned state)
{
	bool is;

	pthread_mutex_lock(&lent->all->mutex);
	is = lent->state == state;
	pthread_mutex_unlock(&lent->all->mutex);
	return is;
}

/* Reads need slots too, so the lanes get at most a quarter, and never the last. */
bool intake_lend(struct intake *intake)
{
	const struct staging *staging = client_staging(intake->client);

	FOR_EACH_LENT(intake, lent)
	{
		if (intake->lent_count >= staging->count / 4 || staging->free_count <= 1)
			break;
		if (!is_in_state(lent, LENT_NOTHING))
			continue;
		intake->lent_count++;
		pthread_mutex_lock(&intake->mutex);
		lent->taken.slot = client_take_slot(intake->client);
		lent->state = LENT_WAITING;
		pthread_mutex_unlock(&intake->mutex);
		inbox_post(&lent->lane->inbox, &lent->watching);
	}
	return intake->lent_count;
}

void intake_recall(struct intake *intake)
{
	struct slot *slots[RAILS_MAX];
	size_t count = 0;

	if (!intake->lent_count)
		return;
	pthread_mutex_lock(&intake->mutex);
	intake->recalling = true;
	FOR_EACH_LENT(intake, lent)
	{
		while (lent->state == LENT_READING)
			pthread_cond_wait(&intake->read_ended, &intake->mutex);
		if (lent->state != LENT_WAITING)
			continue;
		lent->state = LENT_NOTHING;
		slots[count++] = lent->taken.slot;
	}
	intake->recalling = false;
	pthread_mutex_unlock(&intake->mutex);
	intake->lent_count -= count;
	while (count)
		client_return_slot(intake->client, slots[--count]);
	pass_on(intake);
}

struct intake *intake_create(struct client *client, struct lanes *lanes, int device,
                             struct intake_events events)
{
	struct intake *intake = calloc(1, sizeof(*intake) + lanes->count * sizeof(*intake->each));

	if (!intake)
		return NULL;
	*intake = (struct intake){ client,
		                   lanes,
		                   device,
		                   events,
		                   .collecting.run = collect,
		                   .mutex = PTHREAD_MUTEX_INITIALIZER,
		                   .read_ended = PTHREAD_COND_INITIALIZER };
	FOR_EACH_LENT(intake, lent)
	{
		*lent = (struct lent){ intake, &lanes->each[lent - intake->each],
			               .watching.run = watch };
		event_assign(&lent->readable, lent->lane->loop.base, device, EV_READ, on_readable,
		             lent);
	}
	return intake;
}

void intake_destroy(struct intake *intake)
{
	FOR_EACH_LENT(intake, lent)
	{
		lane_pause(lent->lane);
		event_del(&lent->readable);
		lane_resume(lent->lane);
	}
	inbox_withdraw(&intake->lanes->home, &intake->collecting);
	free(intake);
}
