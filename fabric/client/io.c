/* Starting and ending reads and writes, and running them when what they wait for has come. */
#include "fabric/client/io.h"

#include "fabric/base/hash.h"
#include "fabric/base/sequel.h"
#include "fabric/client/lease.h"
#include "fabric/client/pacing.h"
#include "fabric/transport/bundle.h"

#include <errno.h>

#define REPOST_DELAY MILLISECOND
/* How long a peer may be silent while others need its slots. */
#define SILENCE_TIME (250 * MILLISECOND)
/* How long the transfers of an interrupted I/O may go on. */
#define INTERRUPT_TIME (200 * MILLISECOND)
/* In flight for one I/O: through a slot, and otherwise. */
#define TRANSFERS_FEW (COLUMNS_MAX + 2)
#define TRANSFERS_MANY (2 * TRANSFERS_FEW)

struct ios {
	struct io_context context;
	struct peer *peer;
	struct share *share;
	struct running_io *all;
	struct running_io *woken; /* in order */
	bool running;             /* those are being advanced */
	bool backlog;             /* a post has been refused */
	struct timer repost, cut_off;
	struct pacing pacing;
};

struct running_io {
	struct io io;
	struct waiter *waiter; /* NULL once abandoned */
	size_t asked;
	uint64_t started;
	uint64_t cut_off_at;            /* if it is abandoned and still has its waiter */
	struct running_io *prev, *next; /* in all */
	struct running_io *woken_prev, *woken_next; /* NULL unless it is woken */
	struct sequel sequel;
	enum {
		SHORTCUT_OPEN,
		SHORTCUT_OFFERED,
		SHORTCUT_CLOSED
	} shortcut;
	struct batch_transfer transfers[];
};

static struct ios *ios_of(const struct io *io)
{
	return CONTAINER_OF(io->context, struct ios, context);
}

static struct running_io *running_of(const struct io *io)
{
	return CONTAINER_OF(io, struct running_io, io);
}

static struct io *io_of(const struct ticket *ticket)
{
	return CONTAINER_OF(ticket, struct io, ticket);
}

static void count(const struct running_io *running, struct peer_status *counters)
{
	const struct io *io = &running->io;

	if (io->status) {
		counters->errors++;
	} else if (io->ticket.write) {
		counters->writes++;
		counters->written_bytes += io->size;
		histogram_add(&counters->write_latency, clock_now() - running->started);
	} else {
		counters->reads++;
		counters->read_bytes += io->size;
		histogram_add(&counters->read_latency, clock_now() - running->started);
	}
}

static void count_abandoned(const struct io *io, int change)
{
	if (!io->ticket.write)
		return;
	handle_writes(io->handle)->abandoned += change;
	calls_count_abandoned_write(ios_of(io)->peer->calls, change);
}

static void leave_woken(struct ios *ios, struct running_io *running)
{
	if (running->woken_prev)
		DL_DELETE2(ios->woken, running, woken_prev, woken_next);
	running->woken_prev = NULL;
}

static bool is_paced(const struct io *io)
{
	return io->ticket.write && io->ticket.staged && io->size >= PACED_SIZE_MIN;
}

/* Those that wait for a reply may do so for long, and for a cause that is only their file's. */
static unsigned count_paced(void *context)
{
	const struct ios *ios = context;
	const struct endpoint *endpoint = link_endpoint(ios->peer->link);
	const struct running_io *running;
	unsigned moving = 0;

	DL_FOREACH(ios->all, running)
		moving += is_paced(&running->io) &&
		          (running->io.state == IO_QUEUED || running->io.state == IO_TRANSFERRING);
	return endpoint ? moving / (unsigned)MAX(bundle_paths_up(endpoint), 1) : moving;
}

/* A write that may have to be paced needs the control loop for that. */
static void offer_shortcut(struct ios *ios, struct running_io *running)
{
	struct waiter *waiter = running->waiter;
	const struct io *io = &running->io;
	struct errand *errand;

	if (!waiter || !io->sequel || running->shortcut != SHORTCUT_OPEN || !io_only_transfers(io))
		return;
	running->shortcut = SHORTCUT_CLOSED;
	if (io->sequel->barred || (is_paced(io) && pacing_holds(&ios->pacing)))
		return;
	errand = waiter->shortcut->offer(
		waiter, &(struct result){ .size = io->size, .data = io->ticket.data });
	if (errand && sequel_set(io->sequel, errand))
		running->shortcut = SHORTCUT_OFFERED;
	else if (errand)
		waiter->shortcut->retract(waiter);
}

/* Returns false if a lane has taken it. Either way, no lane is then in the midst of the sequel. */
static bool take_back(struct running_io *running)
{
	if (running->io.sequel && !sequel_take_back(running->io.sequel))
		return false;
	if (running->shortcut == SHORTCUT_OFFERED) {
		running->shortcut = SHORTCUT_CLOSED;
		running->waiter->shortcut->retract(running->waiter);
	}
	return true;
}

bool waiter_take_back(struct waiter *waiter)
{
	return take_back(waiter->work);
}

static void finish(struct ios *ios, struct running_io *running)
{
	struct io *io = &running->io;
	bool answered = !take_back(running);
	struct result result = { .status = io->status,
		                 .size = io->mode == WRITE_INSIDE ? running->asked : io->size,
		                 .offset = io->offset,
		                 .data = io->ticket.data };

	count(running, &ios->peer->status);
	if (io->abandoned)
		count_abandoned(io, -1);
	if (io->ticket.write && (io->abandoned || io->status))
		leases_drop(ios->peer->leases, handle_node(io->handle));
	if (running->waiter && !answered && !io->status && is_paced(io))
		pacing_finish(&ios->pacing, running->waiter, result.size);
	else
		waiter_finish(running->waiter, &result);
	ticket_end(&io->ticket);
	handle_put(io->handle);
	leave_woken(ios, running);
	DL_DELETE(ios->all, running);
	free(running);
	shares_admit(ios->context.shares);
}

/* An interrupted I/O may have replies to wait for, but uses its memory only while it transfers. */
static void release_if_interrupted(struct running_io *running)
{
	struct waiter *waiter = running->waiter;

	if (!running->io.abandoned || running->io.state == IO_TRANSFERRING ||
	    running->io.state == IO_DONE)
		return;
	running->waiter = NULL;
	waiter_fail(waiter, -EINTR);
}

/* One I/O's step often wakes others. They take theirs afterwards, so that none is entered twice. */
static void run_woken(struct ios *ios)
{
	if (ios->running)
		return;
	ios->running = true;
	while (ios->woken) {
		struct running_io *running = ios->woken;

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		leave_woken(ios, running);
		io_advance(&running->io);
		release_if_interrupted(running);
		if (running->io.state == IO_DONE) {
			finish(ios, running);
		} else if (running->io.post_status) {
			/* Failing the link here would end other I/Os under whoever called us. */
			ios->backlog = true;
			timer_ensure(&ios->repost,
			             running->io.post_status == -EAGAIN ? REPOST_DELAY : 0);
		} else {
			offer_shortcut(ios, running);
		}
	}
	ios->running = false;
}

static void mark_woken(struct io *io)
{
	if (!running_of(io)->woken_prev)
		DL_APPEND2(ios_of(io)->woken, running_of(io), woken_prev, woken_next);
}

static void wake(struct io *io)
{
	mark_woken(io);
	run_woken(ios_of(io));
}

/* An error may leave the endpoint unusable, or its replies out of step, so we take a new one. */
static void fail_transfer(struct io *io, int status)
{
	struct error error;

	io->failures++;
	error_format(&error, "a transfer failed: %s", strerror(-status));
	link_fail(ios_of(io)->peer->link, -EIO, error.text);
}

static void on_completed(struct batch *batch, int status)
{
	struct io *io = CONTAINER_OF(batch, struct io, batch);

	if (status) {
		fail_transfer(io, status);
		return;
	}
	if (ios_of(io)->backlog)
		timer_start(&ios_of(io)->repost, 0);
	wake(io);
}

static struct io *first_unposted(const struct ios *ios)
{
	for (const struct ticket *ticket = share_admitted(ios->share); ticket;
	     ticket = ticket->next)
		if (io_of(ticket)->post_status)
			return io_of(ticket);
	return NULL;
}

static void repost(void *context)
{
	struct ios *ios = context;
	struct io *io;

	ios->backlog = false;
	while (!ios->backlog && (io = first_unposted(ios))) {
		if (io->post_status == -EAGAIN)
			wake(io);
		else
			fail_transfer(io, io->post_status);
	}
}

static void abandon(void *work)
{
	struct running_io *running = work;

	running->waiter = NULL;
	running->io.abandoned = true;
	count_abandoned(&running->io, 1);
	wake(&running->io);
}

void waiter_interrupt_transfer(struct waiter *waiter)
{
	struct running_io *running = waiter->work;

	running->io.abandoned = true;
	running->cut_off_at = clock_now() + INTERRUPT_TIME;
	count_abandoned(&running->io, 1);
	timer_ensure(&ios_of(&running->io)->cut_off, INTERRUPT_TIME);
	wake(&running->io);
}

/* Only closing the endpoint stops transfers. The other I/Os start again on the next. */
static void cut_off(void *context)
{
	uint64_t now = clock_now(), earliest = UINT64_MAX;
	const struct running_io *running;
	struct ios *ios = context;

	DL_FOREACH(ios->all, running)
		if (running->io.abandoned && running->waiter)
			earliest = MIN(earliest, running->cut_off_at);
	if (earliest <= now)
		link_fail(ios->peer->link, -ETIMEDOUT, "a transfer that was cancelled is stalled");
	else if (earliest != UINT64_MAX)
		timer_start(&ios->cut_off, earliest - now);
}

static void start(const struct io *wanted, unsigned transfer_count, struct waiter *waiter)
{
	struct peer *peer = handle_peer(wanted->handle);
	struct ios *ios = peer->ios;
	bool too_large = wanted->offset > OFFSET_MAX ||
	                 (wanted->ticket.staged && wanted->size > SLOT_PAYLOAD);
	int status = too_large ? -EINVAL : handle_check(wanted->handle);
	struct running_io *running =
		status ? NULL
		       : malloc(sizeof(*running) + transfer_count * sizeof(*running->transfers));
	struct io *io;

	if (!running) {
		peer->status.errors++;
		if (wanted->ticket.slot)
			shares_return_slot(ios->context.shares, wanted->ticket.slot);
		waiter_fail(waiter, status ?: -ENOMEM);
		return;
	}
	*running = (struct running_io){ *wanted, waiter, wanted->size, .started = clock_now() };
	waiter->abandon = abandon;
	waiter->work = running;
	DL_APPEND(ios->all, running);
	io = &running->io;
	io->context = &ios->context;
	running->sequel = SEQUEL_INITIALIZER;
	io->sequel = waiter->shortcut ? &running->sequel : NULL;
	io->batch.transfers = running->transfers;
	io->batch.transfer_count = transfer_count;
	io->ticket.size = MIN(io->size, IO_CHUNK_MAX);
	handle_get(io->handle);
	ticket_init(&io->ticket, ios->share);
	io_begin(io);
	wake(io);
}

void handle_read(struct handle *handle, uint64_t offset, size_t size, struct waiter *waiter)
{
	handle_catch_up(handle);
	start(
		&(struct io){
			.handle = handle, .offset = offset, .size = size, .ticket.staged = true },
		TRANSFERS_FEW, waiter);
}

void handle_write(struct handle *handle, enum write_mode mode, uint64_t offset, struct slot *slot,
                  size_t size, struct waiter *waiter)
{
	start(&(struct io){ .handle = handle,
	                    .mode = mode,
	                    .offset = offset,
	                    .size = size,
	                    .ticket = { .write = true, .staged = true, .slot = slot } },
	      TRANSFERS_FEW, waiter);
}

void handle_transfer(struct handle *handle, const struct direct *direct, struct waiter *waiter)
{
	bool simple = direct->size <= MIN(SLOT_PAYLOAD, direct->vectors->size);

	start(&(struct io){ .handle = handle,
	                    .mode = direct->append ? WRITE_APPEND : WRITE_AT,
	                    .offset = direct->offset,
	                    .size = direct->size,
	                    .modified = direct->modified,
	                    .cursor.vector = direct->vectors,
	                    .ticket.write = direct->write },
	      simple ? TRANSFERS_FEW : TRANSFERS_MANY, waiter);
}

static bool is_up(const void *peer)
{
	return peer_status(peer)->state == PEER_UP;
}

/* A write must not overtake abandoned work that could still change the same bytes. */
static bool may_start(const struct ticket *ticket)
{
	const struct io *io = io_of(ticket);

	return !ticket->write || io->abandoned ||
	       (!handle_writes(io->handle)->abandoned &&
	        !calls_are_erasing(ios_of(io)->peer->calls));
}

static void on_admitted(struct ticket *ticket)
{
	struct io *io = io_of(ticket);

	if (!io->deadline)
		io->deadline = clock_now() + ios_of(io)->peer->timeout;
	wake(io);
}

static uint64_t last_progress(const void *peer)
{
	return link_last_progress(((const struct peer *)peer)->link);
}

static void evict_if_silent(void *context)
{
	struct peer *peer = context;

	if (link_ping(peer->link) > SILENCE_TIME)
		link_fail(peer->link, -ETIMEDOUT, "it is silent, and other peers need its slots");
}

void ios_admit(struct ios *ios)
{
	shares_admit(ios->context.shares);
}

/* One whose transfers had all succeeded, and which a lane has answered, must not start again. */
static void interrupt(struct running_io *running)
{
	struct io *io = &running->io;

	if (take_back(running)) {
		io->interrupted = true;
		io->sequel = NULL;
	} else {
		io->batch.in_flight = 0;
	}
	mark_woken(io);
}

void ios_interrupt(struct ios *ios)
{
	for (const struct ticket *ticket = share_admitted(ios->share); ticket;
	     ticket = ticket->next)
		interrupt(running_of(io_of(ticket)));
	ios->backlog = false;
	timer_stop(&ios->repost);
	share_withdraw(ios->share);
	run_woken(ios);
	ios_admit(ios);
}

void ios_wake_reaching(struct ios *ios)
{
	struct running_io *running;

	DL_FOREACH(ios->all, running)
		if (running->io.state == IO_REACHING)
			mark_woken(&running->io);
	run_woken(ios);
}

void ios_report_uneven(const struct ios *ios)
{
	const struct running_io *running;

	DL_FOREACH(ios->all, running)
		io_report_uneven(&running->io);
}

void ios_fail(struct ios *ios, int status)
{
	struct running_io *running;

	DL_FOREACH(ios->all, running) {
		running->io.status = status;
		mark_woken(&running->io);
	}
	run_woken(ios);
	pacing_flush(&ios->pacing);
}

uint64_t ios_earliest_deadline(const struct ios *ios)
{
	const struct running_io *running;
	uint64_t earliest = UINT64_MAX;

	DL_FOREACH(ios->all, running)
		if (running->io.deadline)
			earliest = MIN(earliest, running->io.deadline);
	return earliest;
}

struct ios *ios_create(struct peer *peer, struct shares *shares, struct area *staging)
{
	static const struct share_events events = { is_up, may_start, on_admitted, last_progress,
		                                    evict_if_silent };
	struct ios *ios = malloc(sizeof(*ios));

	if (!ios)
		return NULL;
	*ios = (struct ios){ .context = { wake, on_completed, shares, staging, NULL },
		             .peer = peer,
		             .share = share_create(shares, &events, peer, &peer->status.slots) };
	timer_init(&ios->repost, peer->loop, repost, ios);
	timer_init(&ios->cut_off, peer->loop, cut_off, ios);
	pacing_init(&ios->pacing, peer->loop, count_paced, ios);
	if (ios->share)
		return ios;
	free(ios);
	return NULL;
}

void ios_destroy(struct ios *ios)
{
	if (!ios)
		return;
	timer_stop(&ios->repost);
	timer_stop(&ios->cut_off);
	pacing_flush(&ios->pacing);
	share_destroy(ios->share);
	free(ios);
}
