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

	/* The caller may be acting on a reply that a lane has given. */
	if (fs->lanes)
		inbox_run(&fs->lanes->home);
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

static void take_from_lanes(struct fs *fs)
{
	struct taken taken;

	while (intake_next(fs->intake, &taken))
		treat(fs, taken);
}

static bool lanes_read(const struct fs *fs)
{
	return fs->intake && intake_has_lent(fs->intake);
}

/* The control loop reads unless the lanes do, or there is no slot to read into. */
static void watch_device(struct fs *fs)
{
	if (fs->lacks_slot || lanes_read(fs))
		event_del(&fs->readable);
	else
		event_add(&fs->readable, NULL);
	if (fs->catch_up_left && !fs->lacks_slot)
		timer_start(&fs->catching_up, 0);
}

void fs_take_requests(struct fs *fs)
{
	bool recalls = lanes_read(fs);

	if (recalls) {
		intake_recall(fs->intake);
		take_from_lanes(fs);
	}
	for (unsigned i = 0; (i < REQUESTS_PER_ITERATION || fs->catch_up_left) && !fs->lacks_slot &&
	                     take_request(fs);
	     i++)
		;
	if (recalls || fs->lacks_slot || fs->catch_up_left)
		watch_device(fs);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *fs)
{
	fs_take_requests(fs);
}

/* Handles what the lanes have read, and has them go on while large writes come. */
static void tend_lanes(struct fs *fs)
{
	bool were_reading = lanes_read(fs);

	take_from_lanes(fs);
	if (!fs->catch_up_left && fs->loop->now < fs->lends_until) {
		intake_lend(fs->intake);
		timer_ensure(&fs->lending, LENDING_TIME);
	} else if (lanes_read(fs)) {
		fs_take_requests(fs);
	}
	if (lanes_read(fs) != were_reading)
		watch_device(fs);
}

/* Trying to read costs no more than asking whether there is anything to read. */
static void poll_kernel(struct poller *poller)
{
	struct fs *fs = CONTAINER_OF(poller, struct fs, poller);

	if (!fs->loop->looked && !lanes_read(fs))
		fs_take_requests(fs);
	if (fs->intake)
		tend_lanes(fs);
}

static bool prepare_sleep(struct poller *poller)
{
	struct fs *fs = CONTAINER_OF(poller, struct fs, poller);

	return !fs->intake || !intake_has_next(fs->intake);
}

static void on_lending_time(void *context)
{
	struct fs *fs = context;

	if (lanes_read(fs) && clock_now() >= fs->lends_until)
		fs_take_requests(fs);
}

static void on_catching_up(void *fs)
{
	fs_take_requests(fs);
}

/* A timer, since libevent would ignore event_add() on a `readable` that we had made active. */
void requests_catch_up(void *context)
{
	struct fs *fs = context;

	fs->catch_up_left = CATCH_UP_MAX;
	timer_start(&fs->catching_up, 0);
}

void requests_resume(void *context)
{
	struct fs *fs = context;

	fs->lacks_slot = false;
	watch_device(fs);
}

int requests_start(struct fs *fs)
{
	struct lanes *lanes = network_lanes(client_network(fs->client));

	event_assign(&fs->readable, fs->loop->base, fs->device, EV_READ | EV_PERSIST, on_readable,
	             fs);
	timer_init(&fs->lending, fs->loop, on_lending_time, fs);
	timer_init(&fs->catching_up, fs->loop, on_catching_up, fs);
	fs->poller = (struct poller){ .poll = poll_kernel, .prepare_sleep = prepare_sleep };
	LIST_INSERT_HEAD(&fs->loop->pollers, &fs->poller, link);
	if (lanes) {
		fs->intake = intake_create(fs->client, lanes, fs->device);
		if (!fs->intake)
			return -1;
		fs->lanes = lanes;
		deliveries_start(fs);
	}
	return event_add(&fs->readable, NULL);
}

void fs_stop(struct fs *fs)
{
	if (!fs || !fs->intake)
		return;
	intake_recall(fs->intake);
	take_from_lanes(fs);
	intake_destroy(fs->intake);
	fs->intake = NULL;
	deliveries_stop(fs);
}

void requests_free(struct fs *fs)
{
	if (!fs->poller.poll)
		return;
	LIST_REMOVE(&fs->poller, link);
	timer_stop(&fs->lending);
	timer_stop(&fs->catching_up);
	event_del(&fs->readable);
}
