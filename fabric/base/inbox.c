#include "fabric/base/inbox.h"

#include "fabric/base/hash.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

void inbox_leave(struct inbox *inbox, struct errand *errand)
{
	pthread_mutex_lock(&inbox->mutex);
	if (!errand->prev) {
		DL_APPEND(inbox->errands, errand);
		inbox->count++;
	}
	pthread_mutex_unlock(&inbox->mutex);
}

/* We raise `count` and then read `asleep`, and the loop does the reverse, so one sees the other. */
void inbox_wake(struct inbox *inbox)
{
	if (inbox->asleep && atomic_exchange(&inbox->asleep, false))
		eventfd_write(inbox->wake_fd, 1);
}

void inbox_post(struct inbox *inbox, struct errand *errand)
{
	inbox_leave(inbox, errand);
	inbox_wake(inbox);
}

static bool prepare_sleep(struct poller *poller)
{
	struct inbox *inbox = CONTAINER_OF(poller, struct inbox, poller);

	inbox->asleep = true;
	return !inbox->count;
}

static void take_out(struct inbox *inbox, struct errand *errand)
{
	if (!errand || !errand->prev)
		return;
	DL_DELETE(inbox->errands, errand);
	errand->prev = NULL;
	inbox->count--;
}

void inbox_withdraw(struct inbox *inbox, struct errand *errand)
{
	pthread_mutex_lock(&inbox->mutex);
	take_out(inbox, errand);
	pthread_mutex_unlock(&inbox->mutex);
}

/* One at a time, since each may withdraw others. */
void inbox_run(struct inbox *inbox)
{
	for (size_t left = inbox->count; left; left--) {
		struct errand *errand;

		pthread_mutex_lock(&inbox->mutex);
		errand = inbox->errands;
		take_out(inbox, errand);
		pthread_mutex_unlock(&inbox->mutex);
		if (errand)
			errand->run(errand);
	}
}

static void poll_inbox(struct poller *poller)
{
	struct inbox *inbox = CONTAINER_OF(poller, struct inbox, poller);

	if (inbox->asleep)
		inbox->asleep = false;
	inbox_run(inbox);
}

/* Each write is an edge, so the descriptor need never be read. */
static void on_woken(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
}

int inbox_init(struct inbox *inbox, struct loop *loop)
{
	*inbox = (struct inbox){ .poller = { .poll = poll_inbox, .prepare_sleep = prepare_sleep },
		                 .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		                 .mutex = PTHREAD_MUTEX_INITIALIZER };
	if (inbox->wake_fd < 0)
		return -errno;
	event_assign(&inbox->woken, loop->base, inbox->wake_fd, EV_READ | EV_PERSIST | EV_ET,
	             on_woken, NULL);
	if (event_add(&inbox->woken, NULL)) {
		close(inbox->wake_fd);
		return -ENOMEM;
	}
	LIST_INSERT_HEAD(&loop->pollers, &inbox->poller, link);
	return 0;
}

void inbox_destroy(struct inbox *inbox)
{
	LIST_REMOVE(&inbox->poller, link);
	event_del(&inbox->woken);
	close(inbox->wake_fd);
	pthread_mutex_destroy(&inbox->mutex);
}
