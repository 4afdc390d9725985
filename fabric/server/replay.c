/*
 * A sweep records nodes and names in no useful order, and a node's end is not recorded at all. So
 * we first make every node, then follow the names from the root, and fill in only the nodes that
 * have one.
 */
#include "fabric/server/replay.h"

#include "fabric/base/memory.h"
#include "fabric/base/text.h"
#include "fabric/server/names.h"

#include <limits.h>

/* The start of a node's record, which never changes but for the permissions. */
static uint64_t get_identity(struct unpacker *record, struct new_entry *entry,
                             char target[PATH_MAX])
{
	uint64_t id = unpack_number(record, OFFSET_MAX);

	*entry = (struct new_entry){ .mode = (uint32_t)unpack_number(record, S_IFMT | ALLPERMS),
		                     .target = target };
	if (S_ISLNK(entry->mode))
		unpack_text(record, target, PATH_MAX);
	else if (is_special_type(entry->mode))
		entry->device = (uint32_t)unpack_number(record, UINT32_MAX);
	else if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode))
		unpacker_fail(record);
	return id;
}

static void make_node(void *tree, struct unpacker *record)
{
	char target[PATH_MAX];
	struct new_entry entry;
	uint64_t id = get_identity(record, &entry, target);
	const struct node *node = record->failed || !id ? NULL : tree_find(tree, id) ?: node_new_as(tree, id, &entry);

	if (!node || (node_mode(node) ^ entry.mode) & S_IFMT)
		unpacker_fail(record);
}

/* The node does not know of the entry yet. One that ended before the sweep reached it is unknown.
 */
static void take_name(void *tree, struct unpacker *record)
{
	struct node *parent = tree_find(tree, unpack_number(record, OFFSET_MAX));
	struct node *node = tree_find(tree, unpack_number(record, OFFSET_MAX));
	struct directory *directory = parent ? node_directory(parent) : NULL;
	uint64_t cookie = unpack_number(record, OFFSET_MAX);
	char name[NAME_MAX + 1];
	struct entry *entry;

	unpack_text(record, name, sizeof(name));
	if (name_check(name))
		unpacker_fail(record);
	if (!directory || record->failed)
		return;
	entry = directory_find(directory, name);
	if (!entry && node && !(entry = directory_add(directory, name)))
		unpacker_fail(record);
	if (entry) {
		entry->cookie = cookie;
		entry->parent = parent;
		entry->node = node;
	}
}

/* Cookies are kept, since a listing may go on from one that the last head gave. */
static bool order_directories(struct tree *tree)
{
	bool sound = true;

	for (tree_rewind(tree); tree_current(tree); tree_advance(tree))
		if (node_directory(tree_current(tree)))
			sound &= directory_restore(node_directory(tree_current(tree)));
	return sound;
}

static bool attach_all(struct node *root)
{
	struct node *directory = root;
	uint64_t cookie = 0;

	for (;;) {
		struct entry *entry = directory_next(node_directory(directory), cookie);

		if (!entry && directory == root)
			return true;
		if (!entry) {
			cookie = node_names(directory)->first->cookie;
			directory = node_parent(directory);
			continue;
		}
		if (entry->node == root ||
		    (node_directory(entry->node) && node_parent(entry->node)))
			return false;
		entry_attach(entry, entry->node);
		cookie = node_directory(entry->node) ? 0 : entry->cookie;
		directory = node_directory(entry->node) ? entry->node : directory;
	}
}

/* Giving up the reference that each was made with frees those that have no name. */
static void drop_nameless(struct tree *tree)
{
	struct node *node;

	for (tree_rewind(tree); (node = tree_current(tree));) {
		tree_advance(tree);
		if (node != tree_root(tree))
			node_put(node);
	}
}

static struct timespec get_time(struct unpacker *record, struct timespec before)
{
	before.tv_sec ^= (time_t)unpack_number(record, UINT64_MAX);
	before.tv_nsec ^= (long)unpack_number(record, INT32_MAX);
	if (before.tv_nsec >= (long)SECOND)
		unpacker_fail(record);
	return before;
}

static void get_buffer(struct unpacker *record, struct buffer *buffer)
{
	struct extents *extents = buffer_change_extents(buffer);
	uint64_t length = unpack_number(record, OFFSET_MAX), from, to, size;

	generation_raise(buffer_generation(buffer), unpack_number(record, OFFSET_MAX));
	buffer_restore(buffer, length, unpack_number(record, 1));
	from = unpack_number(record, OFFSET_MAX);
	to = unpack_number(record, UINT64_MAX) - 1;
	if (extents_forget(extents, from, to))
		unpacker_fail(record);
	while ((size = unpack_number(record, OFFSET_MAX))) {
		uint64_t offset = unpack_number(record, OFFSET_MAX);
		uint64_t address = unpack_number(record, OFFSET_MAX);

		if (offset < from || offset + size > to ||
		    (offset | size | address) % page_size() ||
		    extents_restore(extents, offset,
		                    (struct span){ NULL, (char *)(uintptr_t)address, size }))
			unpacker_fail(record);
		from = offset + size;
	}
}

static void get_xattrs(struct unpacker *record, struct node *node)
{
	char name[XATTR_NAME_MAX + 1];

	while (node_xattrs(node)->first)
		node_remove_xattr(node, node_xattrs(node)->first->name);
	while (record->size) {
		struct unpacker value;

		unpack_text(record, name, sizeof(name));
		value = unpack_string(record);
		if (node_restore_xattr(node, name, (struct byte_string){ value.data, value.size }))
			unpacker_fail(record);
	}
}

static void fill_node(void *tree, struct unpacker *record)
{
	char target[PATH_MAX];
	struct new_entry entry;
	struct node *node = tree_find(tree, get_identity(record, &entry, target));
	struct attributes attributes = { .mode = entry.mode };

	if (!node)
		return;
	attributes.uid = (uint32_t)unpack_number(record, UINT32_MAX);
	attributes.gid = (uint32_t)unpack_number(record, UINT32_MAX);
	attributes.atime = get_time(record, (struct timespec){ 0 });
	attributes.mtime = get_time(record, attributes.atime);
	attributes.ctime = get_time(record, attributes.mtime);
	if (node_buffer(node))
		get_buffer(record, node_buffer(node));
	if (unpack_number(record, 1))
		get_xattrs(record, node);
	node_restore_attributes(node, &attributes);
}

static bool for_each_buffer(struct tree *tree, struct volume *volume,
                            bool (*treat)(struct volume *volume, struct buffer *buffer))
{
	for (tree_rewind(tree); tree_current(tree); tree_advance(tree))
		if (node_buffer(tree_current(tree)) &&
		    !treat(volume, node_buffer(tree_current(tree))))
			return false;
	return true;
}

static bool reclaim(struct volume *volume, struct buffer *buffer)
{
	for (struct extent at = { 0 };
	     (at = extent_map_next(&buffer_extents(buffer)->all, at.offset + at.size)).size;)
		if (!volume_reclaim(volume, at.address, at.size))
			return false;
	return true;
}

static bool recover(struct volume *volume UNUSED, struct buffer *buffer)
{
	buffer_recover(buffer);
	return true;
}

/* Or freeing the tree would give the volume addresses that it does not have. */
static bool forget(struct volume *volume UNUSED, struct buffer *buffer)
{
	extents_free(buffer_change_extents(buffer));
	return true;
}

bool replay_tree(struct tree *tree, struct volume *volume, struct unpacker batches)
{
	bool read = journal_read(batches, RECORD_NODE, make_node, tree) &&
	            journal_read(batches, RECORD_NAME, take_name, tree);

	if (!order_directories(tree) || !read || !attach_all(tree_root(tree)))
		return false;
	drop_nameless(tree);
	if (journal_read(batches, RECORD_NODE, fill_node, tree) &&
	    for_each_buffer(tree, volume, reclaim) && volume_end_reclaiming(volume))
		return for_each_buffer(tree, volume, recover);
	return !for_each_buffer(tree, volume, forget);
}
