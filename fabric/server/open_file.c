#include "fabric/server/open_file.h"

#include "fabric/base/bytes.h"
#include "fabric/base/hash.h"
#include "fabric/base/memory.h"
#include "fabric/control/message.h"

#include <errno.h>

struct open_files {
	struct open_files_settings settings;
	struct open_file *by_node;
	size_t open_count;
	struct endpoint *endpoint; /* or NULL */
	bool takes_bounced;
	struct area bounce; /* mapped on first use, and for one connection */
};

struct open_file {
	struct open_files *files;
	struct node *node;
	struct buffer *buffer;
	struct buffer_user user;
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
			                    .user.recall = on_recall };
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
	if (!file->writers) {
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

/*
 * A reader is never told a key that can write. Where registrations pin memory, a client that has
 * the right to write gets the writing key for reading too, which spares a second registration.
 */
static enum access access_for(const struct open_file *file)
{
	const struct open_files_settings *settings = &file->files->settings;
	bool may_write = settings->may_write && buffer_traits(file->buffer)->writable;

	return file->writers || (may_write && settings->pinned) ? ACCESS_WRITE : ACCESS_READ;
}

/* Adds the start of `span` to the layout: as much of it as one key covers. */
static int add_extent(struct wire_layout *layout, struct endpoint *endpoint, struct span span,
                      enum access access, struct error *error)
{
	size_t count = layout->extent_count;
	struct wire_extent *extent = layout->extents;

	/* The array doubles whenever the count reaches a power of two. */
	if (!(count & (count - 1)) &&
	    !(extent = reallocarray(extent, MAX(2 * count, 1), sizeof(*extent))))
		return fail(error, -ENOMEM, "the peer is out of memory");
	layout->extents = extent;
	extent += layout->extent_count++;
	extent->size = MIN(span.size, endpoint_key_span(endpoint, span.area, span.memory));
	return endpoint_export(endpoint, span.area, span.memory, access, &extent->address,
	                       &extent->key, error);
}

/* Lists extents from `*from` towards `to`, as many as one message takes, and moves `*from`. */
static int list_extents(const struct open_file *file, uint64_t *from, uint64_t to,
                        struct wire_layout *layout, struct error *error)
{
	size_t key_bytes = 0;

	while (*from < to && layout->extent_count < LAYOUT_EXTENTS_MAX &&
	       key_bytes < MESSAGE_SIZE_MAX / 2) {
		struct span span = buffer_find(file->buffer, *from);
		int status;

		span.size = MIN(span.size, to - *from);
		status = add_extent(layout, file->files->endpoint, span, access_for(file), error);
		if (status)
			return status;
		key_bytes += HEX_SIZE(layout->extents[layout->extent_count - 1].key.size);
		*from += layout->extents[layout->extent_count - 1].size;
	}
	return 0;
}

static int list_bounce_buffer(const struct open_file *file, struct wire_layout *layout,
                              struct error *error)
{
	struct open_files *files = file->files;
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
	return add_extent(layout, files->endpoint,
	                  (struct span){ bounce, bounce->memory, bounce->size },
	                  files->settings.may_write ? ACCESS_WRITE : ACCESS_READ, error);
}

bool open_files_bounce(const struct open_files *files, const struct node *node)
{
	return files->endpoint && node_is_declared(node) &&
	       backing_is_bounced(buffer_backing(node_buffer(node)),
	                          endpoint_info(files->endpoint));
}

/* Fills in the extents, and sets `*end` to the offset that they reach. */
static int list_memory(const struct open_file *file, uint64_t to, struct wire_layout *layout,
                       uint64_t *end, struct error *error)
{
	const struct open_files *files = file->files;

	if (!open_files_bounce(files, file->node)) {
		int status;

		*end = layout->from;
		status = list_extents(file, end, to, layout, error);
		/* A provider that registers only on first use finds out only now that it cannot. */
		if (status != -EFAULT || !node_is_declared(file->node))
			return status;
		backing_set_bounced(buffer_backing(file->buffer), endpoint_info(files->endpoint));
		log_print(&files->settings.loop->log, LOG_WARNING,
		          "buffer %s is served through a bounce buffer: %s", node_name(file->node),
		          error->text);
	}
	*end = to;
	return list_bounce_buffer(file, layout, error);
}

int open_file_grant(struct open_file *file, uint64_t from, struct wire_layout *layout,
                    struct error *error)
{
	const struct buffer_traits *traits = buffer_traits(file->buffer);
	struct open_files *files = file->files;
	/* A reader is told nothing past the length, so that memory can go without a recall. */
	uint64_t to = (file->writers ? buffer_capacity : buffer_length)(file->buffer), end;
	int status;

	*layout = (struct wire_layout){
		.set = true,
		.length = buffer_length(file->buffer),
		.capacity = buffer_capacity(file->buffer),
		.from = file->user.granted ? MIN(from, to) : 0,
		.writable = file->writers,
		.fixed = traits->fixed,
		.may_shrink = traits->may_shrink,
	};
	/* A request that waited can outlive its connection. Its client ignores grant 0. */
	if (!files->endpoint)
		return 0;
	status = list_memory(file, to, layout, &end, error);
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
	buffer_grant(file->buffer, &file->user, file->writers ? end : 0);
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

void open_files_destroy(struct open_files *files)
{
	while (files && files->by_node)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		file_free(files->by_node);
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
