/*
 * Which registrations an area has.
 *
 * A key belongs to the whole domain, and works through any endpoint until its registration is
 * closed. Where registering is cheap each endpoint therefore gets its own, and its keys end with
 * it. Where registering pins memory, endpoints share one for reading and one for writing.
 */
#include "fabric/transport/driver.h"

#include "fabric/base/hash.h"

#include <errno.h>

/* How far from the area's start the piece that holds `memory` begins. */
static size_t piece_offset(const struct transport *transport, const struct area *area,
                           const char *memory)
{
	size_t offset = (size_t)(memory - area->memory);

	return transport->registration_max ? offset - offset % transport->registration_max : 0;
}

static size_t piece_size(const struct transport *transport, const struct area *area, size_t offset)
{
	return MIN(area->size - offset, transport->registration_max ?: SIZE_MAX);
}

int area_register(struct area *area, const char *memory, struct transport *transport,
                  struct endpoint *endpoint, enum access access, struct registration **found)
{
	size_t offset = piece_offset(transport, area, memory);
	struct registration wanted = {
		.transport = transport,
		.endpoint = transport->registers_per_endpoint ? endpoint : NULL,
		.area = area,
		.memory = area->memory + offset,
		.size = piece_size(transport, area, offset),
		.access = access,
	};
	struct registration *registration;
	int status;

	DL_FOREACH(area->registrations, registration) {
		if (registration->transport == transport && registration->memory == wanted.memory &&
		    registration->endpoint == wanted.endpoint && registration->access == access) {
			*found = registration;
			return 0;
		}
	}
	lane_pause(transport->lane);
	status = transport->driver->add_registration(&wanted, &registration);
	if (!status && wanted.endpoint)
		DL_APPEND2(wanted.endpoint->registrations, registration, endpoint_prev,
		           endpoint_next);
	lane_resume(transport->lane);
	if (status)
		return status;
	DL_APPEND(area->registrations, registration);
	*found = registration;
	return 0;
}

void registration_close(struct registration *registration)
{
	struct transport *transport = registration->transport;

	DL_DELETE(registration->area->registrations, registration);
	lane_pause(transport->lane);
	if (registration->endpoint)
		DL_DELETE2(registration->endpoint->registrations, registration, endpoint_prev,
		           endpoint_next);
	transport->driver->close_registration(registration);
	lane_resume(transport->lane);
}

void area_revoke(struct area *area)
{
	struct registration *registration, *next;

	DL_FOREACH_SAFE(area->registrations, registration, next)
		registration_close(registration);
}

static int explain(const struct transport *transport, const struct area *area, int status,
                   struct error *error)
{
	error_format(error, "cannot register %zu bytes with %s: %s", area->size,
	             transport->info.name, strerror(-status));
	return transport_explain(transport, status, error);
}

int transport_reserve(struct transport *transport, struct area *area, enum access access,
                      struct error *error)
{
	struct registration *registration;
	int status = 0;

	if (transport->registers_per_endpoint ||
	    (access == ACCESS_LOCAL && !transport->info.requires_local_mr))
		return 0;
	for (size_t at = 0; at < area->size && !status; at += piece_size(transport, area, at))
		status = area_register(area, area->memory + at, transport, NULL, access,
		                       &registration);
	return status ? explain(transport, area, status, error) : 0;
}

size_t endpoint_key_span(const struct endpoint *endpoint, const struct area *area,
                         const char *memory)
{
	size_t offset;

	if (!area)
		return MIN(LOOSE_SPAN, endpoint->transport->registration_max ?: SIZE_MAX);
	offset = piece_offset(endpoint->transport, area, memory);
	return offset + piece_size(endpoint->transport, area, offset) -
	       (size_t)(memory - area->memory);
}

int endpoint_export(struct endpoint *endpoint, struct area *area, const char *memory,
                    enum access access, uint64_t *address, struct blob *key, struct error *error)
{
	struct transport *transport = endpoint->transport;
	struct registration *registration;
	int status;

	if (endpoint->is_bundle)
		return bundle_export(endpoint, area, memory, access, address, key, error);
	status = area_register(area, memory, transport, endpoint, access, &registration);
	if (status)
		return explain(transport, area, status, error);
	transport->driver->export(registration, memory, address, key);
	return 0;
}
