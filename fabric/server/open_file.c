#include "fabric/server/open_file.h"

#include "fabric/base/hash.h"
#include "fabric/base/memory.h"
#include "fabric/volume/volume.h"

#include <errno.h>

struct open_files {
	struct open_files_settings settings;
	struct open_file *by_node;
	size_t open_count;
	uint64_t last_cookie;
	struct endpoint *endpoint; /* or NULL */
	bool takes_bounced;
	bool took_leave;
	struct area bounce; /* mapped on first use, and for one connection */
	struct visitor visitor;
};

struct open_file {
	struct open_files *files;
	struct node *node;
	struct buffer *buffer;
	struct buffer_user user;
	uint64_t cookie;
	uint32_t readers, writers;
	uint64_t grant;     /* numbers the layout, while `user` is granted */
	bool recalled;      /* the client has been asked to give that up */
	struct timer grace; /* runs while others wait for it */
	UT_hash_handle hh;
};

static struct open_file *file_of(struct buffer_user *user)
{
	return CONTAINER_OF(user, struct open_file, user);
}

static void cut_off(const struct open_file *file, const char *why)
{
	file->files->settings.events->cut_off(file->files->settings.session, why);
}

static void on_grace(void *context)
{
	const struct open_file *file = context;

	cut_off(file,
	        file->recalled ? "it did not answer a recall" : "it did not finish an append");
}

static void start_grace(struct open_file *file)
{
	const struct open_files_settings *settings = &file->files->settings;

	timer_ensure(&file->grace, settings->events->grace(settings->session));
}

static void on_recall(struct buffer_user *user)
{
	struct open_file *file = file_of(user);
	const struct open_files_settings *settings = &file->files->settings;

	if (file->recalled)
		return;
	file->recalled = true;
	start_grace(file);
	settings->events->recall(settings->session, node_id(file->node), file->grant);
}

bool open_file_await_append_lock(const struct open_file *file)
{
	struct buffer_user *appender = buffer_appender(file->buffer);

	if (appender)
		start_grace(file_of(appender));
	return appender;
}

void open_file_take_append_lock(struct open_file *file)
{
	if (file->user.granted)
		buffer_set_appender(file->buffer, &file->user);
}

void open_file_release_append_lock(struct open_file *file)
{
	if (buffer_appender(file->buffer) != &file->user)
		return;
	buffer_set_appender(file->buffer, NULL);
	if (!file->recalled)
		timer_stop(&file->grace);
}

static void revoke_grant(struct open_file *file, bool clean)
{
	if (!file->user.granted)
		return;
	open_file_release_append_lock(file);
	timer_stop(&file->grace);
	file->recalled = false;
	buffer_revoke(file->buffer, &file->user, clean);
}

void open_file_give_up_grant(struct open_file *file)
{
	if (file->recalled)
		revoke_grant(file, true);
}

bool open_file_has_grant(const struct open_file *file, uint64_t grant)
{
	return file->user.granted && file->grant == grant;
}

uint64_t open_file_reach(const struct open_file *file)
{
	return MAX(file->user.reach, buffer_length(file->buffer));
}

struct open_file *open_file_find(const struct open_files *files, const struct node *node)
{
	struct open_file *file;

	HASH_FIND_PTR(files->by_node, &node, file);
	return file;
}

struct open_file *open_file_open(struct open_files *files, struct node *node, bool write)
{
	struct open_file *file = open_file_find(files, node);

	if (!file) {
		file = malloc(sizeof(*file));
		if (!file)
			return NULL;
		*file = (struct open_file){ files, node, node_buffer(node),
			                    .user.recall = on_recall,
			                    .cookie = ++files->last_cookie };
		if (!hash_add(hh, files->by_node, &file->node, sizeof(void *), file)) {
			free(file);
			return NULL;
		}
		timer_init(&file->grace, files->settings.loop, on_grace, file);
		buffer_add_user(file->buffer, &file->user);
		node_get(node);
	}
	file->writers += write;
	file->readers += !write;
	files->open_count++;
	return file;
}

static void file_free(struct open_file *file)
{
	struct open_files *files = file->files;

	revoke_grant(file, true);
	lock_release_all(files->settings.locks, node_id(file->node));
	files->open_count -= file->readers + file->writers;
	HASH_DEL(files->by_node, file);
	buffer_remove_user(file->buffer, &file->user);
	node_put(file->node);
	free(file);
}

int open_file_close(struct open_file *file, bool write)
{
	if (!(write ? file->writers : file->readers))
		return -EBADF;
	file->writers -= write;
	file->readers -= !write;
	file->files->open_count--;
	if (write && !file->writers) {
		open_file_release_append_lock(file);
		buffer_end_writing(file->buffer, &file->user);
	}
	if (!file->writers && !file->readers)
		file_free(file);
	return 0;
}

struct node *open_file_node(const struct open_file *file)
{
	return file->node;
}

bool open_file_is_writable(const struct open_file *file)
{
	return file->writers;
}

struct open_file *open_files_next(const struct open_files *files, const struct open_file *last,
                                  uint64_t *cookie)
{
	struct open_file *file = last ? last->hh.next : files->by_node;

	while (file && file->cookie <= *cookie)
		file = file->hh.next;
	if (file)
		*cookie = file->cookie;
	return file;
}

void open_file_count(const struct open_file *file, uint64_t *readers, uint64_t *writers)
{
	*readers = file->readers;
	*writers = file->writers;
}

bool open_files_others_write(const struct open_files *files, const struct buffer *buffer)
{
	struct buffer_user *user;

	DL_FOREACH(buffer_users(buffer), user)
		if (file_of(user)->files != files && file_of(user)->writers)
			return true;
	return false;
}

uint64_t open_files_last_grant(const struct open_files *files)
{
	return *files->settings.last_grant;
}

/*
 * A reader is never told a key that can write. Where registrations pin memory, a client that has
 * the right to write gets the writing key for reading too, which spares a second registration.
 */
static enum access access_for(const struct open_files *files, const struct buffer *buffer,
                              bool write)
{
	bool may_write = files->settings.may_write && buffer_traits(buffer)->writable;

	return write || (may_write && files->settings.pinned) ? ACCESS_WRITE : ACCESS_READ;
}

int open_files_list_for_reading(const struct open_files *files, const struct node *node,
                                struct wire_layout *layout)
{
	const struct buffer *buffer = node_buffer(node);
	struct layout_keys keys = { files->endpoint, access_for(files, buffer, false),
		                    files->settings.volume };
	struct error ignored;

	if (!files->endpoint)
		return -ENOTCONN;
	return layout_list(layout, buffer_extents(buffer),
	                   (struct layout_range){ .read_ahead = true }, buffer_length(buffer), keys,
	                   &ignored);
}

static int list_bounce_buffer(const struct open_file *file, struct wire_layout *layout,
                              struct error *error)
{
	struct open_files *files = file->files;
	enum access access = files->settings.may_write ? ACCESS_WRITE : ACCESS_READ;
	struct area *bounce = &files->bounce;

	if (!files->takes_bounced)
		return fail(error, -EIO,
		            "%s cannot reach %s directly: upgrade this client, or use provider=tcp",
		            endpoint_info(files->endpoint)->name, node_name(file->node));
	if (!bounce->memory)
		*bounce =
			(struct area){ .memory = memory_map(BOUNCE_SIZE, 0), .size = BOUNCE_SIZE };
	if (!bounce->memory)
		return fail(error, -ENOMEM, "the peer is out of memory");
	layout->bounced = true;
	layout->extent_count = 0;
	return layout_add(layout,
	                  (struct piece){ .span = { bounce, bounce->memory, bounce->size } },
	                  (struct layout_keys){ files->endpoint, access, NULL }, error);
}

bool open_files_bounce(const struct open_files *files, const struct node *node)
{
	return files->endpoint && node_is_declared(node) &&
	       backing_is_bounced(buffer_backing(node_buffer(node)),
	                          endpoint_info(files->endpoint));
}

static int list_memory(const struct open_file *file, struct layout_range range, uint64_t limit,
                       struct wire_layout *layout, struct error *error)
{
	const struct open_files *files = file->files;

	if (!open_files_bounce(files, file->node)) {
		int status = layout_list(
			layout, buffer_extents(file->buffer), range, limit,
			(struct layout_keys){ files->endpoint,
		                              access_for(files, file->buffer, file->writers),
		                              files->settings.volume },
			error);

		/* A provider that registers only on first use finds out only now that it cannot. */
		if (status != -EFAULT || !node_is_declared(file->node))
			return status;
		backing_set_bounced(buffer_backing(file->buffer), endpoint_info(files->endpoint));
		backing_log_bounced(&files->settings.loop->log, node_name(file->node), error);
	}
	return list_bounce_buffer(file, layout, error);
}

/* How far a client that has been told this layout may write. */
static uint64_t reach_of(const struct wire_layout *layout)
{
	const struct wire_extent *last =
		layout->extent_count ? &layout->extents[layout->extent_count - 1] : NULL;

	if (!layout->writable || !last)
		return 0;
	return layout->bounced ? layout->capacity : last->offset + last->size;
}

int open_file_grant(struct open_file *file, struct layout_range range, struct wire_layout *layout,
                    struct error *error)
{
	const struct buffer_traits *traits = buffer_traits(file->buffer);
	const struct extents *extents = buffer_extents(file->buffer);
	struct open_files *files = file->files;
	bool sparse = files->settings.takes_holes && !node_is_declared(file->node);
	uint64_t length = buffer_length(file->buffer);
	uint64_t capacity = sparse ? OFFSET_MAX : extent_map_gap(&extents->all, length, OFFSET_MAX);
	/* A reader is told nothing past the length, so that memory can go without a recall. */
	uint64_t limit = file->writers ? capacity : length;
	int status;

	*layout = (struct wire_layout){
		.set = true,
		.sparse = sparse,
		.length = length,
		.capacity = capacity,
		.from = sparse || file->user.granted ? MIN(range.from, limit) : 0,
		.writable = file->writers,
		.fixed = traits->fixed,
		.may_shrink = traits->may_shrink,
	};
	layout->to = layout->from;
	/* A request that waited can outlive its connection. Its client ignores grant 0. */
	if (!files->endpoint)
		return 0;
	status = list_memory(file, range, limit, layout, error);
	if (status) {
		log_print(&files->settings.loop->log, LOG_ERR, "%s", error->text);
		layout->set = false;
		return status == -EIO ? status : -ENOMEM;
	}
	/* The owner hears of a bounced write when it is copied. */
	layout->watched = traits->tag && file->writers && !layout->bounced;
	if (layout->watched && endpoint_info(files->endpoint)->carries_tags)
		layout->tag = traits->tag;
	if (!file->user.granted)
		file->grant = ++*files->settings.last_grant;
	buffer_grant(file->buffer, &file->user, reach_of(layout),
	             file->writers || (!sparse && extents_are_preallocated(extents, 0, length)));
	layout->grant = file->grant;
	return 0;
}

int open_file_copy(struct open_file *file, uint64_t offset, uint64_t size, bool write)
{
	const struct area *bounce = &file->files->bounce;
	int status;

	if (write && !file->writers)
		return -EBADF;
	if (!bounce->memory || !node_is_declared(file->node) || size > bounce->size ||
	    offset + size > (write ? open_file_reach(file) : buffer_length(file->buffer)))
		return -EINVAL;
	status = backing_copy(buffer_backing(file->buffer), offset, bounce->memory, size, write);
	if (write)
		buffer_notify(file->buffer, BUFFER_WRITTEN);
	return status;
}

struct open_files *open_files_create(const struct open_files_settings *settings)
{
	struct open_files *files = calloc(1, sizeof(*files));

	if (files)
		files->settings = *settings;
	return files;
}

void open_files_take_leave(struct open_files *files)
{
	files->took_leave = true;
}

/* A client that goes without a word may have written to only one of two copies. */
void open_files_destroy(struct open_files *files)
{
	while (files && files->by_node) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		if (files->by_node->user.writes && !files->took_leave)
			buffer_doubt(files->by_node->buffer, 0, UINT64_MAX);
		file_free(files->by_node);
	}
	free(files);
}

size_t open_files_count(const struct open_files *files)
{
	return files->open_count;
}

void open_files_connect(struct open_files *files, struct endpoint *endpoint, bool takes_bounced)
{
	files->endpoint = endpoint;
	files->takes_bounced = takes_bounced;
}

void open_files_disconnect(struct open_files *files)
{
	files->endpoint = NULL;
	volume_dismiss(files->settings.volume, &files->visitor);
	area_revoke(&files->bounce);
	memory_unmap(files->bounce.memory, files->bounce.size);
	files->bounce.memory = NULL;
	for (struct open_file *file = files->by_node; file; file = file->hh.next)
		revoke_grant(file, false);
}

struct endpoint *open_files_endpoint(const struct open_files *files)
{
	return files->endpoint;
}

int open_files_visit(struct open_files *files, uint64_t number, struct visit_reply *reply,
                     struct error *error)
{
	if (!files->settings.volume)
		return -EINVAL;
	/* A request that waited can outlive its connection, and a pass must not. */
	return files->endpoint
	               ? volume_admit(files->settings.volume, &files->visitor, number, reply, error)
	               : -EINTR;
}

void open_files_close_everywhere(struct buffer *buffer)
{
	while (buffer_users(buffer))
		file_free(file_of(buffer_users(buffer)));
}

void open_files_cut_off_users(struct buffer *buffer, const char *why)
{
	struct buffer_user *user;

	DL_FOREACH(buffer_users(buffer), user)
		if (user->granted)
			cut_off(file_of(user), why);
}
