#include "fabric/client/foreign_link.h"

#include "fabric/client/link_kind.h"
#include "fabric/transport/probe.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define GRANT 1

struct foreign_link {
	struct link link;
	struct region_settings settings;
	struct probe probe;
	struct timer probe_deadline;
};

static struct foreign_link *foreign_of(const struct link *link)
{
	return (struct foreign_link *)link;
}

/* For a provider that runs over sockets, the address is a socket's. */
static union socket_address as_socket_address(const struct blob *address)
{
	union socket_address socket = { .v4.sin_family = AF_INET };

	if (address->size == sizeof(socket.v6) || address->size == sizeof(socket.v4))
		memcpy(&socket, address->bytes, address->size);
	return socket;
}

static struct blob packed_key(const struct region_settings *settings)
{
	struct blob key = { .size = sizeof(settings->key) };

	memcpy(key.bytes, &(uint64_t){ htobe64(settings->key) }, key.size);
	return key;
}

/* Nothing fences a region, so a write that was posted is never posted again. */
static void fail_link(struct link *link, int status, const char *why)
{
	link->settings.status->last_cause = status;
	link_go_down(link, status == -ETIMEDOUT ? status : -EIO, why);
}

static void describe_wait(const struct link *link UNUSED, struct error *error)
{
	error_format(error, "it does not answer: check its address and provider, and that its "
	                    "program reads its completion queue");
}

static void on_probe_deadline(void *link)
{
	struct error error;

	describe_wait(link, &error);
	fail_link(link, -ETIMEDOUT, error.text);
}

static void on_probed(void *context, int status)
{
	struct foreign_link *self = context;
	struct error error;

	timer_stop(&self->probe_deadline);
	if (!status) {
		link_ready(&self->link);
	} else if (self->probe.posted) {
		fail_link(&self->link, -EIO, "it refuses a read: check rkey, base and size");
	} else {
		error_format(&error, "a first transfer on %s failed: %s",
		             endpoint_info(self->link.endpoint)->name, strerror(-status));
		fail_link(&self->link, status, error.text);
	}
}

static void dial(struct link *link)
{
	struct foreign_link *self = foreign_of(link);
	const struct region_settings *settings = &self->settings;
	union socket_address remote = as_socket_address(&settings->address);
	union socket_address local = socket_source_for(&remote);
	/* Reading the last byte tries the key, the base and the size at once. */
	struct remote last = { .address = settings->base + settings->size - 1 };
	struct blob key = packed_key(settings);
	struct error error;
	int status = endpoint_open(link->own_transport, &local, (struct port_range){ 0 },
	                           &link->endpoint, &error);

	if (!status)
		status = endpoint_connect(link->endpoint, &settings->address, &remote, &error);
	if (!status && endpoint_import_key(link->endpoint, &key, &last.key))
		status = fail(&error, -EPROTO, "its provider takes no key of 64 bits");
	if (status) {
		fail_link(link, status, error.text);
		return;
	}
	probe_start(&self->probe, link->settings.loop, link->endpoint, last, 1, on_probed, self);
	timer_start(&self->probe_deadline, link->settings.timeout);
}

static void hang_up(struct link *link)
{
	if (!link->endpoint)
		return;
	endpoint_close(link->endpoint);
	probe_end(&foreign_of(link)->probe);
	timer_stop(&foreign_of(link)->probe_deadline);
	link_disconnected(link);
}

/* A region has no heartbeat, and is heard from only through its transfers. */
static bool ping(struct link *link)
{
	return link->transferring;
}

static void completed(struct link *link)
{
	link->silent_since = 0;
}

static int refuse(struct reply *reply, int status, const char *advice)
{
	reply->advice = advice;
	return status;
}

static int check_change(const struct region_settings *settings, bool write,
                        struct optional_number length, struct reply *reply)
{
	bool resizes = length.set && length.value != settings->size;

	if (!settings->writable && (write || resizes))
		return -EACCES;
	return resizes ? refuse(reply, -EPERM,
	                        "a region's length is fixed: write to it with dd conv=notrunc")
	               : 0;
}

/* `extent` is for the layout to point at. */
static int answer(const struct foreign_link *self, const struct request *request,
                  struct reply *reply, struct wire_extent *extent)
{
	const struct peer_status *known = self->link.settings.status;
	const struct region_settings *settings = &self->settings;
	struct wire_layout layout = { .set = true,
		                      .grant = GRANT,
		                      .length = settings->size,
		                      .capacity = settings->size,
		                      .writable = settings->writable,
		                      .fixed = true,
		                      .extent_count = 1,
		                      .extents = extent };

	*extent =
		(struct wire_extent){ settings->size, settings->base, .key = packed_key(settings) };
	switch (request->operation) {
	case OP_OPEN:
		reply->open.layout = layout;
		return check_change(settings, request->open.write,
		                    (struct optional_number){ request->open.truncate, 0 }, reply);
	case OP_MAP:
		reply->map.layout = layout;
		return 0;
	case OP_STAT:
		reply->attributes = known->root;
		return 0;
	case OP_SET:
		/* Times are accepted and dropped, since its mtime is always the present. */
		reply->attributes = known->root;
		if (request->set.mode.set || request->set.uid.set || request->set.gid.set)
			return check_change(settings, false, request->set.length, reply)
			               ?: refuse(reply, -EPERM,
			                         "a region has nobody to keep its mode and owner");
		return check_change(settings, false, request->set.length, reply);
	case OP_SPACE:
		reply->space.space = (struct optional_space){ true, known->space };
		return 0;
	case OP_SYNC:
		return 0;
	case OP_LOCK:
		return refuse(reply, -ENOLCK, "a region has nobody to keep locks");
	default:
		return -EOPNOTSUPP;
	}
}

static void send_request(struct link *link, const struct request *request)
{
	struct wire_extent extent;
	struct reply reply;

	if (!request->id)
		return;
	memset(&reply, 0, sizeof(reply));
	reply.operation = request->operation;
	reply.id = request->id;
	reply.status = answer(foreign_of(link), request, &reply, &extent);
	link->settings.events->reply(link->settings.peer, &reply);
}

static int init(struct link *link, const struct peer_settings *peer, struct error *error UNUSED)
{
	const struct region_settings *settings = peer->region;
	struct peer_status *status = link->settings.status;

	foreign_of(link)->settings = *settings;
	timer_init(&foreign_of(link)->probe_deadline, link->settings.loop, on_probe_deadline, link);
	status->root = (struct attributes){ .node = ROOT_NODE,
		                            .mode = S_IFREG | (settings->writable ? 0644 : 0444),
		                            .links = 1,
		                            .uid = OWNER_UNSET,
		                            .gid = OWNER_UNSET,
		                            .length = settings->size,
		                            .reserved = settings->size };
	status->space.bytes = settings->size;
	/* Its fabric address is not for status files. */
	snprintf(status->address.text, sizeof(status->address.text), "region");
	return 0;
}

static int open_link(struct link *link, struct error *error)
{
	const struct region_settings *settings = &foreign_of(link)->settings;
	bool six = as_socket_address(&settings->address).any.sa_family == AF_INET6;
	int status = network_exact(link->network, settings->provider, six ? AF_INET6 : AF_INET,
	                           &link->own_transport, error);

	return status ? fail(error, status, "region %s: %s", link->settings.status->name,
	                     error->text)
	              : 0;
}

static void do_nothing(struct link *link UNUSED)
{
}

static bool pass_identity(const struct link *link UNUSED, struct link *heir UNUSED)
{
	return false;
}

const struct link_kind foreign_link_kind = {
	.size = sizeof(struct foreign_link),
	.init = init,
	.open = open_link,
	.destroy = do_nothing,
	.dial = dial,
	.hang_up = hang_up,
	.describe_wait = describe_wait,
	.watch = do_nothing,
	.ping = ping,
	.completed = completed,
	.send = send_request,
	.lose_connection = fail_link,
	.pass_identity = pass_identity,
};
