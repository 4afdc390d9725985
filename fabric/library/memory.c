/* The memory that a program has registered for its transfers. */
#include "fabric/library/client.h"

#include <search.h>

/* Two that overlap count as the same. None is empty. */
static int compare(const void *one, const void *other)
{
	const struct area *left = one, *right = other;
	uintptr_t left_start = (uintptr_t)left->memory, right_start = (uintptr_t)right->memory;

	if (left_start < right_start)
		return right_start - left_start >= left->size ? -1 : 0;
	return left_start - right_start >= right->size;
}

static struct registered *find_overlap(struct dmafs_client *client, const void *memory, size_t size)
{
	struct registered *const *found =
		tfind(&(struct area){ (char *)memory, size, NULL }, &client->registered, compare);

	return found ? *found : NULL;
}

struct registered *registered_find(struct dmafs_client *client, const void *memory, size_t size)
{
	struct registered *found = find_overlap(client, memory, 1);

	if (found && size <= found->area.size - ((uintptr_t)memory - (uintptr_t)found->area.memory))
		return found;
	return NULL;
}

static void registered_free(void *item)
{
	struct registered *registered = item;

	area_revoke(&registered->area);
	free(registered);
}

void registered_free_all(struct dmafs_client *client)
{
	tdestroy(client->registered, registered_free);
}

static int add(struct dmafs_client *client, void *memory, size_t size, struct error *error)
{
	struct registered *made;
	int status;

	if (!memory || !size || size > UINTPTR_MAX - (uintptr_t)memory)
		return fail(error, -EINVAL, "%zu bytes at %p are not memory to register", size,
		            memory);
	if (find_overlap(client, memory, size))
		return fail(error, -EEXIST, "some of the %zu bytes at %p are registered already",
		            size, memory);
	made = malloc(sizeof(*made));
	if (!made)
		return fail(error, -ENOMEM, "out of memory");
	*made = (struct registered){ .area = { .memory = memory, .size = size } };
	status = client_reserve(client->client, &made->area, error);
	if (!status && !tsearch(made, &client->registered, compare))
		status = fail(error, -ENOMEM, "out of memory");
	if (status)
		registered_free(made);
	return status;
}

int dmafs_register(struct dmafs_client *client, void *memory, size_t size)
{
	struct error error;
	int status;

	REFUSE_INHERITED(&client->shared);
	shared_loop_enter(&client->shared);
	status = add(client, memory, size, &error);
	shared_loop_leave(&client->shared);
	return report_status(status, &error);
}

int dmafs_unregister(struct dmafs_client *client, void *memory)
{
	struct registered *found;
	int status = 0;

	REFUSE_INHERITED(&client->shared);
	shared_loop_enter(&client->shared);
	found = find_overlap(client, memory, 1);
	if (!found || found->area.memory != memory) {
		status = report_failure(-ENOENT, "no registration starts at %p", memory);
	} else if (found->users) {
		status = report_failure(-EBUSY, "a transfer is using the memory at %p", memory);
	} else {
		tdelete(found, &client->registered, compare);
		registered_free(found);
	}
	shared_loop_leave(&client->shared);
	return status;
}
