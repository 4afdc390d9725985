#include "fabric/server/listener.h"

#include "fabric/base/descriptors.h"
#include "fabric/base/hash.h"

#include <errno.h>
#include <netdb.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define HANDSHAKES_MAX 1024
/* Strangers get at most this share of the process's descriptors, inverted. */
#define DESCRIPTOR_SHARE 8
/* A handshake has this long before it gives way to a newer one. */
#define HANDSHAKE_TIME_MIN (250 * MILLISECOND)

struct listener {
	struct listener_settings settings;
	int fd;
	/* Closed when descriptors run out, to accept a client and say so. Or -1. */
	int spare_fd;
	struct event acceptable;
	struct timer pause;
	struct handshake *handshakes; /* oldest first */
	size_t handshake_count;
	uint64_t last_logged;
};

struct handshake {
	struct listener *listener;
	struct stream *stream; /* NULL once it has been taken */
	struct address_text remote;
	uint64_t started;
	bool has_key;
	struct timer deadline;
	struct handshake *prev, *next;
};

/* Strangers must not be able to fill the log. */
static void log_refusal(struct listener *listener, const char *who, const char *why)
{
	if (clock_now() - listener->last_logged <= SECOND)
		return;
	listener->last_logged = clock_now();
	log_print(&listener->settings.loop->log, LOG_WARNING, "refused %s: %s", who, why);
}

/* `why` is NULL for nothing worth logging. */
static void end_handshake(struct handshake *handshake, const char *why)
{
	struct listener *listener = handshake->listener;

	if (why)
		log_refusal(listener, handshake->remote.text, why);
	stream_close(handshake->stream);
	timer_stop(&handshake->deadline);
	DL_DELETE(listener->handshakes, handshake);
	listener->handshake_count--;
	free(handshake);
	/* There is room for another, or will be once the stream's handler has returned. */
	timer_start(&listener->pause, 0);
}

static void on_secured(void *context)
{
	struct handshake *handshake = context;
	const struct listener_settings *settings = &handshake->listener->settings;

	handshake->has_key = true;
	settings->events->greet(settings->context, handshake->stream);
}

static void on_message(void *context, message_t *message)
{
	struct handshake *handshake = context;
	const struct listener_settings *settings = &handshake->listener->settings;
	struct error error;
	int status =
		settings->events->attach(settings->context, handshake->stream, message, &error);

	if (!status)
		handshake->stream = NULL;
	end_handshake(handshake, status ? error.text : NULL);
}

static void on_ended(void *context, int status, const char *why)
{
	end_handshake(context, status == -ECONNRESET ? NULL : why);
}

static void on_deadline(void *context)
{
	end_handshake(context, "its handshake took too long");
}

static void start_handshake(struct listener *listener, int fd)
{
	static const struct stream_handler handler = { on_message, on_ended };
	const struct listener_settings *settings = &listener->settings;
	union socket_address remote = socket_remote_address(fd);
	struct stream *stream = stream_accept(settings->loop, settings->tls, fd);
	struct handshake *handshake = stream ? malloc(sizeof(*handshake)) : NULL;

	if (!handshake) {
		log_refusal(listener, socket_address_format(&remote).text,
		            "the peer is out of memory");
		stream_close(stream);
		return;
	}
	*handshake = (struct handshake){ listener, stream, socket_address_format(&remote),
		                         .started = clock_now() };
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
	DL_APPEND(listener->handshakes, handshake);
	listener->handshake_count++;
	timer_init(&handshake->deadline, settings->loop, on_deadline, handshake);
	timer_start(&handshake->deadline, settings->timeout);
	stream_set_handler(stream, &handler, handshake);
	stream_when_secured(stream, on_secured);
}

/*
 * No more can be accepted now. Dropping the oldest that has shown no key lets a real client in
 * while strangers hold sockets open. If that has only just begun, the others wait in the kernel's
 * queue.
 */
static void make_room(struct listener *listener)
{
	struct handshake *oldest;

	DL_SEARCH_SCALAR(listener->handshakes, oldest, has_key, false);
	if (oldest && clock_now() - oldest->started >= HANDSHAKE_TIME_MIN) {
		end_handshake(oldest, "too many handshakes are under way");
		return;
	}
	/* The socket stays readable, and would spin the loop. */
	event_del(&listener->acceptable);
	timer_start(&listener->pause, HANDSHAKE_TIME_MIN);
}

static void resume_accepting(void *context)
{
	struct listener *listener = context;

	if (listener->spare_fd < 0)
		listener->spare_fd = eventfd(0, EFD_CLOEXEC);
	event_add(&listener->acceptable, NULL);
}

static int accept_one(struct listener *listener)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0 || (errno != EMFILE && errno != ENFILE) || listener->spare_fd < 0)
		return fd;
	close(listener->spare_fd);
	listener->spare_fd = -1;
	return accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void on_acceptable(evutil_socket_t listening UNUSED, short what UNUSED, void *context)
{
	struct listener *listener = context;
	struct error error;
	int fd;

	if (listener->handshake_count >=
	    MIN(HANDSHAKES_MAX, descriptors_limit() / DESCRIPTOR_SHARE + 1)) {
		make_room(listener);
		return;
	}
	fd = accept_one(listener);
	if (fd >= 0) {
		start_handshake(listener, fd);
	} else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
		error_format(&error, "cannot accept it: %m");
		descriptors_check(1, &error);
		error_format(&error, "the peer %s", error.text);
		log_refusal(listener, "a client for now", error.text);
		make_room(listener);
	}
}

static int start_listening(struct listener *listener, const struct address *address,
                           struct error *error)
{
	struct loop *loop = listener->settings.loop;
	struct resolution found;
	union socket_address *local = &found.addresses[0];

	resolve(address, false, &found);
	if (found.status) {
		resolve(address, true, &found);
		if (found.status)
			return fail(error, -EADDRNOTAVAIL, "cannot listen on %s: %s", address->host,
			            gai_strerror(found.status));
		if (socket_address_is_loopback(local))
			log_print(&loop->log, LOG_WARNING,
			          "%s resolves to loopback, which other hosts cannot reach: "
			          "to serve them, listen on 0.0.0.0",
			          address->host);
	}

	listener->fd = socket(local->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener->fd < 0 ||
	    setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(listener->fd, &local->any, socket_address_size(local)) ||
	    listen(listener->fd, SOMAXCONN) || (listener->spare_fd = eventfd(0, EFD_CLOEXEC)) < 0)
		return fail(error, -errno, "cannot listen on %s: %m", address_format(address).text);
	event_assign(&listener->acceptable, loop->base, listener->fd, EV_READ | EV_PERSIST,
	             on_acceptable, listener);
	return event_add(&listener->acceptable, NULL) ? fail(error, -ENOMEM, "out of memory") : 0;
}

int listener_create(const struct listener_settings *settings, const struct address *address,
                    struct listener **created, struct error *error)
{
	struct listener *listener = malloc(sizeof(*listener));
	int status;

	if (!listener)
		return fail(error, -ENOMEM, "out of memory");
	*listener = (struct listener){ .settings = *settings, .fd = -1, .spare_fd = -1 };
	timer_init(&listener->pause, settings->loop, resume_accepting, listener);
	status = start_listening(listener, address, error);
	if (status)
		listener_destroy(listener);
	else
		*created = listener;
	return status;
}

void listener_destroy(struct listener *listener)
{
	if (!listener)
		return;
	while (listener->handshakes)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		end_handshake(listener->handshakes, NULL);
	timer_stop(&listener->pause);
	if (event_initialized(&listener->acceptable))
		event_del(&listener->acceptable);
	if (listener->fd >= 0)
		socket_end(listener->fd);
	if (listener->spare_fd >= 0)
		close(listener->spare_fd);
	free(listener);
}

union socket_address listener_address(const struct listener *listener)
{
	return socket_local_address(listener->fd);
}
