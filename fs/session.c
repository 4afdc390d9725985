/* The mount itself, and the loop's side of /dev/fuse. */
#include "fs/internal.h"

#include "fabric/base/descriptors.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <unistd.h>

/* A request is read in so that a write's data lands on the slot's payload. */
#define WRITE_HEADER (sizeof(struct fuse_in_header) + sizeof(struct fuse_write_in))
#define REQUESTS_PER_ITERATION 8
/* The kernel's queue may never be empty, but it is seldom as long as this. */
#define CATCH_UP_MAX 4096
/* fusermount3 finds a mount with getmntent(), which may cut a line at 1 KiB. */
#define SOURCE_MAX 512
/* /dev/fuse twice, and the socket to fusermount3. */
#define MOUNT_DESCRIPTORS 4

/* libfuse's log has no context. */
static const struct log *library_log;

static void PRINTF_LIKE(2, 0)
	log_for_library(enum fuse_log_level level, const char *format, va_list arguments)
{
	char line[1024];

	vsnprintf(line, sizeof(line), format, arguments);
	line[strcspn(line, "\n")] = '\0';
	log_print(library_log, (int)level, "%s", line);
}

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
static bool take_request(struct fs *fs, int fd)
{
	uint64_t began = clock_now();
	void *request;
	ssize_t size;
	int cause;

	fs->slot = client_take_slot(fs->client);
	if (!fs->slot) {
		event_del(&fs->readable);
		return false;
	}
	request = fs->slot->payload - WRITE_HEADER;
	size = read(fd, request, WRITE_HEADER + SLOT_PAYLOAD);
	cause = size < 0 ? errno : 0;
	if (cause == EAGAIN)
		fs->queue_empty_at = began;
	if (size > 0)
		cause = -handle_request(fs, request, (size_t)size);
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
	return size > 0;
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct fs *fs = context;

	for (unsigned i = 0;
	     (i < REQUESTS_PER_ITERATION || fs->catch_up_left) && take_request(fs, fd); i++)
		;
}

static void on_catch_up(void *context)
{
	struct fs *fs = context;

	fs->catch_up_left = CATCH_UP_MAX;
	event_active(&fs->readable, EV_READ, 0);
}

void fs_take_requests(struct fs *fs)
{
	if (event_pending(&fs->readable, EV_READ, NULL))
		on_readable(fs->device, EV_READ, fs);
}

/* Trying to read costs no more than asking whether there is anything to read. */
static void poll_kernel(struct poller *poller)
{
	struct fs *fs = CONTAINER_OF(poller, struct fs, poller);

	if (!fs->loop->looked)
		fs_take_requests(fs);
}

static void on_state_changed(void *fs, struct peer *peer)
{
	loans_end_guests(fs, peer);
	watches_resume(fs, peer);
}

static void on_slot_free(void *context)
{
	struct fs *fs = context;

	event_add(&fs->readable, NULL);
	if (fs->catch_up_left)
		event_active(&fs->readable, EV_READ, 0);
}

/*
 * The source that findmnt shows names the peers, or as many as fit. mount -a and systemd know a
 * mount by the source that they gave, so that one is kept.
 */
static int add_source(char **options, const struct client *client, const char *given)
{
	struct error source = { "fsname=" };

	if (given && strlen(given) <= SOURCE_MAX) {
		error_format(&source, "fsname=%s", given);
		return fuse_opt_add_opt_escaped(options, source.text);
	}
	for (size_t i = 0; i < client_peer_count(client); i++) {
		const char *address = peer_status(client_peer(client, i))->address.text;

		if (i && strlen(source.text) + strlen(address) > SOURCE_MAX) {
			error_format(&source, "%s,...", source.text);
			break;
		}
		error_format(&source, "%s%s%s", source.text, i ? "," : "", address);
	}
	return fuse_opt_add_opt_escaped(options, source.text);
}

static struct fuse_session *new_session(struct fs *fs, const struct mount_settings *settings)
{
	struct fuse_lowlevel_ops operations = { 0 };
	struct fuse_args arguments = FUSE_ARGS_INIT(0, NULL);
	struct fuse_session *session = NULL;
	char *options = NULL;

	add_name_operations(&operations);
	add_directory_operations(&operations);
	add_file_operations(&operations);
	add_lock_operations(&operations);
	add_xattr_operations(&operations);
	add_event_operations(&operations);
	add_control_operations(&operations);

#define OPTION(wanted, text) ((wanted) && fuse_opt_add_opt(&options, text))
	if (!add_source(&options, fs->client, settings->source) &&
	    !OPTION(true, "subtype=dmafs,default_permissions") &&
	    !OPTION(settings->kernel_flags, settings->kernel_flags) &&
	    !OPTION(settings->read_only, "ro") && !OPTION(settings->allow_other, "allow_other") &&
	    !OPTION(settings->auto_unmount, "auto_unmount") &&
	    !fuse_opt_add_arg(&arguments, "dmafs") && !fuse_opt_add_arg(&arguments, "-o") &&
	    !fuse_opt_add_arg(&arguments, options))
		session = fuse_session_new(&arguments, &operations, sizeof(operations), fs);
#undef OPTION
	fuse_opt_free_args(&arguments);
	free(options);
	return session;
}

static int start(struct fs *fs, const struct mount_settings *settings, const char *path,
                 struct error *error)
{
	struct error shortage;
	int first, status;

	if (root_init(fs))
		return fail(error, -ENOMEM, "out of memory");
	fs->session = new_session(fs, settings);
	if (!fs->session)
		return fail(error, -EINVAL, "libfuse refuses the mount's options");
	status = descriptors_check(MOUNT_DESCRIPTORS, &shortage);
	if (status)
		return fail(error, status, "the mount %s", shortage.text);
	if (fuse_session_mount(fs->session, path))
		return fail(
			error, -EIO,
			"cannot mount on %s: it takes access to /dev/fuse, and root or fusermount3",
			path);
	if (settings->cache != CACHE_NONE)
		kernel_raise_read_ahead(path);

	/*
	 * With auto_unmount, fusermount3 wakes when its socket to us closes, and unmounts only if
	 * the mount is dead by then. A killed process releases its files in the order of their
	 * highest descriptors, from the top, so /dev/fuse gets one above that socket's.
	 */
	first = fuse_session_fd(fs->session);
	fs->device = fcntl(first, F_DUPFD_CLOEXEC, first + 1);
	event_assign(&fs->readable, fs->loop->base, fs->device, EV_READ | EV_PERSIST, on_readable,
	             fs);
	if (fs->device < 0 || fcntl(fs->device, F_SETFL, O_NONBLOCK) ||
	    event_add(&fs->readable, NULL))
		return fail(error, -EIO, "cannot wait on /dev/fuse: %m");
	fs->poller = (struct poller){ .poll = poll_kernel };
	LIST_INSERT_HEAD(&fs->loop->pollers, &fs->poller, link);
	client_set_events(fs->client, (struct client_events){ .state_changed = on_state_changed,
	                                                      .slot_free = on_slot_free,
	                                                      .catch_up = on_catch_up,
	                                                      .lease_ended = cache_end_lease,
	                                                      .defers_release = cache_defer_release,
	                                                      .context = fs });
	return 0;
}

int fs_mount(struct loop *loop, struct client *client, const struct mount_settings *settings,
             const char *path, void (*ready)(void *), void *context, struct fs **mounted,
             struct error *error)
{
	struct fs *fs = malloc(sizeof(*fs));
	int status;

	if (!fs)
		return fail(error, -ENOMEM, "out of memory");
	*fs = (struct fs){
		.loop = loop,
		.client = client,
		.settings = *settings,
		.device = -1,
		.uid = getuid(),
		.gid = getgid(),
		.ready = ready,
		.context = context,
	};
	fs->settings.kernel_flags = NULL;
	timer_init(&fs->watch, loop, pending_watch, fs);
	cache_init(fs);
	page_owners_init(fs);
	read_ahead_init(fs);
	loans_init(fs);
	library_log = &loop->log;
	fuse_set_log_func(log_for_library);

	status = start(fs, settings, path, error);
	if (status) {
		fs_unmount(fs);
		return status;
	}
	*mounted = fs;
	return 0;
}

void fs_unmount(struct fs *fs)
{
	if (!fs)
		return;
	lock_waits_end(fs);
	cache_free(fs);
	page_owners_free(fs);
	read_ahead_free(fs);
	loans_free(fs);
	timer_stop(&fs->watch);
	if (fs->poller.poll)
		LIST_REMOVE(&fs->poller, link);
	/* While /dev/fuse is open, unmounting could wait for a reply from us. */
	if (fs->device >= 0) {
		event_del(&fs->readable);
		close(fs->device);
	}
	if (fs->session) {
		fuse_session_unmount(fs->session);
		fuse_session_destroy(fs->session);
	}
	watches_free(fs);
	directories_free(fs);
	files_free(fs);
	appenders_free(fs);
	renames_free(fs);
	inodes_free(fs);
	free(fs);
}
