/* Memory regions. tcp enforces their bounds and rights. */
#include "tests/strict/double/double.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_mapped(char *memory, size_t size)
{
	size_t lead = (uintptr_t)memory % (size_t)getpagesize();

	return !msync(memory - lead, size + lead, MS_ASYNC);
}

static void record(const struct registration *registration, uint64_t key, unsigned state)
{
	const struct endpoint *endpoint = registration->endpoint;

	record_key(registration->domain->card, key,
	           &(struct key_record){ state, endpoint ? endpoint->address.endpoint : 0,
	                                 (uintptr_t)registration->memory, registration->size });
}

static uint64_t effective_rights(const struct registration *registration)
{
	const struct domain *domain = registration->domain;
	const char *cache = getenv("FI_MR_CACHE_MAX_COUNT");

	if (domain->model->caches_keys && (domain->mr_mode & FI_MR_PROV_KEY) &&
	    (!cache || strcmp(cache, "0") != 0))
		return REMOTE_ACCESS;
	if (domain->model->is_efa && model_release() < 205)
		return REMOTE_ACCESS;
	return registration->access & REMOTE_ACCESS;
}

static int enable(struct registration *registration)
{
	registration->fid.key = registration->key;
	if (!(registration->access & REMOTE_ACCESS))
		return 0;
	record(registration, registration->key, KEY_ENABLED);
	return fi_mr_reg(registration->domain->tcp, registration->memory, registration->size,
	                 effective_rights(registration), 0, registration->key, 0,
	                 &registration->tcp, NULL);
}

static int close_registration(struct fid *fid)
{
	struct registration *registration = (struct registration *)fid;
	struct domain *domain = registration->domain;

	require(is_mapped(registration->memory, registration->size),
	        "memory is unmapped before its registration is closed");
	object_close(&registration->object);
	if (registration->tcp)
		fi_close(&registration->tcp->fid);
	if (registration->access & REMOTE_ACCESS) {
		forget_key(domain->card, registration->key);
		forget_key(domain->card, registration->requested_key);
	}
	DL_DELETE(domain->registrations, registration);
	free(registration);
	return 0;
}

static int bind_to(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct registration *registration = (struct registration *)fid;

	require(registration->domain->mr_mode & FI_MR_ENDPOINT,
	        "a registration is bound without FI_MR_ENDPOINT");
	require(other->fclass == FI_CLASS_EP && !flags && !registration->endpoint &&
	                ((struct endpoint *)other)->enabled,
	        "a registration must be bound once, to an enabled endpoint");
	registration->endpoint = (struct endpoint *)other;
	object_use(&registration->object, &registration->endpoint->object);
	return 0;
}

static int control(struct fid *fid, int command, void *argument UNUSED)
{
	struct registration *registration = (struct registration *)fid;

	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	require(registration->endpoint, "a registration is enabled before it is bound");
	return enable(registration);
}

static bool is_taken(const struct domain *domain, uint64_t key)
{
	const struct registration *other;

	DL_FOREACH(domain->registrations, other)
		if (other->key == key)
			break;
	return other;
}

static int add(struct fid *fid, const void *memory, size_t size, uint64_t access, uint64_t offset,
               uint64_t requested_key, uint64_t flags, struct fid_mr **added, void *context)
{
	static struct fi_ops base = {
		.size = sizeof(base),
		.close = close_registration,
		.bind = bind_to,
		.control = control,
	};
	struct domain *domain = (struct domain *)fid;
	bool chooses = domain->mr_mode & FI_MR_PROV_KEY;
	struct registration *registration;

	require(!offset && !flags, "only plain registrations are modelled");
	require(size && is_mapped((char *)memory, size), "a registration covers no memory");
	if (domain->model->is_efa)
		efa_check_registration(size);
	require(chooses || requested_key <= UINT32_MAX, "a requested key is over mr_key_size");
	if (is_broken("registration") && (access & REMOTE_ACCESS) && size % 2)
		return -EFAULT;
	if (!chooses && is_taken(domain, requested_key))
		return -FI_ENOKEY;

	registration = allocate(sizeof(*registration));
	*registration = (struct registration){
		.fid = { { FI_CLASS_MR, context, &base },
		         registration,
		         chooses ? FI_KEY_NOTAVAIL : requested_key },
		.domain = domain,
		.memory = (char *)memory,
		.size = size,
		.access = access,
		.requested_key = requested_key,
		.key = chooses ? domain->next_key++ : requested_key,
	};
	object_open(&registration->object, "registration", &domain->object);
	DL_APPEND(domain->registrations, registration);
	if (access & REMOTE_ACCESS)
		record(registration, requested_key, chooses ? KEY_ONLY_REQUESTED : KEY_DISABLED);
	if (!(domain->mr_mode & FI_MR_ENDPOINT))
		require(!enable(registration), "tcp refuses a registration");
	*added = &registration->fid;
	return 0;
}

struct fi_ops_mr registration_ops = { .size = sizeof(registration_ops), .reg = add };
