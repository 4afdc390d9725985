/* The public calls that expose a program's memory. */
#include "fabric/base/hash.h"
#include "fabric/base/thread.h"
#include "fabric/include/dmafs.h"
#include "fabric/library/forks.h"
#include "fabric/library/report.h"
#include "fabric/library/shared_loop.h"
#include "fabric/library/sized.h"
#include "fabric/server/server.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>
#include <unistd.h>

_Static_assert(DMAFS_EVENT_WRITTEN == BUFFER_WRITTEN && DMAFS_EVENT_SYNCED == BUFFER_SYNCED &&
                       DMAFS_EVENT_CLOSED == BUFFER_CLOSED,
               "events are passed on as they are");

struct dmafs_server {
	struct shared_loop shared;
	struct server *server;
	int event_fd;

	/* Its own lock, so that taking an event does not stop the transfers. */
	pthread_mutex_t events_mutex;
	struct dmafs_buffer *eventful; /* oldest first */
};

struct dmafs_buffer {
	struct dmafs_server *server;
	struct declared_buffer *buffer;
	size_t size;
	unsigned flags;
	void *context;
	bool *gone; /* where dmafs_withdraw() waits, or NULL */

	unsigned events; /* under events_mutex, as are the links */
	struct dmafs_buffer *prev, *next;
	char name[];
};

struct settings {
	struct fabric_settings fabric;
	struct server_settings server;
};

static const struct option_group groups[] = {
	{ fabric_options, offsetof(struct settings, fabric) },
	{ server_options, offsetof(struct settings, server) },
	{ 0 },
};

static int start(struct dmafs_server *server, struct settings *settings, struct error *error)
{
	int status = shared_loop_init(&server->shared, false, error);

	if (status)
		return status;
	server->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (server->event_fd < 0)
		return fail(error, -errno, "cannot make a descriptor for events: %m");
	settings->server.in_program = true;
	status = server_create(&server->shared.loop, &settings->fabric, &settings->server,
	                       &server->server, error);
	return status ?: forks_add(&server->shared, error) ?: shared_loop_start(&server->shared, error);
}

static void stop(struct dmafs_server *server)
{
	forks_remove(&server->shared);
	shared_loop_stop(&server->shared);
	server_destroy(server->server);
	shared_loop_destroy(&server->shared);
	if (server->event_fd >= 0)
		close(server->event_fd);
	pthread_mutex_destroy(&server->events_mutex);
	free(server);
}

int dmafs_server_start(const char *options, struct dmafs_server **server)
{
	struct dmafs_server *made = malloc(sizeof(*made));
	struct settings settings = { 0 };
	struct error error;
	int status;

	HOLD_FORKS;
	if (!made)
		return report_failure(-ENOMEM, "out of memory");
	status = read_options(groups, &settings, options);
	if (status) {
		free(made);
	} else {
		*made = (struct dmafs_server){ .event_fd = -1,
			                       .events_mutex = PTHREAD_MUTEX_INITIALIZER };
		status = report_status(start(made, &settings, &error), &error);
		if (status)
			stop(made);
		else
			*server = made;
	}
	options_free(groups, &settings);
	return status;
}

const char *dmafs_server_address(const struct dmafs_server *server)
{
	return server_address(server->server);
}

void dmafs_server_stop(struct dmafs_server *server)
{
	HOLD_FORKS;
	if (server && !server->shared.inherited)
		stop(server);
}

/* With events_mutex. The descriptor is readable exactly while the list is not empty. */
static unsigned take_events(struct dmafs_buffer *buffer)
{
	struct dmafs_server *server = buffer->server;
	unsigned events = buffer->events;

	if (!events)
		return 0;
	buffer->events = 0;
	DL_DELETE(server->eventful, buffer);
	if (!server->eventful)
		eventfd_read(server->event_fd, &(eventfd_t){ 0 });
	return events;
}

static void add_event(struct dmafs_buffer *buffer, unsigned event)
{
	struct dmafs_server *server = buffer->server;

	if (!server->eventful)
		eventfd_write(server->event_fd, 1);
	if (!buffer->events)
		DL_APPEND(server->eventful, buffer);
	buffer->events |= event;
}

static void on_event(void *owner, enum buffer_event event)
{
	struct dmafs_buffer *buffer = owner;

	pthread_mutex_lock(&buffer->server->events_mutex);
	if (event == BUFFER_GONE)
		take_events(buffer);
	else
		add_event(buffer, event);
	pthread_mutex_unlock(&buffer->server->events_mutex);
	if (event != BUFFER_GONE)
		return;
	if (buffer->gone)
		*buffer->gone = true;
	free(buffer);
}

int dmafs_server_event_fd(struct dmafs_server *server, int *fd)
{
	REFUSE_INHERITED(&server->shared);
	*fd = server->event_fd;
	return 0;
}

int dmafs_server_take_event(struct dmafs_server *server, struct dmafs_event *event)
{
	struct dmafs_event taken = { 0 };

	REFUSE_INHERITED(&server->shared);
	if (CHECK_SIZE(event))
		return -EINVAL;
	DEFER_CANCELLATION;
	pthread_mutex_lock(&server->events_mutex);
	taken.buffer = server->eventful;
	if (taken.buffer) {
		taken.context = taken.buffer->context;
		taken.events = take_events(taken.buffer);
	}
	pthread_mutex_unlock(&server->events_mutex);
	if (!taken.buffer)
		return report_failure(-EAGAIN, "there is no event");
	sized_store(event, &taken, sizeof(taken));
	return 0;
}

int dmafs_server_next_event(struct dmafs_server *server, struct dmafs_buffer **buffer,
                            unsigned *events)
{
	struct dmafs_event event = { .struct_size = sizeof(event) };
	int status = dmafs_server_take_event(server, &event);

	if (!status) {
		*buffer = event.buffer;
		*events = event.events;
	}
	return status;
}

static int check_exposure(const char *name, unsigned flags)
{
	if (!name)
		return report_failure(-EINVAL, "a buffer needs a name");
	if (flags & ~(DMAFS_WRITABLE | DMAFS_RESIZABLE | DMAFS_WRITE_EVENTS))
		return report_failure(-EINVAL, "buffer %s: the flags %#x are not all known to %s",
		                      name, flags, "libdmafs " DMAFS_VERSION);
	if ((flags & DMAFS_WRITE_EVENTS) && !(flags & DMAFS_WRITABLE))
		return report_failure(-EINVAL, "buffer %s: DMAFS_WRITE_EVENTS needs DMAFS_WRITABLE",
		                      name);
	return 0;
}

/* Adds their sizes to `*total`. */
static int check_pieces(const char *name, const struct iovec *pieces, size_t count, size_t *total)
{
	if (count && !pieces)
		return report_failure(-EINVAL, "buffer %s: the list of pieces is NULL", name);
	for (size_t i = 0; i < count; i++) {
		const void *memory = pieces[i].iov_base;
		size_t size = pieces[i].iov_len;

		if (size && (!memory || size > SSIZE_MAX - *total ||
		             size > UINTPTR_MAX - (uintptr_t)memory))
			return report_failure(-EINVAL, "buffer %s: %zu bytes at %p are not memory",
			                      name, size, memory);
		*total += size;
	}
	return 0;
}

int dmafs_expose_pieces(struct dmafs_server *server, const char *name, const struct iovec *pieces,
                        size_t count, unsigned flags, void *context, struct dmafs_buffer **buffer)
{
	size_t size = 0;
	int status = server->shared.inherited
	                     ? forks_refuse()
	                     : check_exposure(name, flags) ?: check_pieces(name, pieces, count, &size);
	struct dmafs_buffer *made = status ? NULL : malloc(sizeof(*made) + strlen(name) + 1);
	struct user_memory user = { .pieces = pieces,
		                    .count = count,
		                    .writable = flags & DMAFS_WRITABLE,
		                    .resizable = flags & DMAFS_RESIZABLE,
		                    .reports_writes = flags & DMAFS_WRITE_EVENTS,
		                    .notify = on_event,
		                    .owner = made };
	struct error error;

	if (!made)
		return status ? status : report_failure(-ENOMEM, "out of memory");
	*made = (struct dmafs_buffer){
		.server = server, .size = size, .flags = flags, .context = context
	};
	memcpy(made->name, name, strlen(name) + 1);
	shared_loop_enter(&server->shared);
	status = declared_add_user_memory(server_declared(server->server), name, &user,
	                                  &made->buffer, &error);
	/* Before any event can name it. */
	if (!status && buffer)
		*buffer = made;
	shared_loop_leave(&server->shared);
	if (status)
		free(made);
	return report_status(status, &error);
}

int dmafs_expose(struct dmafs_server *server, const char *name, void *memory, size_t size,
                 unsigned flags, struct dmafs_buffer **buffer)
{
	return dmafs_expose_pieces(server, name, &(struct iovec){ memory, size }, 1, flags, NULL,
	                           buffer);
}

int dmafs_withdraw(struct dmafs_buffer *buffer)
{
	struct shared_loop *shared = &buffer->server->shared;
	bool gone = false;

	REFUSE_INHERITED(shared);
	shared_loop_enter(shared);
	buffer->gone = &gone;
	declared_withdraw(buffer->buffer);
	shared_loop_wait(shared, is_set, &gone);
	shared_loop_leave(shared);
	return 0;
}

const char *dmafs_buffer_name(const struct dmafs_buffer *buffer)
{
	return buffer->name;
}

int dmafs_buffer_get_length(struct dmafs_buffer *buffer, size_t *length)
{
	REFUSE_INHERITED(&buffer->server->shared);
	shared_loop_enter(&buffer->server->shared);
	*length = declared_length(buffer->buffer);
	shared_loop_leave(&buffer->server->shared);
	return 0;
}

static bool is_idle(const void *buffer)
{
	return declared_is_idle(buffer);
}

int dmafs_buffer_set_length(struct dmafs_buffer *buffer, size_t length)
{
	struct shared_loop *shared = &buffer->server->shared;

	REFUSE_INHERITED(shared);
	if (!(buffer->flags & DMAFS_RESIZABLE))
		return report_failure(-EPERM,
		                      "the length is fixed: expose it with DMAFS_RESIZABLE");
	if (length > buffer->size)
		return report_failure(-EFBIG, "a length of %zu is more than the %zu bytes exposed",
		                      length, buffer->size);
	shared_loop_enter(shared);
	shared_loop_wait(shared, is_idle, buffer->buffer);
	declared_set_length(buffer->buffer, length);
	shared_loop_wait(shared, is_idle, buffer->buffer);
	shared_loop_leave(shared);
	return 0;
}

int dmafs_announce(struct dmafs_buffer *buffer)
{
	REFUSE_INHERITED(&buffer->server->shared);
	shared_loop_enter(&buffer->server->shared);
	generation_next(declared_generation(buffer->buffer));
	shared_loop_leave(&buffer->server->shared);
	return 0;
}

/*
 * A reader that has seen any of the stores that follow asks afterwards, and its question is handled
 * inside the loop, so after this.
 */
int dmafs_begin_update(struct dmafs_buffer *buffer)
{
	REFUSE_INHERITED(&buffer->server->shared);
	shared_loop_enter(&buffer->server->shared);
	declared_generation(buffer->buffer)->updating++;
	shared_loop_leave(&buffer->server->shared);
	return 0;
}

int dmafs_end_update(struct dmafs_buffer *buffer)
{
	bool ended;

	REFUSE_INHERITED(&buffer->server->shared);
	shared_loop_enter(&buffer->server->shared);
	ended = generation_end_update(declared_generation(buffer->buffer));
	shared_loop_leave(&buffer->server->shared);
	return ended ? 0 : report_failure(-EINVAL, "buffer %s: no update has begun", buffer->name);
}
