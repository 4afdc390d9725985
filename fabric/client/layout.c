/* Where an open file's bytes are, for as long as the peer lets us know. */
#include "fabric/client/internal.h"

/* 64 GiB in single pages. Past it, a peer is making us run out of memory. */
#define EXTENTS_MAX (1U << 24)

static void forget_extents(struct file *file)
{
	file->extent_count = 0;
	file->mapped = 0;
}

static int append_extent(struct file *file, uint64_t size, struct remote remote)
{
	struct mapped_extent *last =
		file->extent_count ? &file->extents[file->extent_count - 1] : NULL;

	if (last && last->remote.key == remote.key &&
	    last->remote.address + last->size == remote.address) {
		last->size += size;
	} else {
		if (file->extent_count == file->extent_capacity) {
			size_t capacity = 2 * file->extent_capacity + 1;
			struct mapped_extent *extents =
				capacity > EXTENTS_MAX
					? NULL
					: reallocarray(file->extents, capacity, sizeof(*extents));

			if (!extents)
				return -ENOMEM;
			file->extents = extents;
			file->extent_capacity = capacity;
		}
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no array, no capacity */
		file->extents[file->extent_count++] =
			(struct mapped_extent){ file->mapped, size, remote };
	}
	file->mapped += size;
	return 0;
}

/* Under one grant the peer's extents only grow, so we add those that continue ours. */
static int add_extents(struct file *file, const struct layout *layout)
{
	uint64_t offset = layout->from;
	const json_t *item;
	size_t index;

	json_array_foreach(layout->extents, index, item) {
		struct wire_extent extent;
		struct remote remote;
		uint64_t known = file->mapped - offset;
		int status;

		if (wire_extent_decode(item, &extent) || extent.size > layout->capacity - offset)
			return -EPROTO;
		if (offset <= file->mapped && extent.size > known) {
			remote.address = extent.address + known;
			status = endpoint_import_key(file->peer->connection->endpoint, &extent.key,
			                             &remote.key);
			if (!status)
				status = append_extent(file, extent.size - known, remote);
			if (status)
				return status;
		}
		offset += extent.size;
	}
	return 0;
}

int layout_accept(struct file *file, const struct call *call, const struct layout *layout)
{
	int status;

	file->fixed = layout->fixed;
	/* Its keys may have ended with the connection that the call was made on. */
	if (call->connection != file->peer->connections || !layout->grant)
		return 0;
	if (layout->grant != file->grant || (layout->writable && !file->writable))
		forget_extents(file);
	file->grant = layout->grant;
	file->length = layout->length;
	file->writable = layout->writable;
	file->fragile = layout->fragile;
	file->watched = layout->watched;
	file->tag = layout->tag;
	status = add_extents(file, layout);
	if (!file->writers)
		layout_end_writing(file);
	return status;
}

uint64_t layout_find(const struct file *file, uint64_t offset, struct remote *remote)
{
	size_t low = 0, high = file->extent_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct mapped_extent *extent = &file->extents[middle];

		if (offset < extent->offset) {
			high = middle;
		} else if (offset - extent->offset >= extent->size) {
			low = middle + 1;
		} else {
			*remote = extent->remote;
			remote->address += offset - extent->offset;
			return extent->size - (offset - extent->offset);
		}
	}
	return 0;
}

void layout_end_writing(struct file *file)
{
	file->writable = false;
	while (file->mapped > file->length) {
		struct mapped_extent *last = &file->extents[file->extent_count - 1];
		uint64_t cut = MIN(last->size, file->mapped - file->length);

		last->size -= cut;
		file->mapped -= cut;
		file->extent_count -= !last->size;
	}
}

void layouts_void(struct peer *peer)
{
	for (struct file *file = peer->files; file; file = file->hh.next) {
		file->grant = file->recalled = 0;
		forget_extents(file);
	}
}

static void give_up_grant(struct peer *peer, uint64_t node, uint64_t grant)
{
	peer_notify(peer, json_pack("{sssIsI}", "op", "recalled", NODE(node), "grant",
	                            (json_int_t)grant));
}

void layout_answer_recall(struct file *file)
{
	if (!file->recalled || file->transferring)
		return;
	files_report_modified(file->peer);
	give_up_grant(file->peer, file->node, file->recalled);
	file->recalled = 0;
}

/* Ios that have begun to transfer finish with the old extents. The others ask again. */
int layout_recall(struct peer *peer, const json_t *message)
{
	uint64_t node, grant;
	struct file *file;

	if (wire_member_decode(message, "node", OFFSET_MAX, &node) ||
	    wire_member_decode(message, "grant", OFFSET_MAX, &grant))
		return -EPROTO;
	loop_expect_event(peer->client->loop);
	HASH_FIND(hh, peer->files, &node, sizeof(node), file);
	if (file) {
		file->grant = 0;
		file->recalled = grant;
		layout_answer_recall(file);
	} else {
		give_up_grant(peer, node, grant);
	}
	return 0;
}
