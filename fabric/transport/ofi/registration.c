/* Registrations, as the domain's mr_mode wants them. */
#include "fabric/transport/ofi/ofi.h"

#include "fabric/base/bytes.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define KEY_ATTEMPTS 8

static const uint64_t rights[] = {
	[ACCESS_LOCAL] = FI_READ | FI_WRITE,
	[ACCESS_SOURCE] = FI_WRITE,
	[ACCESS_READ] = FI_REMOTE_READ,
	[ACCESS_WRITE] = FI_REMOTE_READ | FI_REMOTE_WRITE,
};

/* Under FI_MR_PROV_KEY the provider ignores the key that we ask for. */
static int register_with_random_key(struct ofi_registration *registration)
{
	struct ofi_transport *transport = ofi_transport(registration->base.transport);
	size_t key_size = transport->info->domain_attr->mr_key_size;
	int status = -FI_ENOKEY;

	for (unsigned i = 0; i < KEY_ATTEMPTS && status == -FI_ENOKEY; i++) {
		uint64_t key;

		status = random_fill(&key, sizeof(key));
		if (status)
			return status;
		if (key_size && key_size < sizeof(key))
			key >>= 8 * (sizeof(key) - key_size);
		status = fi_mr_reg(transport->domain, registration->base.memory,
		                   registration->base.size, rights[registration->base.access], 0,
		                   key, 0, &registration->mr, NULL);
	}
	if (status)
		registration->mr = NULL;
	return status;
}

int ofi_add_registration(const struct registration *wanted, struct registration **added)
{
	struct ofi_registration *registration = calloc(1, sizeof(*registration));
	int status;

	if (!registration)
		return -ENOMEM;
	registration->base = *wanted;
	status = register_with_random_key(registration);
	if (!status &&
	    (ofi_transport(wanted->transport)->info->domain_attr->mr_mode & FI_MR_ENDPOINT)) {
		status = fi_mr_bind(registration->mr, &ofi_endpoint(wanted->endpoint)->ep->fid, 0);
		if (!status)
			status = fi_mr_enable(registration->mr);
	}
	if (status) {
		ofi_close_registration(&registration->base);
		return ofi_errno(status);
	}
	*added = &registration->base;
	return 0;
}

void ofi_close_registration(struct registration *base)
{
	struct ofi_registration *registration = (struct ofi_registration *)base;

	ofi_close(registration->mr);
	free(registration);
}

void ofi_export(const struct registration *base, const char *memory, uint64_t *address,
                struct blob *key)
{
	uint64_t packed = htobe64(fi_mr_key(((const struct ofi_registration *)base)->mr));

	*address = (uintptr_t)memory;
	if (!base->transport->info.uses_virtual_addressing)
		*address -= (uintptr_t)base->memory;
	key->size = sizeof(packed);
	memcpy(key->bytes, &packed, sizeof(packed));
}

int ofi_import_key(struct endpoint *endpoint UNUSED, const struct blob *packed, uint64_t *key)
{
	if (packed->size != sizeof(*key))
		return -EPROTO;
	memcpy(key, packed->bytes, sizeof(*key));
	*key = be64toh(*key);
	return 0;
}
