/*
 * Transfers that pass between the control loop and a transport on a lane.
 *
 * A transfer crosses as a copy, so the lane never touches what the control loop owns. The lane
 * sees it through: it posts again while the provider has no room, and until all bytes have gone.
 */
#include "fabric/transport/driver.h"

#include "fabric/base/hash.h"
#include "fabric/base/sequel.h"

#include <errno.h>

struct crossing {
	struct crossings *all;
	struct transfer *original;
	bool large;
	struct crossing *prev, *next;

	/* These go back and forth. */
	struct errand there, back;
	struct transfer copy;
	struct registration *local;
	size_t left;
	int status;
	struct crossing *waiting_prev, *waiting_next;
};

/* Of one endpoint. */
struct crossings {
	struct endpoint *endpoint;
	struct lane *lane;
	struct crossing *begun;

	/* The lane's. */
	struct crossing *waiting;
	struct timer timer;
	uint64_t retry;
};

/* On the lane */

static void send_back(struct crossing *crossing, int status)
{
	struct inbox *home = &crossing->all->lane->all->home;

	crossing->status = status;
	crossing->copy.ended_at = clock_now();
	if (crossing->copy.sequel && !status)
		sequel_pass(crossing->copy.sequel, home, &crossing->back);
	else
		inbox_post(home, &crossing->back);
}

static void post_waiting(void *context)
{
	struct crossings *all = context;

	while (all->waiting) {
		struct crossing *crossing = all->waiting;
		int status;

		crossing->copy.size = crossing->left;
		status = endpoint_post_here(all->endpoint, &crossing->copy, crossing->local);
		if (status == -EAGAIN) {
			all->retry = retry_delay(all->retry);
			timer_ensure(&all->timer, all->retry);
			return;
		}
		all->retry = 0;
		DL_DELETE2(all->waiting, crossing, waiting_prev, waiting_next);
		if (status)
			send_back(crossing, status);
	}
}

static void on_transferred(struct transfer *copy, int status)
{
	struct crossing *crossing = CONTAINER_OF(copy, struct crossing, copy);
	struct crossings *all = crossing->all;

	crossing->left -= copy->size;
	copy->memory += copy->size;
	copy->remote.address += copy->size;
	if (crossing->left && !status)
		DL_PREPEND2(all->waiting, crossing, waiting_prev, waiting_next);
	else
		send_back(crossing, status);
	post_waiting(all);
}

static void arrive(struct errand *errand)
{
	struct crossing *crossing = CONTAINER_OF(errand, struct crossing, there);
	struct crossings *all = crossing->all;

	DL_APPEND2(all->waiting, crossing, waiting_prev, waiting_next);
	post_waiting(all);
}

/* On the control loop */

static void crossing_free(struct crossing *crossing)
{
	crossing->all->lane->all->copies -= crossing->large;
	DL_DELETE(crossing->all->begun, crossing);
	free(crossing);
}

static void come_back(struct errand *errand)
{
	struct crossing *crossing = CONTAINER_OF(errand, struct crossing, back);
	struct transfer *transfer = crossing->original;
	struct lane *lane = crossing->all->lane;
	int status = crossing->status;

	transfer->guard = crossing->copy.guard;
	transfer->ended_at = crossing->copy.ended_at;
	crossing_free(crossing);
	loop_keep_awake(lane->all->control);
	lane->all->warm = lane;
	transfer->done(transfer, status);
	lane->all->warm = NULL;
}

static struct crossings *crossings_create(struct endpoint *endpoint)
{
	struct crossings *all = malloc(sizeof(*all));

	if (all) {
		*all = (struct crossings){ endpoint, .lane = endpoint->transport->lane };
		timer_init(&all->timer, &all->lane->loop, post_waiting, all);
	}
	return all;
}

int crossing_post(struct endpoint *endpoint, struct transfer *transfer, struct registration *local)
{
	struct crossings *all = endpoint->crossings =
		endpoint->crossings ?: crossings_create(endpoint);
	struct crossing *crossing = all ? malloc(sizeof(*crossing)) : NULL;

	if (!crossing)
		return -ENOMEM;
	*crossing = (struct crossing){ all,
		                       transfer,
		                       transfer->size >= LANE_COPY_MIN,
		                       .there.run = arrive,
		                       .back.run = come_back,
		                       .copy = *transfer,
		                       local,
		                       transfer->size };
	crossing->copy.done = on_transferred;
	DL_APPEND(all->begun, crossing);
	all->lane->all->copies += crossing->large;
	if (transfer->sequel)
		sequel_expect(transfer->sequel);
	inbox_post(&all->lane->inbox, &crossing->there);
	loop_keep_awake(all->lane->all->control);
	return 0;
}

void crossings_free(struct crossings *crossings)
{
	struct crossing *crossing, *next;

	if (!crossings)
		return;
	DL_FOREACH_SAFE(crossings->begun, crossing, next) {
		inbox_withdraw(&crossings->lane->inbox, &crossing->there);
		inbox_withdraw(&crossings->lane->all->home, &crossing->back);
		crossing_free(crossing);
	}
	timer_stop(&crossings->timer);
	free(crossings);
}
