/* The mount itself. */
#include "fs/internal.h"

#include "fabric/base/descriptors.h"

#include <fcntl.h>

#include <unistd.h>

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

static void on_state_changed(void *fs, struct peer *peer)
{
	loans_end_guests(fs, peer);
	watches_resume(fs, peer);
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
	if (fs->device < 0 || fcntl(fs->device, F_SETFL, O_NONBLOCK) || requests_start(fs))
		return fail(error, -EIO, "cannot wait on /dev/fuse: %m");
	client_set_events(fs->client, (struct client_events){ .state_changed = on_state_changed,
	                                                      .slot_free = requests_resume,
	                                                      .catch_up = requests_catch_up,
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
		fs_stop(fs);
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
	requests_free(fs);
	/* While /dev/fuse is open, unmounting could wait for a reply from us. */
	if (fs->device >= 0)
		close(fs->device);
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
