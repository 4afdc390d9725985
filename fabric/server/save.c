#include "fabric/server/save.h"

#include "fabric/base/memory.h"

#include <errno.h>
#include <inttypes.h>

/* A place in a depth-first walk. It needs no stack, because a directory has one name. */
struct walk {
	const struct node *directory; /* NULL after the end of the root */
	uint64_t cookie;
};

/* A node with several names, once it has been written. */
struct linked {
	const struct node *node;
	uint64_t index;
	UT_hash_handle hh;
};

struct saver {
	struct saved_file file;
	struct linked *linked;
	uint64_t node_count;
};

/* The next entry, or NULL at the end of a directory. */
static const struct entry *walk_next(struct walk *walk)
{
	const struct entry *entry, *own = node_names(walk->directory)->first;

	do {
		entry = directory_next(node_directory(walk->directory), walk->cookie);
		walk->cookie = entry ? entry->cookie : 0;
	} while (entry && node_is_declared(entry->node));
	if (!entry)
		*walk = own ? (struct walk){ own->parent, own->cookie } : (struct walk){ 0 };
	else if (node_directory(entry->node))
		*walk = (struct walk){ entry->node, 0 };
	return entry;
}

struct pool_totals save_totals(const struct tree *tree)
{
	struct pool_totals totals = { 0 };

	for (struct walk walk = { tree_root(tree), 0 }; walk.directory;) {
		const struct entry *entry = walk_next(&walk);

		if (!entry || entry != node_names(entry->node)->first)
			continue;
		totals.files++;
		if (node_buffer(entry->node))
			totals.bytes += buffer_reserved(node_buffer(entry->node));
	}
	snprintf(totals.text, sizeof(totals.text), "%" PRIu64 " file%s with %" PRIu64 " bytes",
	         totals.files, totals.files == 1 ? "" : "s", totals.bytes);
	return totals;
}

static void put_text(struct saved_file *file, const char *text)
{
	saved_put_string(file, text, strlen(text));
}

static void put_time(struct saved_file *file, struct timespec time)
{
	saved_put_number(file, (uint64_t)time.tv_sec);
	saved_put_number(file, (uint64_t)time.tv_nsec);
}

/* The kind of the page that starts `at` bytes into a piece. */
static enum saved_run page_kind(struct piece piece, uint64_t at, uint64_t length)
{
	const char *page = piece.span.memory + at;
	uint64_t size = MIN(page_size(), length - MIN(length, piece.offset + at));

	return size && (*page || memcmp(page, page + 1, size - 1) != 0) ? SAVED_DATA : SAVED_ZEROS;
}

static void put_piece(struct saved_file *file, struct piece piece, uint64_t length)
{
	for (uint64_t at = 0, end; at < piece.span.size; at = end) {
		enum saved_run kind = page_kind(piece, at, length);
		uint64_t offset = piece.offset + at;

		end = at + page_size();
		while (end < piece.span.size && page_kind(piece, end, length) == kind)
			end += page_size();
		saved_put_number(file, kind);
		saved_put_number(file, offset);
		if (kind == SAVED_DATA)
			saved_put_string(file, piece.span.memory + at,
			                 MIN(end - at, length - offset));
		else
			saved_put_number(file, end - at);
	}
}

static void put_buffer(struct saved_file *file, const struct buffer *buffer)
{
	const struct extents *extents = buffer_extents(buffer);

	saved_put_number(file, buffer_length(buffer));
	for (struct piece piece = extents_next(extents, 0); piece.span.size && !file->status;
	     piece = extents_next(extents, piece.offset + piece.span.size))
		if (!piece.preallocated)
			put_piece(file, piece, buffer_length(buffer));
	saved_put_number(file, SAVED_LAST);
}

static void put_node(struct saver *saver, const struct node *node)
{
	struct attributes attributes = node_attributes(node);
	struct saved_file *file = &saver->file;

	saver->node_count++;
	saved_put_number(file, attributes.mode);
	saved_put_number(file, attributes.uid);
	saved_put_number(file, attributes.gid);
	put_time(file, attributes.atime);
	put_time(file, attributes.mtime);
	put_time(file, attributes.ctime);
	if (node_target(node))
		put_text(file, node_target(node));
	else if (is_special_type(attributes.mode))
		saved_put_number(file, attributes.device);
	else if (node_buffer(node))
		put_buffer(file, node_buffer(node));
	saved_put_number(file, node_xattrs(node)->count);
	for (const struct xattr *xattr = node_xattrs(node)->first; xattr; xattr = xattr->next) {
		put_text(file, xattr->name);
		saved_put_string(file, xattr->value.data, xattr->value.size);
	}
}

/* For the node that is written next. */
static void remember(struct saver *saver, const struct node *node)
{
	struct linked *linked = malloc(sizeof(*linked));

	if (linked)
		*linked = (struct linked){ .node = node, .index = saver->node_count };
	if (linked && hash_add(hh, saver->linked, &linked->node, sizeof(void *), linked))
		return;
	free(linked);
	saved_fail(&saver->file, -ENOMEM, "out of memory");
}

static void put_entry(struct saver *saver, const struct entry *entry)
{
	const struct linked *linked;

	HASH_FIND(hh, saver->linked, &entry->node, sizeof(void *), linked);
	saved_put_number(&saver->file, linked ? SAVED_LINK : SAVED_NODE);
	put_text(&saver->file, entry->name);
	if (linked) {
		saved_put_number(&saver->file, linked->index);
		return;
	}
	if (node_names(entry->node)->count > 1)
		remember(saver, entry->node);
	put_node(saver, entry->node);
}

int save_pool(const struct tree *tree, int fd, struct saved_header *header, struct error *error)
{
	struct saver saver = { 0 };
	int status;

	saved_start_writing(&saver.file, fd, error);
	saver.file.header.pool_size = save_totals(tree).bytes;
	put_node(&saver, tree_root(tree));
	for (struct walk walk = { tree_root(tree), 0 }; walk.directory && !saver.file.status;) {
		const struct entry *entry = walk_next(&walk);

		if (entry)
			put_entry(&saver, entry);
		else
			saved_put_number(&saver.file, SAVED_END);
	}
	hash_free_all(saver.linked);
	status = saved_end_writing(&saver.file);
	*header = saver.file.header;
	return status;
}
