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
	struct errand waking;
	size_t lent_count;

	pthread_mutex_t mutex; /* of these, and of the second group of each struct lent */
	pthread_cond_t read_ended;
	uint64_t reads;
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
	if (lent->state == LENT_WAITING) {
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
		inbox_post(&intake->lanes->home, &intake->waking);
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

/* The requests are not handled in an errand, since all errands have to run before each of them. */
static void on_woken(struct errand *errand UNUSED)
{
}

bool intake_has_next(struct intake *intake)
{
	bool has;

	pthread_mutex_lock(&intake->mutex);
	has = next_in_order(intake);
	pthread_mutex_unlock(&intake->mutex);
	return has;
}

bool intake_next(struct intake *intake, struct taken *taken)
{
	struct lent *lent;

	if (!intake->lent_count)
		return false;
	pthread_mutex_lock(&intake->mutex);
	lent = next_in_order(intake);
	if (lent) {
		lent->state = LENT_NOTHING;
		*taken = lent->taken;
		intake->lent_count--;
	}
	pthread_mutex_unlock(&intake->mutex);
	return lent;
}

/* Reads need slots too, so the lanes get at most a quarter, and never the last. */
static bool may_lend(const struct intake *intake)
{
	const struct staging *staging = client_staging(intake->client);

	return intake->lent_count < MIN(staging->count / 4, intake->lanes->count) &&
	       staging->free_count > 1;
}

void intake_lend(struct intake *intake)
{
	FOR_EACH_LENT(intake, lent) {
		bool lends;

		if (!may_lend(intake))
			return;
		pthread_mutex_lock(&intake->mutex);
		lends = lent->state == LENT_NOTHING;
		if (lends) {
			lent->taken.slot = client_take_slot(intake->client);
			lent->state = LENT_WAITING;
			intake->lent_count++;
		}
		pthread_mutex_unlock(&intake->mutex);
		if (lends)
			inbox_post(&lent->lane->inbox, &lent->watching);
	}
}

bool intake_has_lent(const struct intake *intake)
{
	return intake->lent_count;
}

/* A read of /dev/fuse does not block, so the wait is as short as one of our own would be. */
void intake_recall(struct intake *intake)
{
	FOR_EACH_LENT(intake, lent) {
		bool unused;

		pthread_mutex_lock(&intake->mutex);
		while (lent->state == LENT_READING)
			pthread_cond_wait(&intake->read_ended, &intake->mutex);
		unused = lent->state == LENT_WAITING;
		if (unused) {
			lent->state = LENT_NOTHING;
			intake->lent_count--;
		}
		pthread_mutex_unlock(&intake->mutex);
		if (unused)
			client_return_slot(intake->client, lent->taken.slot);
	}
}

struct intake *intake_create(struct client *client, struct lanes *lanes, int device)
{
	struct intake *intake = calloc(1, sizeof(*intake) + lanes->count * sizeof(*intake->each));

	if (!intake)
		return NULL;
	*intake = (struct intake){ client,
		                   lanes,
		                   device,
		                   .waking.run = on_woken,
		                   .mutex = PTHREAD_MUTEX_INITIALIZER,
		                   .read_ended = PTHREAD_COND_INITIALIZER };
	FOR_EACH_LENT(intake, lent) {
		*lent = (struct lent){ intake, &lanes->each[lent - intake->each],
			               .watching.run = watch };
		event_assign(&lent->readable, lent->lane->loop.base, device, EV_READ, on_readable,
		             lent);
	}
	return intake;
}

void intake_destroy(struct intake *intake)
{
	FOR_EACH_LENT(intake, lent) {
		lane_pause(lent->lane);
		event_del(&lent->readable);
		lane_resume(lent->lane);
	}
	inbox_withdraw(&intake->lanes->home, &intake->waking);
	free(intake);
}
