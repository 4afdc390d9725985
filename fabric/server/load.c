#include "fabric/server/load.h"

#include "fabric/base/text.h"
#include "fabric/server/names.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/limits.h>

/* The attributes are set last, because each new name changes its node's and its parent's times. */
struct loaded {
	struct node *node;
	struct attributes attributes;
};

struct loader {
	struct saved_file file;
	struct tree *tree;
	struct loaded *nodes; /* in the file's order */
	size_t count, capacity;
	char value[XATTR_SIZE_MAX];
};

static void run_out(struct saved_file *file)
{
	saved_fail(file, -ENOMEM, "out of memory");
}

/* `text` has room for `max` bytes and a NUL. */
static void get_text(struct saved_file *file, char *text, size_t max)
{
	size_t size = saved_get_string(file, text, max);

	text[size] = '\0';
	if (!size || strlen(text) != size)
		saved_refuse(file, "a name is empty or holds a NUL");
}

static struct timespec get_time(struct saved_file *file)
{
	struct timespec time;

	time.tv_sec = (time_t)saved_get_number(file, UINT64_MAX);
	time.tv_nsec = (long)saved_get_number(file, SECOND - 1);
	return time;
}

static struct attributes get_attributes(struct saved_file *file)
{
	struct attributes attributes = { 0 };

	attributes.mode = (uint32_t)saved_get_number(file, S_IFMT | ALLPERMS);
	attributes.uid = (uint32_t)saved_get_number(file, UINT32_MAX);
	attributes.gid = (uint32_t)saved_get_number(file, UINT32_MAX);
	attributes.atime = get_time(file);
	attributes.mtime = get_time(file);
	attributes.ctime = get_time(file);
	return attributes;
}

static void reserve(struct saved_file *file, struct buffer *buffer, uint64_t from, uint64_t to)
{
	int status = buffer_reserve(buffer, from, to);

	if (status == -ENOSPC)
		saved_fail(file, status, "it needs a larger pool");
	else if (status)
		run_out(file);
}

static void get_data(struct saved_file *file, const struct buffer *buffer, uint64_t from,
                     uint64_t to)
{
	while (from < to && !file->status) {
		struct piece piece = extents_next(buffer_extents(buffer), from);
		uint64_t size = MIN(piece.span.size, to - from);

		saved_get_bytes(file, piece.span.memory, size);
		from += size;
	}
}

static void get_buffer(struct saved_file *file, struct buffer *buffer)
{
	uint64_t length = saved_get_number(file, OFFSET_MAX), end = 0, kind;

	buffer_change(buffer, (struct buffer_change){ .resize = true, .length = length });
	while ((kind = saved_get_number(file, SAVED_ZEROS)) != SAVED_LAST) {
		uint64_t offset = saved_get_number(file, OFFSET_MAX);
		uint64_t size = saved_get_number(file, OFFSET_MAX - offset + 1);

		if (!size || offset < end || (kind == SAVED_DATA && offset + size > length))
			saved_refuse(file, "a file's memory is out of place");
		end = offset + size;
		if (!file->status)
			reserve(file, buffer, offset, end);
		if (kind == SAVED_DATA)
			get_data(file, buffer, offset, end);
	}
}

static void get_xattrs(struct loader *loader, struct node *node)
{
	struct saved_file *file = &loader->file;

	for (uint64_t left = saved_get_number(file, XATTR_LIST_MAX); left; left--) {
		struct byte_string value = { .data = loader->value };
		char name[XATTR_NAME_MAX + 1];
		int status;

		get_text(file, name, XATTR_NAME_MAX);
		value.size = saved_get_string(file, loader->value, sizeof(loader->value));
		if (file->status)
			return;
		status = xattrs_find(node_xattrs(node), name) ? -EEXIST
		                                              : node_set_xattr(node, name, value);
		if (status == -ENOMEM)
			run_out(file);
		else if (status)
			saved_refuse(file, "an extended attribute is repeated or over the limits");
	}
}

static void remember(struct loader *loader, struct node *node, struct attributes attributes)
{
	if (loader->count == loader->capacity) {
		size_t capacity = 2 * loader->capacity + 64;
		struct loaded *nodes = reallocarray(loader->nodes, capacity, sizeof(*nodes));

		if (!nodes) {
			run_out(&loader->file);
			return;
		}
		loader->nodes = nodes;
		loader->capacity = capacity;
	}
	loader->nodes[loader->count++] = (struct loaded){ node, attributes };
}

static void get_root(struct loader *loader)
{
	struct attributes attributes = get_attributes(&loader->file);

	if (!S_ISDIR(attributes.mode))
		saved_refuse(&loader->file, "its root is no directory");
	remember(loader, tree_root(loader->tree), attributes);
	get_xattrs(loader, tree_root(loader->tree));
}

/* Returns the node, or NULL if none was made. */
static struct node *get_node(struct loader *loader, struct node *parent, const char *name)
{
	struct saved_file *file = &loader->file;
	struct attributes attributes = get_attributes(file);
	char target[PATH_MAX];
	struct new_entry entry = { .name = name, .mode = attributes.mode, .target = target };
	struct node *node;

	if (S_ISLNK(entry.mode))
		get_text(file, target, sizeof(target) - 1);
	else if (is_special_type(entry.mode))
		entry.device = (uint32_t)saved_get_number(file, UINT32_MAX);
	else if (!S_ISREG(entry.mode) && !S_ISDIR(entry.mode))
		saved_refuse(file, "a file's type is unknown");
	node = file->status ? NULL : node_create(parent, &entry);
	if (!node) {
		run_out(file);
		return NULL;
	}
	remember(loader, node, attributes);
	if (node_buffer(node))
		get_buffer(file, node_buffer(node));
	get_xattrs(loader, node);
	return node;
}

static void get_link(struct loader *loader, struct node *parent, const char *name)
{
	struct node *node = loader->nodes[saved_get_number(&loader->file, loader->count - 1)].node;

	if (node_directory(node))
		saved_refuse(&loader->file, "a directory has a second name");
	else if (node_link(node, parent, name))
		run_out(&loader->file);
}

static void get_name(struct saved_file *file, const struct node *parent, char name[NAME_MAX + 1])
{
	const struct node *taken;

	get_text(file, name, NAME_MAX);
	taken = node_child(parent, name);
	if (taken && node_is_declared(taken))
		saved_fail(file, -EEXIST,
		           "it holds %s, which is also the name of a buffer: rename the buffer",
		           name);
	else if (taken || name_check(name))
		saved_refuse(file, "a name is repeated or not valid");
}

/* Returns the directory that the next entry is in, or NULL if there is none. */
static struct node *get_entry(struct loader *loader, struct node *parent)
{
	uint64_t kind = saved_get_number(&loader->file, SAVED_LINK);
	char name[NAME_MAX + 1];
	struct node *node = NULL;

	if (kind == SAVED_END)
		return node_parent(parent);
	get_name(&loader->file, parent, name);
	if (loader->file.status)
		return NULL;
	if (kind == SAVED_LINK)
		get_link(loader, parent, name);
	else
		node = get_node(loader, parent, name);
	return node && node_directory(node) ? node : parent;
}

int load_pool(struct tree *tree, uint64_t room, int fd, struct saved_header *header,
              struct error *error)
{
	struct loader *loader = calloc(1, sizeof(*loader));
	int status;

	if (!loader)
		return fail(error, -ENOMEM, "out of memory");
	loader->tree = tree;
	saved_start_reading(&loader->file, fd, error);
	*header = loader->file.header;
	if (header->pool_size > room)
		saved_fail(&loader->file, -ENOSPC,
		           "it needs a pool of at least %" PRIu64 "K, and this one has %" PRIu64
		           "K",
		           howmany(header->pool_size, KIB), room / KIB);
	get_root(loader);
	for (struct node *parent = tree_root(tree); parent && !loader->file.status;)
		parent = get_entry(loader, parent);
	status = saved_end_reading(&loader->file);
	for (size_t i = 0; i < loader->count && !status; i++)
		node_restore_attributes(loader->nodes[i].node, &loader->nodes[i].attributes);
	free(loader->nodes);
	free(loader);
	return status;
}
