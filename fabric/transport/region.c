/*
 * Which registrations a region has.
 *
 * A key belongs to the whole domain, and works through any endpoint until its registration is
 * closed. Where registering is cheap each endpoint therefore gets its own, and its keys end with
 * it. Where registering pins memory, endpoints share one for reading and one for writing.
 */
#include "fabric/transport/driver.h"

#include "fabric/base/hash.h"

#include <errno.h>

/* How far from the region's start the piece that holds `memory` begins. */
static size_t piece_offset(const struct transport *transport, const struct region *region,
                           const char *memory)
{
	size_t offset = (size_t)(memory - region->memory);

	return transport->registration_max ? offset - offset % transport->registration_max : 0;
}

static size_t piece_size(const struct transport *transport, const struct region *region,
                         size_t offset)
{
	return MIN(region->size - offset, transport->registration_max ?: SIZE_MAX);
}

int region_register(struct region *region, const char *memory, struct transport *transport,
                    struct endpoint *endpoint, enum access access, struct registration **found)
{
	size_t offset = piece_offset(transport, region, memory);
	struct registration wanted = {
		.transport = transport,
		.endpoint = transport->registers_per_endpoint ? endpoint : NULL,
		.region = region,
		.memory = region->memory + offset,
		.size = piece_size(transport, region, offset),
		.access = access,
	};
	struct registration *registration;
	int status;

	DL_FOREACH(region->registrations, registration) {
		if (registration->transport == transport && registration->memory == wanted.memory &&
		    registration->endpoint == wanted.endpoint && registration->access == access) {
			*found = registration;
			return 0;
		}
	}
	status = transport->driver->add_registration(&wanted, &registration);
	if (status)
		return status;
	DL_APPEND(region->registrations, registration);
	if (wanted.endpoint)
		DL_APPEND2(wanted.endpoint->registrations, registration, endpoint_prev,
		           endpoint_next);
	*found = registration;
	return 0;
}

void registration_close(struct registration *registration)
{
	DL_DELETE(registration->region->registrations, registration);
	if (registration->endpoint)
		DL_DELETE2(registration->endpoint->registrations, registration, endpoint_prev,
		           endpoint_next);
	registration->transport->driver->close_registration(registration);
}

void region_revoke(struct region *region)
{
	struct registration *registration, *next;

	DL_FOREACH_SAFE(region->registrations, registration, next)
		registration_close(registration);
}

static int explain(const struct transport *transport, const struct region *region, int status,
                   struct error *error)
{
	error_format(error, "cannot register %zu bytes with %s: %s", region->size,
	             transport->info.name, strerror(-status));
	return transport_explain(transport, status, error);
}

int transport_reserve(struct transport *transport, struct region *region, enum access access,
                      struct error *error)
{
	struct registration *registration;
	int status = 0;

	if (transport->registers_per_endpoint ||
	    (access == ACCESS_LOCAL && !transport->info.requires_local_mr))
		return 0;
	for (size_t at = 0; at < region->size && !status; at += piece_size(transport, region, at))
		status = region_register(region, region->memory + at, transport, NULL, access,
		                         &registration);
	return status ? explain(transport, region, status, error) : 0;
}

size_t endpoint_key_span(const struct endpoint *endpoint, const struct region *region,
                         const char *memory)
{
	size_t offset = piece_offset(endpoint->transport, region, memory);

	return offset + piece_size(endpoint->transport, region, offset) -
	       (size_t)(memory - region->memory);
}

int endpoint_export(struct endpoint *endpoint, struct region *region, const char *memory,
                    enum access access, uint64_t *address, struct blob *key, struct error *error)
{
	struct transport *transport = endpoint->transport;
	struct registration *registration;
	int status = region_register(region, memory, transport, endpoint, access, &registration);

	if (status)
		return explain(transport, region, status, error);
	transport->driver->export(registration, memory, address, key);
	return 0;
}
