#include "fabric/server/recorder.h"

/* A node's times are often the same, which this makes short. */
static void put_time(struct packer *record, struct timespec time, struct timespec before)
{
	pack_number(record, (uint64_t)(time.tv_sec ^ before.tv_sec));
	pack_number(record, (uint64_t)(time.tv_nsec ^ before.tv_nsec));
}

static void put_buffer(struct packer *record, struct buffer *buffer, bool whole)
{
	struct extents *extents = buffer_change_extents(buffer);
	uint64_t from = whole ? 0 : extents->changed_from,
		 to = whole ? UINT64_MAX : extents->changed_to;
	struct piece piece;

	pack_number(record, buffer_length(buffer));
	pack_number(record, buffer_generation(buffer)->value);
	pack_number(record, buffer_is_calm(buffer));
	pack_number(record, from);
	pack_number(record, to + 1);
	for (; from < to && (piece = extents_next(extents, from)).offset < to;
	     from = piece.offset + piece.span.size) {
		if (piece.preallocated)
			continue;
		pack_number(record, MIN(piece.span.size, to - piece.offset));
		pack_number(record, piece.offset);
		pack_number(record, (uintptr_t)piece.span.memory);
	}
	pack_number(record, 0);
	extents->changed_from = extents->changed_to = 0;
}

static void put_node(struct journal *journal, const struct node *node, bool whole, bool with_xattrs)
{
	struct packer *record = journal_begin(journal, RECORD_NODE);
	struct attributes attributes = node_attributes(node);

	pack_number(record, attributes.node);
	pack_number(record, attributes.mode);
	if (node_target(node))
		pack_text(record, node_target(node));
	else if (is_special_type(attributes.mode))
		pack_number(record, attributes.device);
	pack_number(record, attributes.uid);
	pack_number(record, attributes.gid);
	put_time(record, attributes.atime, (struct timespec){ 0 });
	put_time(record, attributes.mtime, attributes.atime);
	put_time(record, attributes.ctime, attributes.mtime);
	if (node_buffer(node))
		put_buffer(record, node_buffer(node), whole);
	pack_number(record, with_xattrs);
	for (const struct xattr *at = node_xattrs(node)->first; at && with_xattrs; at = at->next) {
		pack_text(record, at->name);
		pack_string(record, at->value.data, at->value.size);
	}
	journal_end(journal);
}

static void put_name(void *context, const struct entry *entry, const struct node *node)
{
	struct journal *journal = ((struct recorder *)context)->journal;
	struct packer *record = journal_begin(journal, RECORD_NAME);

	pack_number(record, node_id(entry->parent));
	pack_number(record, node ? node_id(node) : 0);
	pack_number(record, entry->cookie);
	pack_text(record, entry->name);
	journal_end(journal);
}

static void on_changed(void *recorder)
{
	journal_touch(((struct recorder *)recorder)->journal);
}

void recorder_start(struct recorder *recorder)
{
	tree_watch(recorder->tree, (struct tree_watcher){ on_changed, put_name, recorder });
}

void recorder_flush(struct recorder *recorder)
{
	const struct node *node;
	bool xattrs;

	while ((node = tree_take_changed(recorder->tree, &xattrs)))
		put_node(recorder->journal, node, false, xattrs);
}

/* A node with no name is recorded too, since it may be given one. */
bool recorder_sweep(struct recorder *recorder, bool first)
{
	const struct entry *entry = NULL;
	const struct node *node;

	if (first) {
		tree_rewind(recorder->tree);
		recorder->node = 0;
	}
	node = tree_current(recorder->tree);
	if (!node)
		return false;
	if (recorder->node != node_id(node)) {
		recorder->node = node_id(node);
		recorder->cookie = 0;
		if (!node_is_declared(node))
			put_node(recorder->journal, node, true, true);
	}
	if (node_directory(node))
		entry = directory_next(node_directory(node), recorder->cookie);
	if (entry && !node_is_declared(entry->node))
		put_name(recorder, entry, entry->node);
	if (entry)
		recorder->cookie = entry->cookie;
	else
		tree_advance(recorder->tree);
	return true;
}
