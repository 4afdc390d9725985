/*
 * A region: memory of a libfabric program that knows nothing of dmafs.
 *
 * It is a peer whose root is one file of fixed length. There is no control stream, so we answer
 * the calls here as a peer would, and the transfers run as for any other.
 */
#include "fabric/client/internal.h"

#include <endian.h>

#define GRANT 1

int foreign_init(struct peer *peer, const struct region_settings *settings, struct error *error)
{
	peer->foreign = malloc(sizeof(*peer->foreign));
	if (!peer->foreign)
		return fail(error, -ENOMEM, "out of memory");
	peer->foreign->settings = *settings;
	peer->status.root.mode = S_IFREG | (settings->writable ? 0644 : 0444);
	peer->status.root.links = 1;
	peer->status.root.length = peer->status.root.reserved = settings->size;
	peer->status.space.bytes = settings->size;
	/* Its fabric address is not for status files. */
	snprintf(peer->status.address.text, sizeof(peer->status.address.text), "region");
	return 0;
}

/* For a provider that runs over sockets, the address is a socket's. */
static union socket_address as_socket_address(const struct blob *address)
{
	union socket_address socket = { .v4.sin_family = AF_INET };

	if (address->size == sizeof(socket.v6) || address->size == sizeof(socket.v4))
		memcpy(&socket, address->bytes, address->size);
	return socket;
}

int foreign_open_transport(struct peer *peer, struct error *error)
{
	struct foreign *foreign = peer->foreign;
	bool six = as_socket_address(&foreign->settings.address).any.sa_family == AF_INET6;
	int status = network_exact(peer->client->network, foreign->settings.provider,
	                           six ? AF_INET6 : AF_INET, &foreign->transport, error);

	if (status)
		error_format(error, "region %s: %s", peer->status.name, error->text);
	return status;
}

static struct blob packed_key(const struct region_settings *settings)
{
	struct blob key = { .size = sizeof(settings->key) };

	memcpy(key.bytes, &(uint64_t){ htobe64(settings->key) }, key.size);
	return key;
}

int foreign_connect(struct connection *connection, struct error *error)
{
	const struct foreign *foreign = connection->peer->foreign;
	const struct region_settings *settings = &foreign->settings;
	union socket_address remote = as_socket_address(&settings->address);
	union socket_address local = socket_source_for(&remote);
	struct blob key = packed_key(settings);
	int status;

	connection->transport = foreign->transport;
	status = endpoint_open(connection->transport, &local, (struct port_range){ 0 },
	                       &connection->endpoint, error);
	if (!status)
		status = endpoint_connect(connection->endpoint, &settings->address, &remote, error);
	if (status)
		return status;
	/* Reading the last byte tries the key, the base and the size at once. */
	connection->guards.address = settings->base + settings->size - 1;
	status = endpoint_import_key(connection->endpoint, &key, &connection->guards.key);
	return status ? fail(error, status, "its provider takes no key of 64 bits") : 0;
}

static json_t *layout_of(const struct region_settings *settings)
{
	struct wire_extent extent = { settings->size, settings->base, packed_key(settings) };
	json_t *extents = json_pack("[o]", wire_extent_encode(&extent));
	json_t *layout = wire_layout_encode(&(struct layout){
		.grant = GRANT,
		.length = settings->size,
		.capacity = settings->size,
		.writable = settings->writable,
		.fixed = true,
		.extents = extents,
	});

	json_decref(extents);
	return layout;
}

static json_t *refusal(int status, const char *advice)
{
	return json_pack("{ssss*}", "error", wire_error_name(status), "message", advice);
}

static bool has(const json_t *request, const char *name)
{
	return json_object_get(request, name) && !json_is_false(json_object_get(request, name));
}

/* Times are accepted and dropped, since its mtime is always the present. */
static json_t *check_change(const struct region_settings *settings, const json_t *request)
{
	uint64_t length = has(request, "truncate") ? 0 : settings->size;

	wire_member_decode(request, "length", OFFSET_MAX, &length);
	if (!settings->writable && (has(request, "write") || length != settings->size))
		return refusal(-EACCES, NULL);
	if (length != settings->size)
		return refusal(-EPERM,
		               "a region's length is fixed: write to it with dd conv=notrunc");
	if (has(request, "mode") || has(request, "uid") || has(request, "gid"))
		return refusal(-EPERM, "a region has nobody to keep its mode and owner");
	return NULL;
}

json_t *foreign_answer(const struct peer *peer, const json_t *request)
{
	const struct region_settings *settings = &peer->foreign->settings;
	const char *operation = json_string_value(json_object_get(request, "op"));
	json_t *refused = check_change(settings, request);

	if (refused)
		return refused;
	if (!strcmp(operation, "open") || !strcmp(operation, "map"))
		return json_pack("{so}", "layout", layout_of(settings));
	if (!strcmp(operation, "stat") || !strcmp(operation, "set"))
		return json_pack("{so}", "attributes", wire_attributes_encode(&peer->status.root));
	if (!strcmp(operation, "space"))
		return json_pack("{so}", "space", wire_space_encode(&peer->status.space));
	if (!strcmp(operation, "sync"))
		return json_object();
	if (!strcmp(operation, "lock"))
		return refusal(-ENOLCK, "a region has nobody to keep locks");
	return refusal(-EOPNOTSUPP, NULL);
}
