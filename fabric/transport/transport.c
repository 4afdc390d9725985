/* Progress and completions, which are the same for every driver. */
#include "fabric/transport/driver.h"

#include "fabric/base/hash.h"
#include "fabric/base/thread.h"

#include <errno.h>

/* How often to look, where no descriptor says when. */
#define BUSY_TICK MILLISECOND
#define IDLE_TICK (10 * MILLISECOND)
#define NAP (20 * MICROSECOND)
#define EXPECT_TIME (3 * NOTICE_INTERVAL)
#define BUSY_STREAK 16
#define DIRECT_TIME (4 * MILLISECOND)

/* A card's libraries keep one context for a process, and a child gets only a part of it. */
static _Atomic bool has_opened_card, inherits_card;

void transport_note_fork(void)
{
	inherits_card = has_opened_card;
}

int transport_claim(const struct transport_info *info, struct error *error)
{
	if (info->pins && inherits_card)
		return fail(error, -ECHILD,
		            "provider %s: the parent had opened a card when it forked: fork first, "
		            "or exec",
		            info->name);
	has_opened_card |= info->pins;
	return 0;
}

void transport_finish(struct transport *transport, struct transfer *transfer, int status)
{
	/* A provider may report a cancelled transfer twice. */
	if (transfer->finished)
		return;
	transfer->finished = true;
	transfer->status = status;
	DL_APPEND(transport->finished, transfer);
}

void transport_note_tag(struct transport *transport, uint32_t tag)
{
	if (transport->lane)
		notes_add_tag(transport, tag);
	else if (transport->landed)
		transport->landed(transport->listener, tag);
}

size_t endpoint_unfinished(const struct endpoint *endpoint)
{
	size_t count = endpoint->in_flight;
	const struct transfer *transfer;

	DL_FOREACH(endpoint->transport->finished, transfer)
		count -= transfer->endpoint == endpoint;
	return count;
}

/*
 * While the loop watches the wait descriptor, each packet costs a wake-up through a chain of
 * epolls, which is a tenth of a small transfer. So a transport that is busy is only polled. A
 * target then has no sign of being used, and checks for one every DIRECT_TIME.
 */
static void note_use(struct transport *transport)
{
	if (++transport->streak < BUSY_STREAK || transport->unwatched || transport->wait_fd < 0)
		return;
	event_del(&transport->readable);
	transport->unwatched = true;
	if (transport->target)
		transport->direct_until = clock_now() + DIRECT_TIME;
}

/* Returns false without memory. */
static bool watch_again(struct transport *transport)
{
	if (transport->unwatched)
		transport->unwatched = event_add(&transport->readable, NULL);
	return !transport->unwatched;
}

static void poll_target(struct transport *transport)
{
	transport->wants_progress = true;
	loop_keep_awake(transport->loop);
	if (transport->loop->now > transport->direct_until && watch_again(transport))
		loop_expect_event(transport->loop);
}

static void poll_transport(struct poller *poller)
{
	struct transport *transport = CONTAINER_OF(poller, struct transport, poller);

	if (transport->target && transport->unwatched)
		poll_target(transport);
	if (transport->expects_until) {
		transport->wants_progress = true;
		loop_keep_awake(transport->loop);
		if (clock_now() > transport->expects_until ||
		    (!transport->target && !transport->in_flight))
			transport->expects_until = 0;
	}
	if (transport->in_flight || transport->wants_progress) {
		transport->wants_progress = false;
		transport->driver->progress(transport, false);
	}
	/* The descriptor may stay readable until it is armed, and would pass for more use. */
	if (transport->signalled && !transport->unwatched && !transport->needs_polling)
		transport->signalled = transport->wants_progress =
			!transport->driver->arm(transport);
	while (transport->finished) {
		struct transfer *transfer = transport->finished;

		DL_DELETE(transport->finished, transfer);
		transfer->endpoint->in_flight--;
		transport->in_flight--;
		if (is_loose(transport, transfer))
			loose_end(transfer, !transfer->status);
		note_use(transport);
		loop_keep_awake(transport->loop);
		transfer->done(transfer, transfer->status);
	}
}

static bool prepare_sleep(struct poller *poller)
{
	struct transport *transport = CONTAINER_OF(poller, struct transport, poller);

	transport->streak = 0;
	if (!watch_again(transport))
		return false;
	/* The loop would be polling, but the core is crowded. Its timers are too coarse for this.
	 */
	if (transport->expects_until) {
		nanosleep(&(struct timespec){ .tv_nsec = NAP }, NULL);
		return false;
	}
	if (transport->needs_polling) {
		if (transport->in_flight)
			timer_start(&transport->tick, BUSY_TICK);
		else if (transport->target && transport->endpoint_count)
			timer_ensure(&transport->tick, IDLE_TICK);
	} else if (!transport->driver->arm(transport)) {
		transport->wants_progress = true;
	}
	return !transport->wants_progress && !transport->finished;
}

static void on_tick(void *context)
{
	struct transport *transport = context;

	transport->wants_progress = true;
}

/* A target gets no completions, so this is the only sign that it is being used. */
static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct transport *transport = context;

	transport->wants_progress = true;
	note_use(transport);
	if (transport->target && !transport->unwatched)
		loop_expect_event(transport->loop);
}

static void on_endpoint_readable(evutil_socket_t fd, short what, void *context)
{
	struct endpoint *endpoint = context;

	if (endpoint->transport->driver->wake)
		endpoint->transport->driver->wake(endpoint);
	on_readable(fd, what, endpoint->transport);
}

static int watch(struct transport *transport, struct event *event, int fd,
                 event_callback_fn callback, void *context, struct error *error)
{
	event_assign(event, transport->loop->base, fd, EV_READ | EV_PERSIST, callback, context);
	if (fd < 0 || !event_add(event, NULL))
		return 0;
	return fail(error, errno == ENOMEM ? -ENOMEM : -EIO,
	            "cannot wait on a completion queue of %s: %m", transport->info.name);
}

int transport_open(const struct driver *driver, struct loop *loop,
                   const struct transport_request *request, struct transport **opened,
                   struct error *error)
{
	struct transport *transport;
	sigset_t mask;
	/* A provider that starts without descriptors may decide for good that there is no card. */
	int status = shortage_of_descriptors();

	if (status) {
		error_format(error, "cannot open provider %s", request->name);
		return transport_explain(NULL, status, error);
	}
	/* A provider may start threads, here or for an endpoint, which must take no signal. */
	mask = signals_block();
	status = driver->open(request, &loop->log, &transport, error);
	signals_restore(&mask);
	if (status)
		return transport_explain(NULL, status, error);
	transport->driver = driver;
	transport->lane = request->lane;
	transport->loop = request->lane ? &request->lane->loop : loop;
	notes_init(&transport->notes);
	transport->target = request->target;
	transport->poller =
		(struct poller){ .poll = poll_transport, .prepare_sleep = prepare_sleep };
	lane_pause(transport->lane);
	LIST_INSERT_HEAD(&transport->loop->pollers, &transport->poller, link);
	timer_init(&transport->tick, transport->loop, on_tick, transport);
	status = watch(transport, &transport->readable, transport->wait_fd, on_readable, transport,
	               error);
	lane_resume(transport->lane);
	if (status)
		transport_close(transport);
	else
		*opened = transport;
	return status;
}

void transport_close(struct transport *transport)
{
	struct lane *lane = transport->lane;

	lane_pause(lane);
	notes_destroy(transport);
	event_del(&transport->readable);
	timer_stop(&transport->tick);
	LIST_REMOVE(&transport->poller, link);
	transport->driver->close(transport);
	lane_resume(lane);
}

const struct transport_info *transport_info(const struct transport *transport)
{
	return &transport->info;
}

void transport_listen(struct transport *transport, void (*landed)(void *, uint32_t), void *context)
{
	transport->landed = landed;
	transport->listener = context;
}

uint16_t transport_next_port(struct transport *transport, struct port_range ports)
{
	return (uint16_t)(ports.first + transport->ports_tried++ % port_count(ports));
}

int transport_add_endpoint(struct transport *transport, struct endpoint *endpoint,
                           struct error *error)
{
	transport->endpoint_count++;
	return watch(transport, &endpoint->readable, endpoint->wait_fd, on_endpoint_readable,
	             endpoint, error);
}

void transport_expect(struct transport *transport)
{
	transport->expects_until = clock_now() + EXPECT_TIME;
}
