/* Taking the kernel's requests from /dev/fuse, on the control loop or through its lanes. */
#include "fs/internal.h"

#include "fabric/base/lanes.h"
#include "fs/intake.h"

#include <linux/fuse.h>

#define REQUESTS_PER_ITERATION 8
/* The kernel's queue may never be empty, but it is seldom as long as this. */
#define CATCH_UP_MAX 4096
/* The lanes take all requests until there has been no large write for this long. */
#define LENDING_TIME (50 * MILLISECOND)

static int handle_request(struct fs *fs, struct fuse_in_header *header, size_t size)
{
	int status = 0;

	fs->unique = header->unique;
	loop_keep_awake(fs->loop);
	/* Any other request may be answered at once, which wakes its caller. */
	if (header->opcode != FUSE_READ && header->opcode != FUSE_WRITE)
		loop_yield_soon(fs->loop);
	loans_look(fs);
	if (!kernel_translate(fs, &header->opcode, header->unique))
		return 0;
	if (header->opcode == FUSE_INIT)
		status = kernel_reply_init(fs, header->unique, header + 1);
	fuse_session_process_buf(fs->session, &(struct fuse_buf){ .mem = header, .size = size });
	return status;
}

static void note_taken(struct fs *fs, bool queue_is_empty)
{
	if (fs->catch_up_left && (queue_is_empty || !--fs->catch_up_left)) {
		fs->catch_up_left = 0;
		client_caught_up(fs->client);
	}
}

/* Returns whether there may be another. */
static bool treat(struct fs *fs, struct taken taken)
{
	int cause = taken.cause;

	fs->slot = taken.slot;
	if (taken.size >= LANE_COPY_MIN && fs->intake)
		fs->lends_until = fs->loop->now + LENDING_TIME;
	if (taken.size)
		cause = -handle_request(fs, taken_header(taken), taken.size);
	if (fs->slot)
		client_return_slot(fs->client, fs->slot);
	fs->slot = NULL;
	note_taken(fs, cause == EAGAIN);

	/* ENOENT: the request was withdrawn as we read it. ENODEV: we are unmounted. */
	if ((cause && cause != EAGAIN && cause != EINTR && cause != ENOENT) ||
	    fuse_session_exited(fs->session)) {
		if (cause && cause != ENODEV)
			log_print(&fs->loop->log, LOG_ERR, "cannot use /dev/fuse: %s",
			          strerror(cause));
		loop_stop(fs->loop);
		return false;
	}
	return taken.size;
}

static bool take_request(struct fs *fs)
{
	uint64_t began = clock_now();
	struct slot *slot = client_take_slot(fs->client);
	struct taken taken;

	fs->lacks_slot = !slot;
	if (!slot)
		return false;
	taken = intake_read(fs->device, slot);
	if (taken.cause == EAGAIN)
		fs->queue_empty_at = began;
	return treat(fs, taken);
}

/* The lanes, the control loop, or until a slot is free nobody. */
static void choose_reader(struct fs *fs)
{
	bool lent = fs->intake && !fs->catch_up_left && fs->loop->now < fs->lends_until &&
	            intake_lend(fs->intake);

	if (lent)
		timer_ensure(&fs->lending, LENDING_TIME);
	else if (fs->lent)
		timer_start(&fs->lending, 0);
	fs->lent |= lent;
	if (fs->lent || fs->lacks_slot)
		event_del(&fs->readable);
	else if (!event_pending(&fs->readable, EV_READ, NULL))
		event_add(&fs->readable, NULL);
	if (fs->catch_up_left && !fs->lacks_slot)
		event_active(&fs->readable, EV_READ, 0);
}

void fs_take_requests(struct fs *fs)
{
	fs->taking = true;
	if (fs->lent)
		intake_recall(fs->intake);
	fs->lent = false;
	for (unsigned i = 0; (i < REQUESTS_PER_ITERATION || fs->catch_up_left) && !fs->lacks_slot &&
	                     take_request(fs);
	     i++)
		;
	fs->taking = false;
	choose_reader(fs);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *fs)
{
	fs_take_requests(fs);
}

/* Trying to read costs no more than asking whether there is anything to read. */
static void poll_kernel(struct poller *poller)
{
	struct fs *fs = CONTAINER_OF(poller, struct fs, poller);

	if (!fs->loop->looked && !fs->lent)
		fs_take_requests(fs);
}

void requests_catch_up(void *context)
{
	struct fs *fs = context;

	fs->catch_up_left = CATCH_UP_MAX;
	event_active(&fs->readable, EV_READ, 0);
}

void requests_resume(void *context)
{
	struct fs *fs = context;

	fs->lacks_slot = false;
	if (!fs->taking)
		choose_reader(fs);
}

/* Through the lanes */

static void on_taken(void *context, struct taken taken)
{
	struct fs *fs = context;
	bool taking = fs->taking;

	fs->taking = true;
	treat(fs, taken);
	fs->taking = taking;
}

static void on_collected(void *fs)
{
	choose_reader(fs);
}

static void review_lending(void *context)
{
	struct fs *fs = context;

	if (fs->lent && !fs->catch_up_left && clock_now() < fs->lends_until &&
	    intake_lend(fs->intake))
		timer_start(&fs->lending, LENDING_TIME);
	else
		fs_take_requests(fs);
}

int requests_start(struct fs *fs)
{
	event_assign(&fs->readable, fs->loop->base, fs->device, EV_READ | EV_PERSIST, on_readable,
	             fs);
	timer_init(&fs->lending, fs->loop, review_lending, fs);
	fs->poller = (struct poller){ .poll = poll_kernel };
	LIST_INSERT_HEAD(&fs->loop->pollers, &fs->poller, link);
	fs->lanes = network_lanes(client_network(fs->client));
	if (fs->lanes &&
	    !(fs->intake = intake_create(fs->client, fs->lanes, fs->device,
	                                 (struct intake_events){ on_taken, on_collected, fs })))
		return -1;
	return event_add(&fs->readable, NULL);
}

/* The replies that lanes are giving come back through the inbox. */
void fs_stop(struct fs *fs)
{
	struct lanes *lanes = fs ? fs->lanes : NULL;

	if (!lanes || !fs->intake)
		return;
	fs->taking = true;
	fs->lanes = NULL;
	intake_recall(fs->intake);
	intake_destroy(fs->intake);
	fs->intake = NULL;
	fs->lent = false;
	inbox_run(&lanes->home);
}

void requests_free(struct fs *fs)
{
	if (!fs->poller.poll)
		return;
	LIST_REMOVE(&fs->poller, link);
	timer_stop(&fs->lending);
	event_del(&fs->readable);
}
