/* Answers the ioctls of control.h and lending.h. */
#include "fs/control.h"

#include "fs/internal.h"

static void reply_generation(struct pending *pending, const struct result *result)
{
	handle_catch_up(pending->handle);
	fuse_reply_ioctl(pending->request, 0, &(uint64_t){ handle_seen(pending->handle) },
	                 sizeof(result->generation));
}

static void ask_generation(fuse_req_t request, struct handle *handle)
{
	struct waiter *waiter = pending_start(
		request, (struct pending){ .reply = reply_generation, .handle = handle });

	if (waiter)
		handle_watch(handle, 0, waiter);
}

static void reply_places(struct pending *pending, const struct result *result)
{
	struct places places = { .count = MIN(result->members.count, ARRAY_SIZE(places.items)) };

	for (size_t i = 0; i < places.count; i++) {
		const struct member_entry *member = &result->members.items[i];
		struct place_entry *item = &places.items[i];

		*item = (struct place_entry){ member->number, .bytes = member->used };
		snprintf(item->state, sizeof(item->state), "%s", member_state_name(member->state));
		snprintf(item->address, sizeof(item->address), "%s", member->address);
	}
	free(result->members.items);
	fuse_reply_ioctl(pending->request, 0, &places, sizeof(places));
}

static void ask_places(fuse_req_t request, const struct handle *handle, const struct places *asked)
{
	struct waiter *waiter = pending_start(request, (struct pending){ .reply = reply_places });

	if (waiter)
		peer_list_members(handle_peer(handle), handle_node(handle),
		                  MIN(asked->after, OFFSET_MAX), waiter);
}

static void on_ioctl(fuse_req_t request, fuse_ino_t id, unsigned command, void *argument UNUSED,
                     struct fuse_file_info *file, unsigned flags, const void *input,
                     size_t input_size, size_t output_size UNUSED)
{
	struct handle *handle = flags & FUSE_IOCTL_DIR ? NULL : handle_of(file);

	if (handle && command == IOCTL_GENERATION)
		ask_generation(request, handle);
	else if (handle && command == IOCTL_IS_FIXED)
		fuse_reply_ioctl(request, handle_is_fixed(handle), NULL, 0);
	else if (handle && command == IOCTL_PLACES && input_size == sizeof(struct places))
		ask_places(request, handle, input);
	else if (handle && command == IOCTL_LENDS)
		fuse_reply_ioctl(request, DMAFS_LENDS, NULL, 0);
	else if (handle && command == IOCTL_LEND && input_size == sizeof(struct loan_terms))
		loans_lend(request, inode_of(request, id), descriptor_of(file), input);
	else if (handle && command == IOCTL_DISMISS && input_size == sizeof(uint64_t))
		loans_dismiss(request, handle_peer(handle), *(const uint64_t *)input);
	else
		fuse_reply_err(request, ENOTTY);
}

void add_control_operations(struct fuse_lowlevel_ops *operations)
{
	operations->ioctl = on_ioctl;
}
