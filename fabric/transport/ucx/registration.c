/* Mapped memory, and its keys: packed at the target, and unpacked for one endpoint. */
#include "fabric/transport/ucx/ucx.h"

#include "fabric/base/hash.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LOCAL_RIGHTS (UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE)

/* UCX 1.13 grants every right, whichever are asked for. */
static const unsigned rights[] = {
	[ACCESS_LOCAL] = LOCAL_RIGHTS,
	[ACCESS_SOURCE] = UCP_MEM_MAP_PROT_LOCAL_READ,
	[ACCESS_READ] = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ,
	[ACCESS_WRITE] =
		LOCAL_RIGHTS | UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE,
};

/* Each open tells a key again, so an endpoint keeps those that it has seen. */
struct ucx_key {
	ucp_rkey_h handle;
	UT_hash_handle hh;
	uint8_t packed[];
};

int ucx_add_registration(const struct registration *wanted, struct registration **added)
{
	const ucp_mem_map_params_t parameters = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
		              UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
		.address = wanted->area->memory,
		.length = wanted->area->size,
		.prot = rights[wanted->access],
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
	struct ucx_registration *registration = calloc(1, sizeof(*registration));
	ucs_status_t status;

	if (!registration)
		return -ENOMEM;
	registration->base = *wanted;
	registration->context = wanted->endpoint ? ucx_endpoint(wanted->endpoint)->context
	                                         : ucx_transport(wanted->transport)->context;
	status = ucp.mem_map(registration->context, &parameters, &registration->handle);
	if (status) {
		free(registration);
		return ucx_errno(status);
	}
	if (wanted->access >= ACCESS_READ)
		status = ucp.rkey_pack(registration->context, registration->handle,
		                       &registration->key, &registration->key_size);
	if (!status && registration->key_size > sizeof(((struct blob *)0)->bytes))
		status = UCS_ERR_EXCEEDS_LIMIT;
	if (status)
		ucx_close_registration(&registration->base);
	else
		*added = &registration->base;
	return ucx_errno(status);
}

void ucx_close_registration(struct registration *base)
{
	struct ucx_registration *registration = (struct ucx_registration *)base;

	if (registration->key)
		ucp.rkey_buffer_release(registration->key);
	ucp.mem_unmap(registration->context, registration->handle);
	free(registration);
}

void ucx_export(const struct registration *base, const char *memory, uint64_t *address,
                struct blob *key)
{
	const struct ucx_registration *registration = (const struct ucx_registration *)base;

	*address = (uintptr_t)memory;
	key->size = registration->key_size;
	memcpy(key->bytes, registration->key, key->size);
}

static int unpack(struct ucx_endpoint *endpoint, const struct blob *packed, struct ucx_key **added)
{
	struct ucx_key *key = malloc(sizeof(*key) + packed->size);

	if (!key)
		return -ENOMEM;
	memcpy(key->packed, packed->bytes, packed->size);
	if (ucp.ep_rkey_unpack(endpoint->ep, packed->bytes, &key->handle)) {
		free(key);
		return -EPROTO;
	}
	if (!hash_add(hh, endpoint->keys, key->packed, packed->size, key)) {
		ucp.rkey_destroy(key->handle);
		free(key);
		return -ENOMEM;
	}
	*added = key;
	return 0;
}

int ucx_import_key(struct endpoint *base, const struct blob *packed, uint64_t *key)
{
	struct ucx_endpoint *endpoint = ucx_endpoint(base);
	struct ucx_key *found;
	int status = 0;

	/* UCX takes no size with a key. Each starts with a 64-bit map of memory domains. */
	if (packed->size < sizeof(uint64_t))
		return -EPROTO;
	/* A failed endpoint posts nothing, and its lanes, which unpacking looks at, are gone. */
	*key = 0;
	if (endpoint->failure)
		return 0;
	HASH_FIND(hh, endpoint->keys, packed->bytes, packed->size, found);
	if (!found)
		status = unpack(endpoint, packed, &found);
	if (!status)
		*key = (uintptr_t)found->handle;
	return status;
}

void ucx_forget_keys(struct ucx_endpoint *endpoint)
{
	struct ucx_key *key = endpoint->keys, *next;

	HASH_CLEAR(hh, endpoint->keys);
	for (; key; key = next) {
		next = key->hh.next;
		ucp.rkey_destroy(key->handle);
		free(key);
	}
}
